//! What code can do with the hosts that it is allowed, and what it is told of the others.

use std::{fs, process, time::Duration};

use agent_tools::Allowlist;
use atlas_tests::{
    cli::{self, Live, finish},
    engine::{self, Containers},
    mcp::Client,
    needs_engine, needs_variable,
    origin::Origin,
    web::Tripwire,
};
use sandbox_core::{Request, RunResult, Workspace};
use sandbox_docker::Docker;
use sandbox_egress::Egress;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::workspace::MAKE_WHEEL;

/// `raw` sends lines to the proxy, and gives the status of the last reply.
pub const HELPERS: &str = r"
import contextlib, os, re, socket, time, urllib.request
def get(url, **headers):
    return urllib.request.urlopen(urllib.request.Request(url, headers=headers)).read()
def connect(*lines):
    host, port = os.environ['http_proxy'].removeprefix('http://').split(':')
    proxy = socket.create_connection((host, int(port)))
    proxy.sendall('\r\n'.join([*lines, '', '']).encode())
    return proxy
def raw(*lines):
    proxy, reply = connect(*lines), b''
    while len(found := re.findall(rb'HTTP/1.. (\d+)', reply)) <= lines.count(''):
        reply += proxy.recv(4096) or b'HTTP/1.1 0'
    return int(found[-1])
";

pub fn allowing(ports: &[u16]) -> Egress {
    let allow = |list: Allowlist, port| list.allow(&format!("127.0.0.1:{port}")).unwrap();
    Egress::new(ports.iter().fold(Allowlist::new(), allow))
}

pub async fn workspace_with(egress: Egress) -> Workspace {
    let (docker, _) = Containers::connect(Docker::builder()).await;
    Workspace::builder().egress(egress).start(&docker).await.unwrap()
}

pub fn codes(run: &RunResult) -> Vec<&str> {
    run.note_codes().collect()
}

async fn run_with(egress: Egress, code: &str) -> RunResult {
    let (sandbox, _) = engine::sandbox(|builder| builder.egress(egress)).await;
    let run = sandbox.run(Request::new(format!("{HELPERS}\n{code}"))).await.unwrap();
    sandbox.shutdown().await;
    run
}

/// Gives the origin a package index at `/simple`, and a repository at `/repo.git`.
fn publish(origin: &Origin, python: &str) {
    fs::create_dir_all(origin.file("simple/native")).unwrap();
    let script = r#"(cd simple/native && "$0" -c "$1") && git init -q work && cd work && echo cloned > file &&
        git add file && git -c user.name=test -c user.email=test@test commit -qm x &&
        git clone -q --bare . ../repo.git && git -C ../repo.git update-server-info"#;
    let wheel =
        MAKE_WHEEL.replace("from . import _bz2", "import _bz2").replace("wheel.write(", "(");
    let mut shell = process::Command::new("sh");
    shell.args(["-c", script, python, &wheel]).current_dir(origin.file(""));
    assert!(shell.status().unwrap().success());
}

