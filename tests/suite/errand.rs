//! One errand, three ways: log in with a secret, page through a table, pick a date in a frame,
//! download an export, and upload a file.

use std::{fs, path::Path};

use atlas_tests::{
    cli::{self, atlas},
    model::Script,
    needs_variable,
    tools::{Step, click, fill, go, taking},
    web::Site,
};
use computer_use::Action;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use wiremock::{Mock, Request, ResponseTemplate, matchers::any};

use crate::{
    browser::{self, ROWS},
    computer::acts,
};

const PASSWORD: &str = "Tr0ub4dor &3/é";
const SENT: &str = "user=ada&password=Tr0ub4dor+%263%2F%C3%A9";

fn portal(request: &Request) -> ResponseTemplate {
    let page = |html: &str| {
        ResponseTemplate::new(200).set_body_raw(format!("{ROWS}{html}"), "text/html; charset=utf-8")
    };
    let is_in = request.headers.get("cookie").is_some_and(|cookie| cookie == "session=1");
    let query = request.url.query().unwrap_or_default();
    match request.url.path() {
        // A careless site, which repeats the password in an address, a title and its text.
        "/login" if request.body == SENT.as_bytes() => ResponseTemplate::new(303)
            .insert_header("set-cookie", "session=1")
            .insert_header("location", format!("/orders/1?{SENT}")),
        _ if !is_in => page(
            "<form method=post action=/login><input name=user aria-label=User>\
             <input name=password type=password aria-label=Password><button>Sign in</button></form>",
        ),
        "/orders/1" => page(&format!(
            "<a href=2>Next</a><title>{PASSWORD}</title><table><tr><td>A-1<td>4.00</table><p>You gave {PASSWORD}"
        )),
        "/orders/2" => page("<a href=3>Next</a><table><tr><td>A-2<td>7.50</table>"),
        "/orders/3" => page(
            "<a href=/upload>Send a receipt</a><iframe src=/range style='height: 400px'></iframe>\
             <table><tr><td>A-3<td>9.25</table>",
        ),
        "/range" => page(
            "<form action=/export><input type=date name=from value=2026-03-01 aria-label=From>\
             <button>Export</button></form>",
        ),
        "/export" => ResponseTemplate::new(200)
            .insert_header("content-disposition", "attachment; filename=\"my orders.csv\"")
            .set_body_raw(format!("{query}\n"), "text/csv"),
        "/upload" => page(
            "<form method=post action=/receipts enctype=multipart/form-data>\
             <input type=file name=receipt aria-label=Receipt><button>Send</button></form>",
        ),
        _ => page("Thank you"),
    }
}

struct Errand {
    site: Site,
    folder: TempDir,
}

impl Errand {
    async fn new() -> Self {
        let (site, folder) = (Site::new().await, tempfile::tempdir().unwrap());
        Mock::given(any()).respond_with(portal).mount(&site.0).await;
        fs::write(folder.path().join("receipt.txt"), "paid in full").unwrap();
        Self { site, folder }
    }

    fn equip<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.args(["--secret", &format!("PORTAL@{}", self.site.0.address())]);
        command.args(["--file", "receipt.txt", "--out", "out"]);
        command.env("PORTAL", PASSWORD).current_dir(&self.folder)
    }

    async fn run(&self, tools: &str, script: &Script) -> String {
        let (task, url) = (format!("Export the orders. I use {PASSWORD}"), self.site.url("/"));
        let mut command = atlas(&["computer", &task, "--url", url.as_str(), "--tools", tools]);
        script.serve(self.equip(&mut command)).args(["--approve", "all"]);
        let finished = cli::finish(&mut command, "").await.success();
        format!("{finished:?}{}", json!(script.requests().await))
    }

    /// `said` is all that was shown, or sent to the model.
    async fn check(&self, said: &str) {
        let out = self.folder.path().join("out");
        let export = fs::read_to_string(out.join("downloads/my_orders.csv"));
        assert_eq!(export.expect(said), "from=2026-03-18\n");
        let receipts = self.site.requests_to("/receipts").await;
        let body = String::from_utf8_lossy(&receipts.first().expect(said).body);
        assert!(body.contains("filename=\"receipt.txt\"") && body.contains("paid in full"));

        let recorded = everything_in(&out);
        for text in [said, &recorded] {
            assert!(text.contains("{{PORTAL}}") && text.contains("my_orders.csv"));
            assert!(!text.to_lowercase().contains("tr0ub4dor"), "{text}");
        }
        assert!(recorded.contains(r#"upload \"receipt.txt\""#));
    }
}

fn everything_in(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| everything_in(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).into(),
    }
}

