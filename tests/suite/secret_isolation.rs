//! A secret reaches its own host, and nothing else: not the container, and no other host.

use std::fs;

use agent_tools::Allowlist;
use atlas_tests::{
    cli::{self, Live, finish},
    engine::{self, docker},
    mcp::Client,
    model::{Script, python},
    needs_engine, needs_variable,
    origin::Origin,
    proxy::Proxy,
};
use sandbox_core::{Request, RunResult};
use sandbox_egress::{Egress, Secrets};
use serde_json::json;

use crate::{
    egress::{HELPERS, codes},
    text_browser::ToLoopback,
};

const TOKEN: &str = "tok/5f3a+9c1e77d0b2846aa1=";
/// No escaping changes this part.
const CORE: &str = "9c1e77d0b2846aa1";
const PLACEHOLDER: &str = "atlas-secret-TOKEN-placeholder";
const BEARER: &str = "bearer = 'Bearer ' + os.environ['TOKEN']";

/// Says which of three places hold each of the `PATTERNS`.
const SEARCH: &str = r"
def memory():
    own = os.open('/proc/self/mem', os.O_RDONLY)
    for span, rights, *_ in map(str.split, open('/proc/self/maps').readlines()):
        start, end = (int(address, 16) for address in span.split('-'))
        with contextlib.suppress(OSError):
            yield os.pread(own, end - start, start) if rights.startswith('rw') else b''
def files():
    for top in ['/tmp', '/dev/shm', '/var/tmp', '/workspace', '/home', '/etc']:
        for folder, _, names in os.walk(top):
            for path in filter(os.path.isfile, (f'{folder}/{name}' for name in names)):
                with contextlib.suppress(OSError): yield open(path, 'rb').read()
def variables():
    return [open('/proc/self/environ', 'rb').read(), *os.environb.values()]
[[place.__name__ for place in (memory, files, variables) if any(re.search(pattern.encode(), part) for part in place())] for pattern in PATTERNS]";

/// It matches the text, without putting it where a search would find it.
fn pattern(text: &str) -> String {
    text.chars().map(|c| format!("[{c}]")).collect()
}

/// Uses the secret, has it sent back in each way, and keeps all of that in memory and in a file.
const USE_AND_KEEP: &str = "
reply = urllib.request.urlopen(urllib.request.Request('$HTTPS/reflect', headers={'Authorization': bearer, 'Accept-Encoding': 'gzip'}))
kept = f'{reply.reason} {reply.headers} {reply.read()} {get(\"$HTTPS/drip\", Authorization=bearer)}'
open('kept.txt', 'w').write(kept)
print(kept, os.environ)
in_memory_only = os.environ['TOKEN'].upper()";

#[track_caller]
fn has_only_the_placeholder(what: &str, text: &str) {
    assert!(!text.contains(CORE), "the secret is in {what}");
    assert!(text.contains(PLACEHOLDER), "{what} was not searched: {text:.2000}");
}