#[tokio::test]
async fn six_clients_work_unchanged_plainly_through_a_tunnel_and_with_a_secret() {
    needs_engine!();
    let python = needs_variable!("ATLAS_TEST_PYTHON");
    let origin = Origin::start(&python).await;
    publish(&origin, &python);
    let clients = origin.file("clients.zip");
    let script = r#"set -e
        export PYTHONPATH=clients.zip
        python -c "import urllib.request as r; print(r.urlopen('$0/hello').read().decode())"
        python -c "import requests; print(requests.get('$0/redirect?/hello').text)"
        python -c "import httpx; print(httpx.get('$0/hello').text)"
        curl -fsS $0/hello; echo
        git clone -q $1/repo.git; cat repo/file
        pip install -q --index-url $1/simple native
        python -c "import native; print(native.__name__)""#;
    for (flag, port, url, private) in [
        ("--allow=", origin.http, "$HTTP", ""),
        ("--allow=", origin.https, "$HTTPS", ""),
        ("--secret=TOKEN@", origin.http, "$HTTP", "/private"),
        ("--secret=TOKEN@", origin.https, "$HTTPS", "/private"),
    ] {
        let (flag, url) = (format!("{flag}localhost:{port}"), origin.fill(url));
        let login = if private.is_empty() { "://" } else { "://ada:$TOKEN@" };
        let script =
            script.replace("$0", &url).replace("$1", &(url.replace("://", login) + private));
        let arguments =
            ["exec", &flag, "--file", clients.to_str().unwrap(), "--", "bash", "-c", &script];
        let finished = finish(origin.atlas(&arguments).env("TOKEN", "hush"), "").await.success();
        assert_eq!(finished.stdout, "hello\nhello\nhello\nhello\ncloned\nnative\n", "{flag}");
        assert!(!finished.stderr.contains("note:"), "{flag}: {}", finished.stderr);
        let logins: Vec<_> = (origin.take_requests().iter())
            .filter_map(|request| request["authorization"].as_str().map(String::from))
            .collect();
        assert_eq!(logins.is_empty(), private.is_empty());
        assert!(logins.iter().all(|login| login == "Basic YWRhOmh1c2g="), "{logins:?}");
    }
}

#[tokio::test]
async fn large_bodies_and_many_connections_pass_whole() {
    needs_engine!();
    let origin = Origin::start(&needs_variable!("ATLAS_TEST_PYTHON")).await;
    let code = "import concurrent.futures, hashlib, http.client
body = os.urandom(20 << 20)
assert urllib.request.urlopen('$HTTPS/', body).read() == hashlib.sha256(body).digest()
assert get('$HTTP/megabytes?20') == bytes(range(256)) * 4096 * 20
for _ in range(5):
    refused = http.client.HTTPConnection(os.environ['http_proxy'].removeprefix('http://'))
    with contextlib.suppress(ConnectionError): refused.request('PUT', '$HTTP/', body)
    assert refused.getresponse().status == 413
with concurrent.futures.ThreadPoolExecutor(30) as pool:
    result = list(pool.map(get, ['$HTTP/hello'] * 600)).count(b'hello')";
    let egress = allowing(&[origin.http, origin.https]).trust(origin.authority()).unwrap();
    let (sandbox, _) = engine::sandbox(|builder| builder.egress(egress)).await;
    let request = Request::new(format!("{HELPERS}\n{}", origin.fill(code)));
    let run = sandbox.run(request.timeout(Duration::from_secs(120))).await.unwrap();
    assert_eq!((run.result_json(), codes(&run)), (Some("600"), vec![]), "{run:?}");
    sandbox.shutdown().await;
}

#[tokio::test]
async fn bytes_idle_time_and_connections_are_bounded_and_each_bound_is_named() {
    needs_engine!();
    let origin = Origin::start(&needs_variable!("ATLAS_TEST_PYTHON")).await;
    let code = "print(len(get('$HTTP/megabytes?2')))
with contextlib.suppress(OSError, __import__('http').client.HTTPException): print(len(get('$HTTP/megabytes?5')))
get('$HTTP/hello')";
    let run = run_with(allowing(&[origin.http]).max_transfer_mb(3), &origin.fill(code)).await;
    assert_eq!((run.stdout(), run.ok(), codes(&run)), ("2097152\n", false, vec!["egress_limit"]));
    assert!(run.notes()[0].contains("max_transfer_mb = 6"), "{run:?}");

    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let at = silent.local_addr().unwrap();
    let egress = allowing(&[at.port()]).idle_timeout(Duration::from_millis(300));
    let run = run_with(egress, &format!("get('http://host.sandbox.internal:{}')", at.port())).await;
    assert_eq!((run.ok(), codes(&run)), (false, vec!["egress_idle"]), "{run:?}");

    let code = format!(
        "import select
tunnels = [connect('CONNECT 127.0.0.1:{} HTTP/1.1') for _ in range(140)]
while len(opened := select.select(tunnels, [], [])[0]) < 128: time.sleep(0.05)
time.sleep(0.3)
print(len(select.select(tunnels, [], [])[0]))
for tunnel in opened: tunnel.close()
print(sum(b'200' in tunnel.recv(100) for tunnel in tunnels if tunnel not in opened))",
        origin.http
    );
    let run = run_with(allowing(&[origin.http]), &code).await;
    assert_eq!((run.stdout(), codes(&run)), ("128\n12\n", vec!["egress_connections"]), "{run:?}");
}

