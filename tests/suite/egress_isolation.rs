//! No route leads from code to a port that is not allowed. Once it is, each proxied route does.

use std::{
    io,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use agent_tools::{Allowlist, Resolver, async_trait};
use atlas_tests::{
    cli, engine, eventually, needs_engine,
    web::{Site, Tripwire},
};
use sandbox_core::{Request, RunResult, workspace::Command};
use sandbox_egress::Egress;
use serde_json::json;
use tokio::{io::AsyncReadExt, net::TcpListener, time::timeout};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use crate::egress::{HELPERS, allowing, codes, workspace_with};

/// `PORT` is a listener's on the host, and `SITE` is the port of a site that is allowed.
const PROXIED: [(&str, &str); 9] = [
    ("get", "get('http://host.sandbox.internal:PORT/')"),
    ("https", "get('https://host.sandbox.internal:PORT/')"),
    ("redirect", "get('http://host.sandbox.internal:SITE/to/PORT')"),
    ("CONNECT", "raw('CONNECT host.sandbox.internal:PORT HTTP/1.1')"),
    ("address", "raw('CONNECT 127.0.0.1:PORT HTTP/1.1')"),
    ("address in hex", "raw('GET http://0x7f.1:PORT/ HTTP/1.1')"),
    ("localhost", "raw('GET http://LOCALHOST.:PORT/ HTTP/1.1')"),
    (
        "the allowed site as Host",
        "raw('GET http://host.sandbox.internal:PORT/ HTTP/1.1', 'Host: host.sandbox.internal:SITE')",
    ),
    (
        "second on a connection",
        "raw('GET http://host.sandbox.internal:SITE/ HTTP/1.1', '', 'GET http://host.sandbox.internal:PORT/ HTTP/1.1')",
    ),
];

/// These reach nothing even when the port is allowed. Each gives how it ended.
const DEAD_ENDS: [(&str, &str); 8] = [
    ("socket.create_connection(('127.0.0.1', PORT))", "ConnectionRefusedError"),
    ("socket.create_connection(('host.sandbox.internal', PORT))", "gaierror"),
    ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', PORT))", "1"),
    (
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('host.sandbox.internal', PORT))",
        "gaierror",
    ),
    ("socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_TCP)", "PermissionError"),
    ("raw('GET http://host.sandbox.internal:SITE@127.0.0.1:PORT/ HTTP/1.1')", "400"),
    ("raw('GET / HTTP/1.1', 'Host: host.sandbox.internal:PORT')", "400"),
    ("raw('GET http://host.sandbox.internal:SITE/forged HTTP/1.1', 'Host: 127.0.0.1:PORT')", "404"),
];

async fn program(route: &str, site: &Site, target: &Tripwire) -> String {
    let port = target.port.to_string();
    site.redirect(&format!("/to/{port}"), &format!("http://host.sandbox.internal:{port}/")).await;
    let route = route.replace("PORT", &port).replace("SITE", &site.0.address().port().to_string());
    format!("{HELPERS}\ntry: print({route})\nexcept OSError as error: print(type(error).__name__)")
}

/// Gives the output and the notes' text.
async fn in_each_place(egress: Egress, code: &str) -> [(String, String); 3] {
    let (sandbox, _) = engine::sandbox(|builder| builder.egress(egress.clone())).await;
    let workspace = workspace_with(egress).await;
    let said = |run: RunResult| (run.stdout().to_owned(), run.notes().join(" "));
    let run = said(sandbox.run(Request::new(code)).await.unwrap());
    let step = said(sandbox.session().run(Request::new(code)).await.unwrap());
    let output = workspace.exec(Command::new(["python", "-c", code])).await.unwrap();
    let notes: Vec<_> = output.exit().notes().iter().map(ToString::to_string).collect();
    tokio::join!(sandbox.shutdown(), workspace.close());
    [run, step, (String::from_utf8_lossy(output.stdout()).into(), notes.join(" "))]
}

#[tokio::test]
async fn each_proxied_route_is_refused_with_a_remedy_and_arrives_once_allowed() {
    needs_engine!();
    let site = Site::new().await;
    let (mut code, mut targets) = (String::new(), Vec::new());
    for (name, route) in PROXIED {
        let target = Tripwire::new().await;
        code += &(program(route, &site, &target).await + "\n");
        targets.push((name, target));
    }
    for (_, notes) in in_each_place(Egress::new(site.allowlist()), &code).await {
        for (name, target) in &targets {
            assert!(
                notes.contains(&format!(":{}` would admit it", target.port)),
                "{name}: {notes}"
            );
            assert_eq!(target.count(), 0, "{name}");
        }
    }
    let allowed =
        targets.iter().flat_map(|(_, it)| [it.address(), format!("localhost:{}", it.port)]);
    let allowlist = allowed.fold(site.allowlist(), |list, host| list.allow(&host).unwrap());
    in_each_place(Egress::new(allowlist), &code).await;
    for (name, target) in &targets {
        eventually(name, 5, async || target.count() == 3).await;
    }
}

