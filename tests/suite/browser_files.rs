//! Downloads, uploads, the report, and what the browser will not do.

use std::{
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_tools::{ApproveActions, Event};
use atlas_tests::{
    cli::{self, atlas},
    model::Script,
    needs_engine,
    tools::{Tools, click, go},
    web::Site,
};
use computer_use::{Action, Recorder};
use sandbox_core::OutDir;
use serde_json::json;
use wiremock::ResponseTemplate;

use crate::{
    browser::{self, ROWS, launch},
    computer::acts,
};

fn attachment(name: &str, bytes: Vec<u8>) -> ResponseTemplate {
    let disposition = format!("attachment; filename=\"{name}\"");
    ResponseTemplate::new(200)
        .insert_header("content-disposition", disposition)
        .set_body_bytes(bytes)
}

#[tokio::test]
async fn what_is_refused_or_never_becomes_a_page_is_told_and_the_run_goes_on() {
    needs_engine!();
    let site = Site::new().await;
    site.reply(
        "/guide.pdf",
        ResponseTemplate::new(200).set_body_raw("%PDF-1.1\n", "application/pdf"),
    )
    .await;
    site.reply("/nothing", ResponseTemplate::new(204)).await;
    site.reply("/never", ResponseTemplate::new(200).set_delay(Duration::from_secs(600))).await;
    let rows = [
        ("<a href=guide.pdf>a</a>", Some("downloads are off")),
        ("<a href=guide.pdf target=_blank>a</a>", Some("downloads are off")),
        ("<button onclick='window.open(`guide.pdf`)'></button>", Some("downloads are off")),
        ("<a href=nothing target=_blank>a</a>", Some("no page yet")),
        ("<a href=never target=_blank>a</a>", Some("no page yet")),
        ("<input type=file>", Some("none to upload")),
        ("<a href=mailto:a@a.test>a</a>", Some("only http and https")),
        ("<button onclick='print()'></button>", Some("printed")),
        (
            "<button onclick='navigator.clipboard.writeText(`x`).then(() => fetch(`/copied`))'></button>",
            None,
        ),
        ("<a href=missing>a</a>", Some("the error 404")),
    ];
    let start = site.page("/", &format!("{ROWS}{}", rows.map(|(html, _)| html).concat())).await;
    let calls = (0..rows.len() as u32).map(|row| acts(json!([browser::click(5, 10 + 50 * row)])));
    let script = Script::playing(calls).await;
    let mut command = atlas(&["computer", "Go.", "--url", start.as_str(), "--approve", "all"]);
    let finished = cli::finish(script.serve(&mut command), "").await.success();
    for (request, (html, phrase)) in script.requests().await[1..].iter().zip(rows) {
        let told = request["input"][1]["content"].as_str();
        assert!(
            phrase.map_or(told.is_none(), |phrase| told.is_some_and(|told| told.contains(phrase))),
            "{html}: {told:?}"
        );
    }
    assert!(
        ["--out turns them on", "--file gives one"]
            .iter()
            .all(|remedy| finished.stderr.contains(remedy))
    );
    assert_eq!(site.requests_to("/copied").await.len(), 1);
}

#[tokio::test]
async fn downloads_are_bounded_safely_named_and_overwrite_nothing() {
    needs_engine!();
    let (site, folder) = (Site::new().await, tempfile::tempdir().unwrap());
    let mut command = Tools::command(&site, &["--approve", "all", "--out", "."]);
    let mut tools = Tools::start(command.current_dir(&folder)).await;
    let bytes: Vec<u8> = (0..3_000_000).map(|_| fastrand::u8(..)).collect();
    let direct = site.reply("/a", attachment("data.bin", bytes.clone())).await;
    site.reply("/sly", attachment("../../$(x) -rf.sh", b"x".into())).await;
    site.reply("/huge", attachment("huge.bin", vec![0; 101 << 20])).await;
    let page = "<a href=a target=_blank>Tab</a><a href=sly>Sly</a><a href=huge>Huge</a><a id=made download=made.txt>Made</a>\
        <script>made.href = URL.createObjectURL(new Blob(['by script']))</script>";
    tools.show(&site, page).await;
    tools.gives(click("link \"Tab\""), &["saved as downloads/data.bin"]).await;
    tools.gives(click("link \"Sly\""), &["saved as"]).await;
    tools.gives(click("link \"Huge\""), &["not saved", "100 MB"]).await;
    tools.gives(click("link \"Made\""), &["saved as"]).await;
    tools.gives(go(direct), &["saved as downloads/data-2.bin"]).await;

    let downloads = folder.path().join("downloads");
    let mut names: Vec<_> =
        fs::read_dir(&downloads).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["_..___x__-rf.sh", "data-2.bin", "data.bin", "made.txt"]);
    assert!(fs::read(downloads.join("data.bin")).unwrap() == bytes);
    assert_eq!(fs::read(downloads.join("made.txt")).unwrap(), b"by script");
}

#[tokio::test]
async fn a_page_gets_only_the_files_that_are_chosen() {
    needs_engine!();
    let (site, folder) = (Site::new().await, tempfile::tempdir().unwrap());
    for name in ["a é.txt", "b.txt", "c.txt"] {
        fs::write(folder.path().join(name), format!("in {name};")).unwrap();
    }
    let flags = ["--approve", "all", "--file", "a é.txt", "--file", "b.txt", "--file", "c.txt"];
    let mut tools = Tools::start(Tools::command(&site, &flags).current_dir(&folder)).await;
    let page = "<button onclick='field.click()'>Attach</button><input id=field type=file multiple hidden \
        onchange='[...this.files].forEach(async (file) => document.body.append(await file.text()))'>";
    tools.show(&site, page).await;
    for step in ["button \"Attach\"", "checkbox \"a é.txt\"", "checkbox \"c.txt\""] {
        tools.gives(click(step), &[]).await;
    }
    let text = tools.gives(click("button \"Upload\""), &["in a é.txt;", "in c.txt;"]).await;
    assert!(!text.contains("b.txt"));
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux counts what a thread has written")]
#[tokio::test]
async fn a_late_step_costs_the_report_no_more_than_an_early_one() {
    needs_engine!();
    let (site, folder) = (Site::new().await, tempfile::tempdir().unwrap());
    let (browser, _) = launch(site.allowlist()).await;
    let start = site.page("/", &"<p>lorem ipsum dolor sit amet".repeat(40)).await;
    let script = Script::playing((0..40).map(|_| acts(json!([Action::move_to((9, 9))])))).await;
    let recorder = Recorder::create(OutDir::create(folder.path()).unwrap()).unwrap();
    let written = || {
        let table = fs::read_to_string("/proc/thread-self/io").unwrap();
        table.split_whitespace().nth(3).unwrap().parse::<u64>().unwrap()
    };
    let costs = Arc::new(Mutex::new(Vec::new()));
    let seen = costs.clone();
    let agent = computer_use::agent(script.model(), browser, start).on_event(move |event| {
        let before = written();
        recorder.record(event).unwrap();
        if let Event::Screenshot { .. } = event {
            seen.lock().unwrap().push(written() - before);
        }
    });
    agent.approver(ApproveActions).max_steps(50).run("Go.").await.unwrap();
    let costs = costs.lock().unwrap();
    assert!(costs[2] > 10_000 && costs[40] < costs[2] * 11 / 10, "{costs:?}");
    let report = fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert_eq!((report.matches("<h2>Step ").count(), report.matches("<header>").count()), (41, 1));
}