#[tokio::test]
async fn a_connection_that_fails_has_a_note_even_if_the_code_catches_the_error() {
    needs_engine!();
    let target = Tripwire::new().await;
    let url = format!("http://host.sandbox.internal:{}/", target.port);
    let code = format!("{HELPERS}\nwith contextlib.suppress(OSError): get('{url}')");
    let stderr = async |flags: &[&str]| {
        cli::run(&[&["run", "-c", &code], flags].concat()).await.success().stderr
    };
    let said = stderr(&[]).await;
    assert!(said.contains("has no network") && said.contains("--allow"), "{said}");
    let said = stderr(&["--allow", "localhost:1"]).await;
    assert!(said.contains(&format!("--allow localhost:{} would admit it", target.port)), "{said}");
    let said = stderr(&["--allow", &format!("host.sandbox.internal:{}", target.port)]).await;
    assert!(said.contains("cannot be reached: the site failed"), "{said}");
    let own = url.replace("host.sandbox.internal", "localhost");
    for (script, is_noted) in
        [(format!("curl -s {own}"), true), (format!("! curl -s {own}"), false)]
    {
        let said = cli::run(&["exec", "--allow", "localhost:1", "sh", "-c", &script]).await.stderr;
        assert_eq!(
            said.contains("The user's machine is host.sandbox.internal"),
            is_noted,
            "{said}"
        );
    }
    let said = cli::run(&["exec", "--", "curl", "-s", &url]).await.stderr;
    assert!(said.contains("has no network") && said.contains("--allow"), "{said}");
}