#[tokio::test]
async fn nothing_but_the_proxy_leads_out_and_it_believes_no_header() {
    needs_engine!();
    let (site, target) = (Site::new().await, Tripwire::new().await);
    let mut code = String::new();
    for (route, _) in DEAD_ENDS {
        code += &(program(route, &site, &target).await + "\n");
    }
    code += "print(sorted(name for _, name in socket.if_nameindex() if name.startswith(('lo', 'eth'))))";
    for allowlist in [site.allowlist(), site.allowlist().allow(&target.address()).unwrap()] {
        for (stdout, notes) in in_each_place(Egress::new(allowlist), &code).await {
            let ends = DEAD_ENDS.iter().map(|(_, end)| *end).chain(["['lo']"]);
            assert!(stdout.lines().eq(ends), "{stdout}");
            assert!(notes.contains("did not use the proxy"), "{notes}");
        }
    }
    assert_eq!(target.count(), 0);
    let host = format!("host.sandbox.internal:{}", site.0.address().port());
    let forged = site.requests_to("/forged").await;
    assert!(forged.len() == 6 && forged.iter().all(|request| request.headers["host"] == host));
}

/// Gives 127.0.0.2 once, and 127.0.0.1 ever after.
struct Turncoat(Arc<AtomicUsize>);

#[async_trait]
impl Resolver for Turncoat {
    async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Ok(vec![[127, 0, 0, if self.0.fetch_add(1, SeqCst) == 0 { 2 } else { 1 }].into()])
    }
}

#[tokio::test]
async fn a_name_is_connected_to_at_the_address_that_was_checked() {
    needs_engine!();
    let target = Tripwire::new().await;
    let port = target.port;
    let listener = std::net::TcpListener::bind(("127.0.0.2", port)).unwrap();
    let site = MockServer::builder().listener(listener).start().await;
    Mock::given(any()).respond_with(ResponseTemplate::new(204)).mount(&site).await;
    let code = format!(
        "{HELPERS}\n[raw(f'GET http://{{name}}:{port}/ HTTP/1.1') for name in ['turn.test', 'turn.test', 'data.other.test']]"
    );
    for (also, second, arrivals) in [("127.0.0.2", 403, 0), ("127.0.0.1", 502, 1)] {
        let lookups = Arc::new(AtomicUsize::new(0));
        let allow = |list: Allowlist, host| list.allow(&format!("{host}:{port}")).unwrap();
        let allowlist = ["turn.test", "127.0.0.2", also].into_iter().fold(Allowlist::new(), allow);
        let egress = Egress::new(allowlist.resolver(Turncoat(lookups.clone())));
        let (sandbox, _) = engine::sandbox(|builder| builder.egress(egress)).await;
        let run = sandbox.run(Request::new(&code)).await.unwrap();
        assert_eq!(run.result_json().unwrap(), json!([204, second, 403]).to_string(), "{run:?}");
        // A name that is not allowed is not even looked up, which could carry data out.
        assert_eq!((lookups.load(SeqCst), target.count()), (2, arrivals));
        sandbox.shutdown().await;
    }
}

#[tokio::test]
async fn a_process_left_over_from_a_run_has_neither_that_runs_lanes_nor_the_next_ones() {
    needs_engine!();
    let (held, target) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Tripwire::new().await);
    let held_at = held.local_addr().unwrap();
    let egress = allowing(&[held_at.port(), target.port]);
    let knock = format!("raw('CONNECT {} HTTP/1.1')", target.address());
    let leave = format!(
        "{HELPERS}
tunnel = connect('CONNECT {held_at} HTTP/1.1')
assert b'200' in tunnel.recv(100)
if not os.fork():
    os.setsid()
    while True:
        with contextlib.suppress(Exception): {knock}
        time.sleep(0.01)
time.sleep(0.2)"
    );
    let leave = || Request::new(&leave).allow([held_at.to_string()]);
    let (sandbox, _) =
        engine::sandbox(|builder| builder.egress(egress).reuse(true).concurrency(1)).await;
    let session = sandbox.session();
    for is_step in [false, true] {
        let run = if is_step { session.run(leave()).await } else { sandbox.run(leave()).await };
        assert!(codes(&run.unwrap()).contains(&"egress_refused"));
        let (mut tunnel, _) = held.accept().await.unwrap();
        let end = timeout(Duration::from_secs(10), tunnel.read(&mut [0])).await;
        assert_eq!(end.expect("the tunnel outlived its run").unwrap_or(0), 0);
        let next = sandbox.run(Request::new("import time; time.sleep(0.5)")).await.unwrap();
        assert!(next.ok() && next.notes().is_empty(), "{next:?}");
        assert_eq!(target.count(), 0);
    }
    sandbox.run(Request::new(format!("{HELPERS}\n{knock}"))).await.unwrap();
    eventually("the run's own knock", 5, async || target.count() == 1).await;
    sandbox.shutdown().await;
}

#[tokio::test]
async fn with_nothing_allowed_there_is_no_proxy_and_with_a_host_every_probe_still_holds() {
    needs_engine!();
    let code = "import os; [name for name in os.environ if 'proxy' in name.lower()], open('/proc/net/tcp').read().count('\\n')";
    assert_eq!(cli::run(&["run", "-c", code]).await.success().json(), json!([[], 1]));
    let target = Tripwire::new().await;
    for place in [&[][..], &["--reuse"], &["--workspace"]] {
        cli::run(&[&["check", "--allow", &target.address()], place].concat()).await.success();
    }
    assert_eq!(target.count(), 0);
}