fn steps() -> Vec<Step> {
    vec![
        fill("textbox \"User\"", "ada"),
        fill("password", "{{PORTAL}}"),
        click("button \"Sign in\""),
        click("link \"Next\""),
        click("link \"Next\""),
        fill("date \"From\"", "2026-03-18"),
        click("button \"Export\""),
        click("link \"Send a receipt\""),
        click("file"),
        click("button \"Upload\""),
        click("button \"Send\""),
    ]
}

fn saw_the_table(said: &str) -> bool {
    ["A-1 | 4.00", "A-2 | 7.50", "A-3 | 9.25"].iter().all(|row| said.contains(row))
}

#[tokio::test]
async fn by_the_computer_tool() {
    let (python, errand) = (needs_variable!("ATLAS_TEST_PYTHON"), Errand::new().await);
    let at = browser::click;
    let batches = [
        vec![at(20, 20), Action::type_text("ada\t{{PORTAL}}\n")],
        vec![at(20, 10)],
        vec![at(20, 10)],
        // The calendar's icon, and then the Wednesday of its third row.
        vec![at(188, 75)],
        vec![at(120, 243)],
        vec![at(20, 120)],
        vec![at(20, 10)],
        vec![at(20, 20)],
        vec![at(810, 282)],
        vec![at(20, 70)],
    ];
    let script = Script::playing(batches.map(|batch| acts(json!(batch)))).await;
    errand.check(&errand.run("computer", &script).await).await;
    script.validate(&python).await;
}

#[tokio::test]
async fn by_function_tools() {
    let (python, errand) = (needs_variable!("ATLAS_TEST_PYTHON"), Errand::new().await);
    let script = taking(steps()).await;
    let said = errand.run("functions", &script).await;
    errand.check(&said).await;
    assert!(saw_the_table(&said));
    let tools = script.requests().await[0]["tools"].take();
    assert!(tools.as_array().unwrap().iter().all(|tool| tool["strict"] == true));
    script.validate(&python).await;
}

#[tokio::test]
async fn by_an_mcp_client_whose_user_is_asked_only_before_what_commits() {
    let python = needs_variable!("ATLAS_TEST_PYTHON");
    // The two revisions ask in different ways.
    for (mode, version) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
        let errand = Errand::new().await;
        let mut client = cli::peer(&python, "mcp_browser.py");
        client.arg(cli::program("atlas-sandbox")).args([
            "mcp",
            "--browser",
            "--approve",
            "commits",
        ]);
        let declined =
            vec![go(errand.site.url("/upload")), click("file"), click("button \"Cancel\"")];
        let mut steps = [vec![go(errand.site.url("/"))], steps(), declined].concat();
        steps.push(("press_key", json!({"key": "F5"})));
        let job = json!({"mode": mode, "steps": steps, "declines": "press F5"});
        let finished = cli::finish(errand.equip(&mut client), job.to_string()).await.success();
        let (said, heard) = (format!("{finished:?}"), finished.json());
        errand.check(&said).await;
        assert!(saw_the_table(&said) && heard["version"] == version, "{said}");

        let last = heard["told"][steps.len() - 1].as_str().unwrap();
        assert!(last.contains("declined") && errand.site.requests_to("/upload").await.len() == 2);
        let asked = heard["asked"].as_array().unwrap();
        let about = ["{{PORTAL}}", "Sign in", "Export", "upload \"receipt.txt\"", "Send", "F5"];
        let fits = |(question, words): (&Value, &str)| question.as_str().unwrap().contains(words);
        assert!(asked.len() == about.len() && asked.iter().zip(about).all(fits), "{asked:#?}");
    }
}
