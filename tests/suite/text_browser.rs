//! The text browser, driven by a scripted model.

use std::{
    io,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_tools::{
    Agent, Allowlist, Approval, Approver, Question, Resolver, TextBrowser, async_trait,
};
use atlas_tests::{
    model::{Script, call},
    web::{Site, Tripwire},
};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

/// Gives its answers in turn, and keeps the questions.
#[derive(Clone, Default)]
pub struct Answers(Vec<Approval>, pub Arc<Mutex<Vec<Question>>>);

impl Answers {
    pub fn new(answers: &[Approval]) -> Self {
        Self(answers.into(), Arc::default())
    }

    pub fn asked(&self) -> Vec<Question> {
        self.1.lock().unwrap().clone()
    }
}

#[async_trait]
impl Approver for Answers {
    async fn approve(&self, question: &Question) -> Approval {
        let mut asked = self.1.lock().unwrap();
        asked.push(question.clone());
        self.0[asked.len() - 1]
    }
}

fn open(url: impl ToString) -> Value {
    call("open_url", json!({"url": url.to_string()}))
}

fn click(text: &str) -> Value {
    call("click", json!({"text": text}))
}

fn read() -> Value {
    call("read_text", json!({"part": null}))
}

/// Makes each call, and expects the phrase beside it in what comes back.
async fn check(allowlist: Allowlist, answers: &Answers, steps: &[(Value, &str)]) {
    let script = Script::playing([steps.iter().map(|(call, _)| call.clone()).collect()]).await;
    let browser = TextBrowser::new(allowlist).unwrap().timeout(Duration::from_secs(5));
    Agent::browsing(script.model(), browser).approver(answers.clone()).run("?").await.unwrap();
    let told = script.told().await;
    assert_eq!(told.len(), steps.len());
    for ((call, phrase), told) in steps.iter().zip(told) {
        assert!(told.contains(phrase), "{call}: {told}");
    }
    assert_eq!(answers.asked().len(), answers.0.len());
}

#[tokio::test]
async fn the_allowlist_holds_on_every_hop_and_before_anyone_is_asked() {
    let (site, other) = (Site::new().await, Tripwire::new().await);
    let (away, advice) =
        (format!("http://{}/", other.address()), format!("{} is refused", other.address()));
    let home = site.page("/", &format!("<a href={away}>away</a> <a href=hop>hop</a>")).await;
    site.redirect("/hop", "/hop2").await;
    site.redirect("/hop2", &away).await;
    let steps = [
        (open(&away), &*advice),
        (open(format!("http://{}@{}/", site.0.address(), other.address())), &advice),
        (open("file:///etc/passwd"), "only http and https"),
        (open(site.redirect("/file", "file:///etc/passwd").await), "only http and https"),
        (open(&home), "[away]"),
        (click("away"), &advice),
        (click("hop"), &advice),
        (read(), "no page is open"),
    ];
    check(site.allowlist(), &Answers::new(&[Approval::Yes]), &steps).await;
    assert_eq!(other.count(), 0);
    check(
        site.allowlist().allow(&other.address()).unwrap(),
        &Answers::default(),
        &[(open(&away), "Error")],
    )
    .await;
    assert_ne!(other.count(), 0);
}

pub struct ToLoopback;

#[async_trait]
impl Resolver for ToLoopback {
    async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Ok(vec![[127, 0, 0, 1].into()])
    }
}

#[tokio::test]
async fn a_name_that_resolves_inward_is_refused_until_its_address_is_allowed() {
    let site = Site::new().await;
    site.page("/", "inside").await;
    let name = format!("docs.test:{}", site.0.address().port());
    let allowlist = Allowlist::new().allow(&name).unwrap().resolver(ToLoopback);
    let url = format!("http://{name}/");
    check(allowlist.clone(), &Answers::default(), &[(open(&url), "not a public address")]).await;
    assert!(site.requests_to("/").await.is_empty());
    // No real resolver knows the name, so this can only be the address that was checked.
    check(
        allowlist.allow_url(&site.url("/")).unwrap(),
        &Answers::default(),
        &[(open(&url), "inside")],
    )
    .await;
}