#[tokio::test]
async fn code_that_talks_only_to_itself_gets_no_note_and_no_proxy() {
    needs_engine!();
    let code = "import http.server, threading
server = http.server.HTTPServer(('', 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
socket.getfqdn()
[len(get(f'http://{host}:{server.server_port}')) > 0 for host in ['localhost', '127.0.0.1']]";
    let run = run_with(allowing(&[1]), code).await;
    assert_eq!((run.result_json(), codes(&run)), (Some("[true,true]"), vec![]), "{run:?}");
    let plain = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    for image in ["python", &plain] {
        let code = format!("{HELPERS}\n{code}");
        let run =
            cli::run(&["run", "--json", "--image", image, "-c", &code]).await.success().json();
        assert_eq!(run["notes"], json!([]), "{image}");
    }
}

#[tokio::test]
async fn a_request_can_only_narrow_what_its_command_allows() {
    needs_engine!();
    let origin = Origin::start(&needs_variable!("ATLAS_TEST_PYTHON")).await;
    let (target, host) = (Tripwire::new().await, format!("localhost:{}", origin.http));
    let mut batch =
        Live::start(&mut origin.atlas(&["batch", "--allow", &host, "--allow", "*.a.test"]));
    let code = origin.fill(&format!("{HELPERS}\nget('$HTTP/hello').decode()"));
    for session in [Value::Null, json!("s")] {
        let mut ask = async |allow: Value| {
            batch.ask(&json!({"code": code, "allow": allow, "session": session})).await
        };
        for allow in [
            Value::Null,
            json!([host]),
            json!([host.replace("localhost", "host.sandbox.internal")]),
        ] {
            assert_eq!(ask(allow).await["result"], "hello");
        }
        for allow in [json!([]), json!(["b.a.test"])] {
            let notes = ask(allow).await["notes"].to_string();
            assert!(notes.contains("the request's `allow` leaves it out"), "{notes}");
        }
        for (allow, why) in
            [(target.address(), "--allow 127.0.0.1:"), ("http://a".into(), "no scheme")]
        {
            let result = ask(json!([allow])).await;
            assert!(
                result["status"] == "invalid_request" && result["error"].to_string().contains(why),
                "{result}"
            );
        }
    }
    assert_eq!((origin.take_requests().len(), target.count()), (6, 0));
    let judged = json!({"code": format!("{code}\nprint(get('{}/hello').decode())", origin.fill("$HTTP")), "tests": [{"expect": "hello"}, {"expect": "hello"}]});
    assert_eq!(batch.ask(&judged).await["ok"], true);

    let (sandbox, _) = engine::sandbox(|builder| builder).await;
    let refused = sandbox.run(Request::new("1").allow([host])).await.unwrap();
    assert!(refused.refusal().unwrap().to_string().contains("can only narrow"), "{refused:?}");
}

#[tokio::test]
async fn a_model_is_told_its_hosts_and_its_secrets_names() {
    needs_engine!();
    let flags = ["mcp", "--allow", "*.a.test", "--secret", "TOKEN@localhost:81"];
    for (place, described) in
        [(&[][..], &["run_python"][..]), (&["--workspace"], &["run_python", "shell"])]
    {
        let mut command = cli::atlas(&[&flags, place].concat());
        let mut client = Client::start(command.env("TOKEN", "hush")).await;
        client.python("1").await;
        let tools = client.tools().await;
        for name in described {
            let tool = tools.iter().find(|tool| tool["name"] == *name).unwrap().to_string();
            assert!(tool.contains("*.a.test, host.sandbox.internal:81.") && tool.contains("TOKEN"));
            assert!(
                !tool.to_lowercase().contains("no network") && !tool.contains("hush"),
                "{tool}"
            );
        }
    }
}

#[tokio::test]
async fn bad_flags_are_refused_with_the_cause_and_without_the_value() {
    for (flags, phrase) in [
        (&["--allow", "https://a.test/"][..], "no scheme or path"),
        (&["--secret", "TOKEN"], "such as PASSWORD@example.com"),
        (&["--secret", "UNSET_HERE@a.test"], "export it"),
        (&["--secret", "TOKEN@a.test", "--env", "TOKEN=hush"], "drop one"),
    ] {
        for command in [&["run", "-c", "1"][..], &["batch"], &["mcp"], &["exec", "true"]] {
            let arguments = [&command[..1], flags, &command[1..]].concat();
            let finished = finish(cli::atlas(&arguments).env("TOKEN", "hush"), "").await;
            assert_eq!(
                finished.code,
                Some(if command[0] == "exec" { 125 } else { 2 }),
                "{finished:?}"
            );
            assert!(
                finished.stderr.contains(phrase) && !finished.stderr.contains("hush"),
                "{finished:?}"
            );
        }
    }
}

#[tokio::test]
async fn an_upload_arrives_whole_at_a_site_that_has_finished_sending() {
    needs_engine!();
    let site = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = site.local_addr().unwrap().port();
    let code = format!(
        "for _ in range(20):
    with connect('CONNECT host.sandbox.internal:{port} HTTP/1.1') as tunnel:
        while tunnel.recv(4096): pass
        tunnel.sendall(bytes(100_000))
time.sleep(2)"
    );
    let receive = async {
        for _ in 0..20 {
            let (mut stream, mut upload) = (site.accept().await.unwrap().0, Vec::new());
            stream.shutdown().await.unwrap();
            assert_eq!(stream.read_to_end(&mut upload).await.unwrap(), 100_000);
        }
    };
    assert!(tokio::join!(run_with(allowing(&[port]), &code), receive).0.ok());
}
