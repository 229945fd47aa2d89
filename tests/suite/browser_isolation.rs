//! No route leads from a page to a port that is not allowed. Once it is allowed, each route does.

use agent_tools::ErrorKind;
use atlas_tests::{
    engine::{self, docker},
    eventually, needs_engine,
    tools::{self, Tools},
    web::{Site, Tripwire},
};
use sandbox_core::Request;
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::{
    browser::{ROWS, click, launch, play, show},
    text_browser::ToLoopback,
};

/// What a click runs. `TARGET` is a listener's host and port, and `SITE` is the page's own.
const ROUTES: [(&str, &str); 14] = [
    ("link", "add('a', {href: 'http://TARGET/'}).click()"),
    ("redirect", "location = '/redirect'"),
    ("image", "add('img', {src: 'http://TARGET/'})"),
    ("iframe", "add('iframe', {src: 'http://TARGET/'})"),
    ("form", "add('form', {action: 'http://TARGET/', method: 'post'}).submit()"),
    ("fetch", "fetch('http://TARGET/', {mode: 'no-cors'})"),
    ("https", "fetch('https://TARGET/', {mode: 'no-cors'})"),
    ("beacon", "navigator.sendBeacon('http://TARGET/', 'secret')"),
    ("websocket", "new WebSocket('ws://TARGET/')"),
    ("worker", "new Worker('/worker.js')"),
    ("service worker", "navigator.serviceWorker.register('/service.js')"),
    ("popup", "window.open('http://TARGET/')"),
    ("prefetch", "add('link', {rel: 'prefetch', href: 'http://TARGET/'})"),
    ("user@host", "location = 'http://SITE@TARGET/'"),
];

/// With no interface but loopback, WebRTC finds nothing to send from, so it has no control.
const WEBRTC: &str = "new Promise(done => { \
    const urls = ['stun:TARGET', 'turn:TARGET', 'turn:TARGET?transport=tcp']; \
    const peer = new RTCPeerConnection({iceServers: [{urls, username: 'a', credential: 'b'}]}); \
    peer.createDataChannel(''); \
    peer.setLocalDescription().then(() => setTimeout(() => done(peer.signalingState), 3000)) })";

