//! Who is asked about what, and what each answer does.

use std::fs;

use atlas_tests::{
    cli, needs_engine, needs_variable,
    tools::{Tools, click, fill, go, taking},
    web::Site,
};
use serde_json::Value;

const SHOP: &str = "<a href=?more>More</a><form action=/buy><input name=item aria-label=Item><button>Buy</button></form>\
    <button onclick='fetch(`/delete`)'>Delete</button><p id=pay>Pay</p><script>pay.addEventListener('click', () => {})</script>";

#[tokio::test]
async fn a_person_can_skip_an_action_allow_a_host_and_be_asked_only_before_what_commits() {
    let python = needs_variable!("ATLAS_TEST_PYTHON");
    let [site, wanted, unwanted] = [Site::new().await, Site::new().await, Site::new().await];
    let (start, folder) = (site.page("/", SHOP).await, tempfile::tempdir().unwrap());
    let script = taking(vec![
        click("link"),
        fill("textbox", "tea"),
        click("button \"Delete\""),
        click("button \"Buy\""),
        go(wanted.page("/", "WANTED").await),
        go(unwanted.url("/")),
        go(unwanted.url("/")),
    ])
    .await;
    let mut command = cli::peer(&python, "terminal.py");
    command.arg(cli::program("atlas-sandbox")).args(["computer", "Shop.", "--url", start.as_str()]);
    command.args(["--tools", "functions", "--approve", "commits", "--ask-to-allow", "--out", "."]);
    cli::finish(script.serve(&mut command).current_dir(&folder), "k y y n").await.success();

    let told = script.told().await;
    assert!(
        told[2].contains("declined") && told[4].contains("WANTED") && told[6].contains("refused"),
        "{told:#?}"
    );
    assert!(
        site.requests_to("/delete").await.is_empty() && unwanted.requests_to("/").await.is_empty()
    );
    assert_eq!(site.requests_to("/buy").await[0].url.query(), Some("item=tea"));

    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let events = read("transcript.jsonl");
    let events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let approvals: Vec<_> = events.filter(|event| event["approved"].is_boolean()).collect();
    let decisions: Vec<_> =
        approvals.iter().map(|it| (it["by"].as_str().unwrap(), it["approved"] == true)).collect();
    let (policy, yes, no) = (("policy", true), ("person", true), ("person", false));
    assert_eq!(decisions, [policy, policy, no, yes, yes, no]);
    let at = approvals[2]["at"].as_str().unwrap();
    assert!(
        at.ends_with('Z') && read("report.html").contains(&format!("by a person, at <time>{at}"))
    );
}

#[tokio::test]
async fn where_the_client_cannot_ask_the_answer_is_no_unless_the_user_chose_otherwise() {
    needs_engine!();
    let site = Site::new().await;
    for (flags, fills, deletes) in [
        (&[][..], false, false),
        (&["--approve", "deny"], false, false),
        (&["--approve", "commits"], true, false),
        (&["--approve", "all"], true, true),
    ] {
        let mut tools = Tools::start(&mut Tools::command(&site, flags)).await;
        tools.show(&site, SHOP).await;
        assert_eq!(tools.attempt(fill("textbox", "tea")).await.is_ok(), fills, "{flags:?}");
        let press = |key| ("press_key", serde_json::json!({"key": key}));
        for sly in
            [fill("textbox", "tea\n"), press("Enter"), press("Tab+Space"), click("clickable")]
        {
            if !deletes {
                tools.refuses(sly, "declined").await;
            }
        }
        assert_eq!(tools.attempt(click("button \"Delete\"")).await.is_ok(), deletes, "{flags:?}");
        assert_eq!(site.requests_to("/delete").await.len(), usize::from(deletes));
    }
    assert!(site.requests_to("/buy").await.is_empty());
}
