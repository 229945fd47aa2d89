//! A company's network, in both browsers: HTTP authentication, a proxy, and a private authority.

use std::fs;

use atlas_tests::{
    cli::{self, Finished, Live, atlas},
    model::{Script, call},
    needs_engine, needs_variable,
    tools::{Tools, click, fill, go},
    web::{Site, Tripwire},
};
use serde_json::json;
use tokio::net::TcpSocket;
use url::Url;
use wiremock::{Mock, Request, ResponseTemplate, matchers::any};

const BROWSERS: [&str; 2] = ["browse", "computer"];

/// Starts at `start` and opens `then`. Gives the run, and all that the model was sent.
async fn visit(
    browser: &str,
    start: &str,
    then: &str,
    variables: &[(&str, &str)],
) -> (Finished, String) {
    let mut command = atlas(&[browser, "Read.", "--url", start]);
    let tool = if browser == "browse" { "open_url" } else { "browser_navigate" };
    if browser == "computer" {
        command.args(["--tools", "functions"]);
    }
    let script = Script::playing([json!([call(tool, json!({"url": then}))])]).await;
    let model = script.url().replace("127.0.0.1", "localhost");
    script
        .serve(&mut command)
        .env("OPENAI_BASE_URL", model)
        .env("no_proxy", "localhost")
        .env("NO_PROXY", "localhost");
    let finished = cli::finish(command.envs(variables.iter().copied()), "").await;
    (finished, json!(script.requests().await).to_string())
}

/// A port of our own that takes no connections, so that only a proxy can answer for it.
pub fn out_of_reach() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

async fn guarded() -> Site {
    let (site, right) = (Site::new().await, "Basic YWRhOm9wZW4gc2VzYW1l");
    let guard = move |request: &Request| match request.headers.get("authorization") {
        Some(given) if given == right => {
            ResponseTemplate::new(200).set_body_raw("INSIDE", "text/html")
        }
        _ => ResponseTemplate::new(401).insert_header("www-authenticate", "Basic realm=\"x\""),
    };
    Mock::given(any()).respond_with(guard).with_priority(9).mount(&site.0).await;
    site
}

#[tokio::test]
async fn the_password_in_a_url_opens_its_site_and_is_never_shown() {
    needs_engine!();
    let site = guarded().await;
    let start = format!("http://ada:open%20sesame@{}/", site.0.address());
    for browser in BROWSERS {
        let (finished, sent) = visit(browser, &start, site.url("/deeper").as_str(), &[]).await;
        assert!(finished.stdout.contains("INSIDE"), "{finished:?}");
        assert!(!format!("{finished:?}{sent}").contains("sesame"), "{browser}");
    }
}

#[tokio::test]
async fn a_sign_in_dialog_takes_a_secret() {
    needs_engine!();
    let site = guarded().await;
    let secret = format!("WORD@{}", site.0.address());
    let mut command = Tools::command(&site, &["--approve", "all", "--secret", &secret]);
    let mut tools = Tools::start(command.env("WORD", "open sesame")).await;
    tools.gives(go(site.url("/")), &["Sign in to"]).await;
    for (password, phrase) in [("wrong", "Sign in to"), ("{{WORD}}", "INSIDE")] {
        tools.gives(fill("textbox", "ada"), &[]).await;
        tools.gives(fill("password", password), &[]).await;
        tools.gives(click("button \"Sign in\""), &[phrase]).await;
    }
}

#[tokio::test]
async fn a_proxy_is_used_after_the_allowlist_and_named_when_it_fails() {
    needs_engine!();
    let (proxy, (_site, site), (_other, other)) =
        (Site::new().await, out_of_reach(), out_of_reach());
    proxy.page("/", "BY PROXY").await;
    let [allowed, refused] = [&site, &other].map(|address| format!("http://{address}/"));
    for browser in BROWSERS {
        let through = [("http_proxy", &*proxy.0.uri())];
        assert!(visit(browser, &allowed, &allowed, &through).await.0.stdout.contains("BY PROXY"));
        assert!(visit(browser, &allowed, &refused, &through).await.0.stdout.contains("is refused"));
        let down = Tripwire::new().await;
        let broken = [("HTTP_PROXY", &*format!("http://ada:sesame@{}", down.address()))];
        let said = format!("{:?}", visit(browser, &allowed, &allowed, &broken).await);
        assert!(
            said.contains("proxy") && said.contains(&down.address()) && !said.contains("sesame"),
            "{said}"
        );
    }
    let asked = proxy.0.received_requests().await.unwrap();
    assert!(asked.iter().all(|request| request.headers["host"] == site));
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named_and_through_a_proxy_too() {
    let (python, folder) = (needs_variable!("ATLAS_TEST_PYTHON"), tempfile::tempdir().unwrap());
    let mut intranet = Live::start(cli::peer(&python, "intranet.py").current_dir(&folder));
    let ports = intranet.line().await;
    let (site, proxy) = ports.split_once(' ').unwrap();
    let (url, pem) = (format!("https://127.0.0.1:{site}/"), folder.path().join("ca.pem"));
    let trust = ("SSL_CERT_FILE", pem.to_str().unwrap());
    for browser in BROWSERS {
        let said = format!("{:?}", visit(browser, &url, &url, &[]).await.0);
        assert!(said.contains("certificate") && !said.contains("INTRANET"), "{said}");
        assert!(visit(browser, &url, &url, &[trust]).await.0.stdout.contains("INTRANET"));

        let (_port, behind) = out_of_reach();
        let url = format!("https://{behind}/");
        let through = [trust, ("https_proxy", &format!("http://ada:x@127.0.0.1:{proxy}"))];
        assert!(visit(browser, &url, &url, &through).await.0.stdout.contains("INTRANET"));
        while intranet.line().await != format!("{behind} Basic YWRhOng=") {}
    }
    let mut wrong_name = Url::parse(&url).unwrap();
    wrong_name.set_host(Some("localhost")).unwrap();
    let (finished, _) = visit("computer", wrong_name.as_str(), "", &[trust]).await;
    finished.refused(1, &["not valid for this host"]).await;

    let broken = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (text, phrase) in [("", "no certificate"), (broken, "broken certificate")] {
        fs::write(&pem, text).unwrap();
        visit("computer", &url, &url, &[trust])
            .await
            .0
            .refused(2, &["SSL_CERT_FILE", phrase])
            .await;
    }
}