#[tokio::test]
async fn the_host_gets_the_token_and_a_search_of_everything_else_finds_the_placeholder() {
    needs_engine!();
    let origin = Origin::start(&needs_variable!("ATLAS_TEST_PYTHON")).await;
    let secret = format!("--secret=TOKEN@localhost:{}", origin.https);
    let code = origin.fill(&format!("{HELPERS}\n{BEARER}\n{USE_AND_KEEP}"));
    for place in [&[][..], &["--workspace"]] {
        let mut command = origin.atlas(&[&["mcp", "-vv", "--timeout=60", &secret], place].concat());
        let engine = Proxy::start().await;
        command
            .env("DOCKER_HOST", engine.host())
            .stderr(fs::File::create(origin.file("log")).unwrap());
        let mut client = Client::start(command.env("TOKEN", TOKEN)).await;
        let result = client.python(&code).await.to_string();
        has_only_the_placeholder("the result", &result);
        assert!(result.contains("A reply held the secret TOKEN"), "{result}");
        let seen = origin.take_requests();
        assert!(
            seen.len() == 2
                && seen.iter().all(|it| it["authorization"] == format!("Bearer {TOKEN}"))
        );

        let sought = [CORE, "PRIVATE KEY-----\n", PLACEHOLDER, &PLACEHOLDER.to_uppercase()];
        let search = SEARCH.replace("PATTERNS", &json!(sought.map(pattern)).to_string());
        let found = client.python(&search).await;
        let expected = json!([[], [], ["memory", "files", "variables"], ["memory"]]);
        assert_eq!(found["result"], expected, "{found}");
        // The supervisor's memory cannot be read, so all that it was ever sent is searched instead.
        assert!(engine.times_sent(PLACEHOLDER) > 0 && engine.times_sent("BEGIN CERTIFICATE") > 0);
        assert_eq!([CORE, "PRIVATE KEY"].map(|text| engine.times_sent(text)), [0, 0]);
        let [id] = &client.live.containers.running().await[..] else { panic!("not one container") };
        assert!(!docker(&["inspect", id]).await.contains(CORE));
        let log = fs::read_to_string(origin.file("log")).unwrap();
        assert!(log.contains("checked a destination") && !log.contains(CORE), "{log}");
    }

    let (script, transcript) = (Script::playing([python(&code)]).await, origin.file("transcript"));
    let arguments = ["ask", "Call it", &secret, "--transcript", transcript.to_str().unwrap()];
    let finished =
        finish(script.serve(origin.atlas(&arguments).env("TOKEN", TOKEN)), "").await.success();
    has_only_the_placeholder("the terminal", &format!("{finished:?}"));
    has_only_the_placeholder("the transcript", &fs::read_to_string(transcript).unwrap());
    has_only_the_placeholder(
        "what the model was sent",
        &json!(script.requests().await).to_string(),
    );
    assert_eq!(origin.take_requests().len(), 2);
}

/// `site.test` and `other.test` lead to the origin, whose certificate is good for the first only.
fn egress(origin: &Origin, hosts: &[String]) -> Egress {
    let ports = [origin.http, origin.https, origin.other_https];
    let allow = |list: Allowlist, port| list.allow(&format!("127.0.0.1:{port}")).unwrap();
    let allowlist = ports.into_iter().fold(Allowlist::new().resolver(ToLoopback), allow);
    let add = |secrets: Secrets, host: &String| secrets.with("TOKEN", host, TOKEN).unwrap();
    Egress::new(allowlist).secrets(hosts.iter().fold(Secrets::new(), add)).unwrap()
}

async fn run(egress: Egress, code: &str) -> RunResult {
    let (sandbox, _) = engine::sandbox(|builder| builder.egress(egress)).await;
    let run = sandbox.run(Request::new(format!("{HELPERS}\n{BEARER}\n{code}"))).await.unwrap();
    sandbox.shutdown().await;
    assert!(!format!("{run:?}").contains(CORE));
    run
}