/// For each route, a page whose button takes it, and the listener that it aims at.
async fn routes(site: &Site) -> Vec<(&'static str, String, Tripwire)> {
    let mut targets = Vec::new();
    for _ in ROUTES {
        targets.push(Tripwire::new().await);
    }
    let address_for =
        |name| targets[ROUTES.iter().position(|route| route.0 == name).unwrap()].address();
    site.redirect("/redirect", &format!("http://{}/", address_for("redirect"))).await;
    for (path, route) in [("/worker.js", "worker"), ("/service.js", "service worker")] {
        let script = format!("fetch('http://{}/', {{mode: 'no-cors'}})", address_for(route));
        site.reply(path, ResponseTemplate::new(200).set_body_raw(script, "text/javascript")).await;
    }
    let route = |((name, script), target): ((&'static str, &str), Tripwire)| {
        let script = script
            .replace("TARGET", &target.address())
            .replace("SITE", &site.0.address().to_string());
        let add = "const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields))";
        (
            name,
            format!(
                "{ROWS}<button onclick='go()'></button><script>{add}; function go() {{ {script} }}</script>"
            ),
            target,
        )
    };
    ROUTES.into_iter().zip(targets).map(route).collect()
}

async fn try_every_route(are_allowed: bool) {
    let site = Site::new().await;
    let routes = routes(&site).await;
    let targets: Vec<_> = routes.iter().map(|(.., target)| target).collect();
    let allowed = targets.iter().filter(|_| are_allowed);
    let (browser, _) = launch(
        allowed.fold(site.allowlist(), |list, target| list.allow(&target.address()).unwrap()),
    )
    .await;

    for (name, page, target) in &routes {
        show(&browser, &site, page).await;
        play(&browser, [click(20, 20)]).await;
        // Waiting for the refusal shows that the attempt was made, and not merely slow.
        let was_refused =
            || browser.refusals().iter().any(|refusal| refusal.allow() == Some(&target.address()));
        eventually(name, 20, async || if are_allowed { target.count() > 0 } else { was_refused() })
            .await;
    }
    assert_eq!(
        browser.refusals().len(),
        if are_allowed { 0 } else { ROUTES.len() },
        "{:?}",
        browser.refusals()
    );
    if !are_allowed {
        show(&browser, &site, "").await;
        let state =
            browser.evaluate::<String>(&WEBRTC.replace("TARGET", &targets[0].address())).await;
        assert_eq!(state.unwrap(), "have-local-offer");
    }
    browser.close().await;
    assert!(are_allowed || targets.iter().all(|target| target.count() == 0));
}

#[tokio::test]
async fn no_route_reaches_a_port_that_is_not_allowed() {
    needs_engine!();
    try_every_route(false).await;
}

#[tokio::test]
async fn every_route_reaches_it_once_allowed() {
    needs_engine!();
    try_every_route(true).await;
}

#[tokio::test]
async fn the_function_tools_reach_a_port_by_every_route_or_by_none() {
    needs_engine!();
    for are_allowed in [false, true] {
        let (site, direct) = (Site::new().await, Tripwire::new().await);
        let routes = routes(&site).await;
        let targets: Vec<_> = routes.iter().map(|(.., target)| target).chain([&direct]).collect();
        let mut command = Tools::command(&site, &["--approve", "all"]);
        for target in targets.iter().filter(|_| are_allowed) {
            command.args(["--allow", &target.address()]);
        }
        let mut tools = Tools::start(&mut command).await;
        for (name, page, target) in &routes {
            tools.show(&site, page).await;
            let mut told = tools.gives(tools::click("button"), &[]).await;
            eventually(name, 20, async || {
                told += &tools.gives(("snapshot", json!({})), &[]).await;
                let was_refused = told.contains(&format!("{} is refused", target.address()));
                if are_allowed { target.count() > 0 } else { was_refused }
            })
            .await;
        }
        let why = if are_allowed { "cannot open" } else { "is refused" };
        tools.refuses(tools::go(format!("http://{}/", direct.address())), why).await;
        for url in [
            "file:///etc/passwd",
            "chrome://version",
            "view-source:file:///",
            "javascript:1",
            "data:,x",
        ] {
            tools.refuses(tools::go(url), "only http and https").await;
        }
        assert!(targets.iter().all(|target| (target.count() > 0) == are_allowed));
    }
}

#[tokio::test]
async fn the_proxy_connects_to_the_address_that_it_checked() {
    needs_engine!();
    let (site, inner) = (Site::new().await, Tripwire::new().await);
    let [good, bad] = [site.0.address().port(), inner.port].map(|port| format!("docs.test:{port}"));
    let (browser, _) =
        launch(site.allowlist().allow(&good).unwrap().allow(&bad).unwrap().resolver(ToLoopback))
            .await;
    show(&browser, &site, &format!("<img src='http://{good}/seen'><img src='http://{bad}/'>"))
        .await;
    eventually("both are tried", 20, async || {
        !site.requests_to("/seen").await.is_empty() && !browser.refusals().is_empty()
    })
    .await;
    assert_eq!((browser.refusals()[0].allow(), inner.count()), (Some(&*inner.address()), 0));
}

#[tokio::test]
async fn local_pages_and_downloads_are_out_of_reach() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, containers) = launch(site.allowlist()).await;
    for (url, number) in
        ["file:///etc/passwd", "chrome://version", "view-source:file:///etc/passwd"]
            .into_iter()
            .zip(1..)
    {
        assert_eq!(browser.goto(&url.parse().unwrap()).await.unwrap_err().kind(), ErrorKind::Page);
        let hop = site.redirect(&format!("/hop{number}"), url).await;
        let page = format!(
            "<a href={url}>a</a><button onclick='window.open(`{url}`)'></button><a href={hop}>c</a>"
        );
        for row in 0..3 {
            show(&browser, &site, &format!("{ROWS}{page}")).await;
            play(&browser, [click(5, 10 + 50 * row)]).await;
            let scheme: String = browser.evaluate("location.protocol").await.unwrap();
            assert!(["http:", "about:", "chrome-error:"].contains(&&*scheme), "{url}: {scheme}");
        }
    }
    let file = ResponseTemplate::new(200)
        .insert_header("content-disposition", "attachment")
        .set_body_bytes(vec![7; 54_321]);
    site.reply("/file", file).await;
    show(&browser, &site, &format!("{ROWS}<a href=/file>get</a>")).await;
    play(&browser, [click(5, 10), computer_use::Action::wait()]).await;
    assert_eq!(site.requests_to("/file").await.len(), 1);
    assert_eq!(
        docker(&["exec", &containers.running().await[0], "find", "/tmp", "-size", "54321c"]).await,
        ""
    );
}

#[tokio::test]
async fn the_container_is_confined_as_the_codes_is() {
    needs_engine!();
    let (_browser, of_browser) = launch(Default::default()).await;
    let (sandbox, of_code) = engine::sandbox(|builder| builder).await;
    let session = sandbox.session();
    session.run(Request::new("1")).await.unwrap();
    let mut settings = Vec::new();
    for containers in [of_browser, of_code] {
        let inspected: Value =
            serde_json::from_str(&docker(&["inspect", &containers.running().await[0]]).await)
                .unwrap();
        let mut host = inspected[0]["HostConfig"].clone();
        for size in ["Memory", "MemorySwap", "NanoCpus", "PidsLimit", "ShmSize"] {
            assert!(host[size].take().as_u64().unwrap() > 0);
        }
        assert!(host["Tmpfs"]["/tmp"].take().as_str().unwrap().contains("noexec"));
        settings.push(json!([host, inspected[0]["Config"]["User"], inspected[0]["Mounts"]]));
    }
    assert_eq!(settings[0], settings[1]);
}