#[tokio::test]
async fn a_denied_target_stays_closed() {
    let site = Site::new().await;
    let home = site
        .page("/", "<a href=delete>Delete all</a> <a href=/>Home</a> <a href=delete?help>Help</a>")
        .await;
    let target = site.page("/delete", "deleted").await;
    let answers = Answers::new(&[Approval::No, Approval::YesForSite]);
    let steps = [
        (open(&home), "untrusted"),
        (click("Delete all"), "denied"),
        (read(), "[Home]"),
        (click("Home"), "[Home]"),
        (click("Home"), "[Home]"),
        (click("Help"), "deleted"),
        (open(&target), "denied"),
        (open(site.url("/%64elete?again#x")), "denied"),
        (open(site.redirect("/via", "/delete").await), "denied"),
    ];
    check(site.allowlist(), &answers, &steps).await;
    assert_eq!(answers.asked()[0].url(), target.as_str());
    assert!(
        site.requests_to("/delete").await.iter().map(|seen| seen.url.query()).eq([Some("help")])
    );
}

#[tokio::test]
async fn pages_that_are_moved_missing_huge_or_slow() {
    let site = Site::new().await;
    site.page("/new/a", "<a href=b>next</a>").await;
    site.page("/new/b", "arrived <a href=gone>broken</a>").await;
    let raw = |bytes: &[u8], kind| ResponseTemplate::new(200).set_body_raw(bytes, kind);
    let steps = [
        (open(site.redirect("/old", "/new/a").await), "/new/a, part 1 of 1"),
        (click("next"), "arrived"),
        (click("broken"), "404"),
        (read(), "no page is open"),
        (open(site.redirect("/loop", "/loop").await), "more than 10 times"),
        (open(site.reply("/latin", raw(b"caf\xe9", "text/plain; charset=latin1")).await), "café"),
        (open(site.reply("/image", raw(b"GIF", "image/gif")).await), "not a page"),
        (
            open(site.reply("/huge", raw(&[b'x'; 5 << 20], "text/plain")).await),
            "its end is missing",
        ),
        (call("read_text", json!({"part": 999})), "parts 1 to 350"),
        (
            open(
                site.reply("/slow", raw(b"", "text/html").set_delay(Duration::from_secs(600)))
                    .await,
            ),
            "did not load",
        ),
    ];
    check(site.allowlist(), &Answers::new(&[Approval::YesForSite]), &steps).await;
}

#[tokio::test]
async fn bodies_are_decoded_and_cookies_frames_and_refreshes_lead_on() {
    let site = Site::new().await;
    let html = |text: &str| ResponseTemplate::new(200).set_body_raw(text, "text/html");
    let packed = |encoding, mut source: Box<dyn io::Read>| {
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes).unwrap();
        ResponseTemplate::new(200)
            .set_body_raw(bytes, "text/html")
            .insert_header("content-encoding", encoding)
    };
    let (text, level) = (&b"High tide"[..], flate2::Compression::default());
    let gzip = packed("gzip", Box::new(flate2::read::GzEncoder::new(text, level)));
    let deflate = packed("deflate", Box::new(flate2::read::ZlibEncoder::new(text, level)));
    let workbook = ResponseTemplate::new(200).set_body_raw(
        &b"PK\x03\x04\0"[..],
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    );
    let gate = move |request: &wiremock::Request| match request.headers.get("cookie") {
        Some(cookie) => html(cookie.to_str().unwrap()),
        None => ResponseTemplate::new(302)
            .insert_header("set-cookie", "seen=1")
            .insert_header("location", "/gate"),
    };
    wiremock::Mock::given(wiremock::matchers::path("/gate"))
        .respond_with(gate)
        .mount(&site.0)
        .await;
    site.page("/inner", "INSIDE").await;
    let steps = [
        (open(site.reply("/gzip", gzip).await), "High tide"),
        (open(site.reply("/deflate", deflate).await), "High tide"),
        (open(site.reply("/workbook", workbook).await), "not a page"),
        (open(site.url("/gate")), "seen=1"),
        (open(site.reply("/choose", html("").insert_header("set-cookie", "seen=2")).await), ""),
        (open(site.url("/gate")), "seen=2"),
        (
            open(site.reply("/refresh", html("").insert_header("refresh", "0; url=/inner")).await),
            "[/inner]",
        ),
        (open(site.page("/frame", "<iframe src=inner title=Map></iframe>").await), "[frame: Map]"),
        (call("click", json!({"link_text": "frame: Map"})), "INSIDE"),
    ];
    check(site.allowlist(), &Answers::new(&[Approval::Yes]), &steps).await;
}