#[tokio::test]
async fn the_value_goes_to_its_own_host_alone_whatever_a_redirect_or_a_header_says() {
    needs_engine!();
    let origin = Origin::start(&needs_variable!("ATLAS_TEST_PYTHON")).await;
    let own = format!("site.test:{}", origin.https);
    let code = format!(
        r"import ssl
get('https://{own}/redirect?$OTHER/hello', Authorization=bearer)
get('https://{own}/redirect?$HTTP/hello', Authorization=bearer)
get('$OTHER/redirect?https://{own}/hello', Authorization=bearer)
get('$OTHER/hello', Authorization=bearer, Host='{own}')
get('$HTTP/hello', Authorization=bearer, Host='{own}')
get('$HTTPS/hello', Authorization=bearer, Host='{own}')
get('https://{own}/hello', Authorization=bearer, Host='other.test')
tunnel, careless = connect('CONNECT {own} HTTP/1.1'), ssl._create_unverified_context()
tunnel.recv(200)
tunnel = careless.wrap_socket(tunnel, server_hostname='other.test')
for line in ['GET $OTHER/hello', 'GET /hello', 'CONNECT 127.0.0.1:1']:
    tunnel.sendall(f'{{line}} HTTP/1.1\r\nHost: other.test\r\nAuthorization: {{bearer}}\r\n\r\n'.encode())
    reply = __import__('http').client.HTTPResponse(tunnel)
    reply.begin(), reply.read(), print(reply.status)"
    );
    let egress = egress(&origin, std::slice::from_ref(&own)).trust(origin.authority()).unwrap();
    let run = run(egress, &origin.fill(&code)).await;
    assert_eq!(run.stdout(), "200\n200\n400\n", "{run:?}");
    let seen = origin.take_requests();
    let (with, without): (Vec<_>, Vec<_>) =
        seen.iter().partition(|it| it.to_string().contains(CORE));
    assert!(with.iter().all(|it| it["port"] == origin.https && it["host"] == own), "{with:?}");
    assert!(without.iter().all(|it| it["authorization"] == format!("Bearer {PLACEHOLDER}")));
    assert_eq!((with.len(), without.len()), (6, 6), "{seen:#?}");
    assert_eq!(with[4]["from"], with[5]["from"], "the connection to the site is kept");
}

#[tokio::test]
async fn secrets_for_one_port_work_together_however_each_spells_loopback() {
    needs_engine!();
    let origin = Origin::start(&needs_variable!("ATLAS_TEST_PYTHON")).await;
    let add = |secrets: Secrets, (name, host)| {
        secrets.with(name, &format!("{host}:{}", origin.http), &format!("value-{name}")).unwrap()
    };
    let hosts = [("TOKEN", "localhost"), ("B", "127.0.0.1"), ("C", "host.sandbox.internal")];
    let egress = Egress::new(Allowlist::new()).secrets(hosts.into_iter().fold(Secrets::new(), add));
    let code =
        "get('$HTTP/hello', Keys=' '.join(os.environ[name] for name in ['TOKEN', 'B', 'C']))";
    run(egress.unwrap(), &origin.fill(code)).await;
    assert_eq!(origin.take_requests()[0]["keys"], "value-TOKEN value-B value-C");
}

#[tokio::test]
async fn a_host_that_cannot_prove_itself_is_sent_nothing() {
    needs_engine!();
    let origin = Origin::start(&needs_variable!("ATLAS_TEST_PYTHON")).await;
    let stranger = Origin::start(&needs_variable!("ATLAS_TEST_PYTHON")).await;
    for (name, trusted, why) in [
        ("site.test", &stranger, "name that with `trust`"),
        ("other.test", &origin, "alternative names"),
    ] {
        let host = format!("{name}:{}", origin.https);
        let code = format!("get('https://{host}/hello', Authorization=bearer)");
        let run = run(egress(&origin, &[host]).trust(trusted.authority()).unwrap(), &code).await;
        assert_eq!(codes(&run), ["egress_certificate"], "{run:?}");
        assert!(run.error().unwrap().contains("502") && run.notes()[0].contains(why), "{run:?}");
    }
    assert!(origin.take_requests().is_empty());
}

#[tokio::test]
async fn only_a_host_with_a_secret_is_intercepted_and_its_replies_are_clean_and_whole() {
    needs_engine!();
    let origin = Origin::start(&needs_variable!("ATLAS_TEST_PYTHON")).await;
    let code = r"import base64, http.client, ssl
def issuer(port):
    tunnel = connect(f'CONNECT host.sandbox.internal:{port} HTTP/1.1')
    tunnel.recv(200)
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    certificate = strict.wrap_socket(tunnel, server_hostname='host.sandbox.internal').getpeercert()
    return certificate['issuer'][0][0][1], ssl.cert_time_to_seconds(certificate['notAfter']) < time.time() + 4 * 86400
print(*(issuer(url.rpartition(':')[2]) for url in ['$HTTPS', '$OTHER']))
basic = 'Basic ' + base64.b64encode(b'ada:' + os.environb[b'TOKEN']).decode()
for site in ['$HTTPS', '$HTTP']:
    assert get(f'{site}/drip', Authorization=basic).decode() == basic
    slashed = 'Basic ' + base64.b64encode(b'???' + os.environb[b'TOKEN']).decode()
    assert b'placeholder' in get(f'{site}/escape', Authorization=slashed)
    assert get(f'{site}/drip', Authorization=bearer).decode() == bearer
    assert get(f'{site}/megabytes?3') == bytes(range(256)) * 4096 * 3
    assert get(f'{site}/until-closed') == b'whole'
    head = urllib.request.urlopen(urllib.request.Request(f'{site}/ca.pem', method='HEAD'))
    assert int(head.headers['Content-Length']) == len(get(f'{site}/ca.pem'))
    with contextlib.suppress(http.client.HTTPException, OSError): print('taken as whole:', get(f'{site}/cut'))
get('$HTTPS/hello?key=' + os.environ['TOKEN'])
with contextlib.suppress(OSError):
    print(get('$HTTPS/hello', Authorization='Basic ' + base64.b64encode(os.environb[b'TOKEN'] + bytes(9000)).decode()))
get('$HTTPS/hello', Many=os.environ['TOKEN'] * 33)";
    let hosts = [origin.https, origin.http].map(|port| format!("127.0.0.1:{port}"));
    let run =
        run(egress(&origin, &hosts).trust(origin.authority()).unwrap(), &origin.fill(code)).await;
    assert_eq!(run.stdout(), "('atlas-sandbox authority', True) ('authority', True)\n", "{run:?}");
    assert_eq!(
        codes(&run),
        ["secret_scrubbed", "secret_not_sent", "egress_failed", "egress_failed"],
        "{run:?}"
    );
    assert_eq!(origin.take_requests().last().unwrap()["path"], format!("/hello?key={PLACEHOLDER}"));
}

#[tokio::test]
async fn a_secret_goes_through_a_companys_proxy_inside_tls_and_never_in_the_clear() {
    needs_engine!();
    let python = needs_variable!("ATLAS_TEST_PYTHON");
    let origin = Origin::start(&python).await;
    let folder = tempfile::tempdir().unwrap();
    let mut intranet = Live::start(cli::peer(&python, "intranet.py").current_dir(&folder));
    let proxy = intranet.line().await.split_once(' ').unwrap().1.to_owned();
    // Nothing listens there, so the way is by the proxy. For plain HTTP, the origin plays one.
    let (_port, behind) = crate::browser_network::out_of_reach();
    let url = behind.replace("127.0.0.1", "host.sandbox.internal");
    let code = format!(
        "{HELPERS}\n{BEARER}\nprint(get('https://{url}/', Authorization=bearer))\nget('http://{url}/', Authorization=bearer)"
    );
    let mut command =
        origin.atlas(&["run", "--json", "-c", &code, "--secret", &format!("TOKEN@{behind}")]);
    command.env("TOKEN", TOKEN).env("SSL_CERT_FILE", folder.path().join("ca.pem"));
    command.env("https_proxy", format!("http://127.0.0.1:{proxy}"));
    command.env("http_proxy", format!("http://127.0.0.1:{}", origin.http));
    let run = finish(&mut command, "").await.json();
    assert_eq!(run["stdout"], "b'INTRANET'\n", "{run}");
    assert_eq!(intranet.line().await, format!("{behind} None"));
    assert!(run["notes"].to_string().contains("over plain HTTP"), "{run}");
    assert_eq!(origin.take_requests()[0]["authorization"], format!("Bearer {PLACEHOLDER}"));
}
