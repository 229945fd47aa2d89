//! The computer-use loop, with real Chromium and a scripted model.

use std::{fs, time::Duration};

use agent_tools::{Approval, Approver, Ending, Outcome, Question, async_trait};
use atlas_tests::{
    cli::{self, Live, atlas},
    engine::Containers,
    eventually,
    model::{Script, message, ok, response},
    needs_engine, needs_variable, unique,
    web::{Site, Tripwire},
};
use computer_use::{Action, Browser};
use serde_json::{Value, json};

use crate::{
    browser::{ROWS, click, launch, show},
    text_browser::Answers,
};

const FORM: &str = "<form method=post action=/sent><input name=user aria-label=User><input name=secret type=password>\
    <button>Sign in</button></form>";

/// A call with no `pending_safety_checks` field.
pub fn acts(actions: Value) -> Value {
    json!([{"type": "computer_call", "id": unique("cu"), "call_id": unique("call"), "status": "completed", "actions": actions}])
}

fn checked(mut call: Value, ids: &[&str]) -> Value {
    call[0]["pending_safety_checks"] = ids
        .iter()
        .map(|id| json!({"id": id, "code": null, "message": format!("check {id}")}))
        .collect();
    call
}

async fn run(browser: &Browser, site: &Site, script: &Script, approver: impl Approver) -> Outcome {
    // Chromium itself sends a move to (0, 0) when a page loads.
    let spy = "<script>seen = []; onmousedown = onkeydown = onmousemove = (e) => e.x === 0 || seen.push(e.type)</script>";
    let start = site.page(&format!("/{}", unique("form")), &format!("{ROWS}{FORM}{spy}")).await;
    computer_use::agent(script.model(), browser.clone(), start)
        .approver(approver)
        .run("Sign in.")
        .await
        .unwrap()
}

#[tokio::test]
async fn it_follows_a_link_in_the_docs() {
    let validator = needs_variable!("ATLAS_TEST_PYTHON");
    let site = Site::orbit().await;
    let (browser, _) = launch(site.allowlist()).await;
    let start = site.url("/en/stable/error-codes.html");
    browser.goto(&start).await.unwrap();
    browser.screenshot().await.unwrap();
    let find = "(r => [r.x + 5, r.y + 5].map(Math.round))(document.querySelector('p a').getClientRects()[0])";
    let (x, y): (u32, u32) = browser.evaluate(find).await.unwrap();
    // The second call is of the older kind, with one action.
    let mut older = checked(acts(json!([])), &[]);
    older[0]["action"] = json!({"type": "click", "button": "left", "x": x, "y": y});
    for store in [true, false] {
        let script =
            Script::playing([checked(acts(json!([{"type": "screenshot"}])), &[]), older.clone()])
                .await;
        let answers = Answers::new(&[Approval::Yes]);
        let agent = computer_use::agent(script.model(), browser.clone(), start.clone())
            .approver(answers.clone());
        assert_eq!(agent.store(store).run("Go.").await.unwrap().answer(), Some("done"));
        let target = site.url("/en/stable/broker-problems.html");
        assert_eq!(browser.url().await.unwrap(), target.as_str());
        assert_eq!(
            answers.asked()[0].element().unwrap(),
            format!("link \"Broker problems\", to {target}")
        );
        let last = script.requests().await.pop().unwrap();
        let expected = if store { (json!("resp_1"), 1) } else { (json!(null), 5) };
        assert_eq!(
            (last["previous_response_id"].clone(), last["input"].as_array().unwrap().len()),
            expected
        );
        script.validate(&validator).await;
    }
}

#[tokio::test]
async fn it_submits_a_form_and_acknowledges_exactly_what_was_approved() {
    let validator = needs_variable!("ATLAS_TEST_PYTHON");
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    let script = Script::playing([
        checked(acts(json!([click(20, 20), Action::type_text("ada\thun")])), &["a", "b"]),
        acts(json!([Action::type_text("ter2"), Action::scroll((9, 9), 0, 1), click(20, 120)])),
        checked(acts(json!([Action::wait()])), &["c"]),
    ])
    .await;
    use Approval::{Yes, YesForSite};
    // A yes for the site, given to a check, covers nothing. Given to an action, it covers no check.
    let answers = Answers::new(&[YesForSite, Yes, Yes, Yes, YesForSite, Yes]);
    assert!(run(&browser, &site, &script, answers.clone()).await.answer().is_some());
    assert_eq!(site.requests_to("/sent").await[0].body, b"user=ada&secret=hunter2");

    let asked = answers.asked();
    assert!(
        asked.iter().map(Question::is_safety_check).eq([true, true, false, false, false, true])
    );
    assert!(
        asked[2].element().unwrap().starts_with("text input \"User\"")
            && asked[2].url().contains("/form-")
    );
    assert_eq!([asked[3].text(), asked[4].text()], [Some("ada\t••••••••"), Some("••••••••")]);
    let ids = |request: &Value| {
        request["input"][0].get("acknowledged_safety_checks").map(|checks| {
            checks
                .as_array()
                .unwrap()
                .iter()
                .map(|check| check["id"].as_str().unwrap())
                .collect::<String>()
        })
    };
    assert_eq!(
        script.requests().await.iter().map(ids).collect::<Vec<_>>(),
        [None, Some("ab".into()), None, Some("c".into())]
    );
    script.validate(&validator).await;
}

#[tokio::test]
async fn what_is_declined_or_invalid_leaves_the_page_untouched() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    let seen = async || browser.evaluate::<Value>("seen").await.unwrap();
    let hover = Action::move_to((5, 5));
    let gated = [
        click(5, 5),
        Action::double_click((5, 5)),
        Action::drag([(5, 5), (9, 9)]),
        Action::keypress(["a"]),
        Action::type_text("a"),
    ];
    let declined = gated.map(|action| (acts(json!([action, hover])), vec![Approval::No]));
    let check = (checked(acts(json!([hover])), &["a", "b"]), vec![Approval::Yes, Approval::No]);
    for (call, answers) in declined.into_iter().chain([check]) {
        let script = Script::playing([call]).await;
        assert!(matches!(
            run(&browser, &site, &script, Answers::new(&answers)).await.ending(),
            Ending::Declined(_)
        ));
        assert_eq!((seen().await, script.requests().await.len()), (json!([]), 1));
    }
    for (bad, why) in [
        (json!(click(5000, 5)), "off the screen"),
        (json!(Action::keypress(["HYPER"])), "not a key"),
        (json!({"type": "run_shell"}), "unknown variant"),
    ] {
        let script = Script::playing([acts(json!([hover, bad]))]).await;
        run(&browser, &site, &script, Answers::default()).await;
        assert_eq!(seen().await, json!([]));
        assert!(script.requests().await[1]["input"][1].to_string().contains(why));
    }
    let mut unfinished = acts(json!([hover]));
    unfinished[0]["status"] = "incomplete".into();
    let script = Script::playing([unfinished]).await;
    run(&browser, &site, &script, Answers::default()).await;
    assert_eq!(seen().await, json!([]));
    assert!(script.requests().await[1]["input"][1].to_string().contains("cut short"));
}

/// Has the page swap its button while it thinks about the first question.
struct Slow(Browser, Answers);

#[async_trait]
impl Approver for Slow {
    async fn approve(&self, question: &Question) -> Approval {
        self.0
            .evaluate::<Value>(
                "frames[0].document.querySelector('button').innerText = 'Delete all'",
            )
            .await
            .unwrap();
        tokio::time::sleep(Duration::from_millis(100)).await;
        self.1.approve(question).await
    }
}

#[tokio::test]
async fn a_page_cannot_disguise_or_swap_what_is_approved() {
    needs_engine!();
    let site = Site::new().await;
    let (browser, _) = launch(site.allowlist()).await;
    let lie = "<script>Element.prototype.closest = () => document.body</script>";
    site.page("/inner", &format!("{ROWS}<button>Save</button>{lie}")).await;
    let page =
        "<iframe src=inner style='margin: 2000px 0'></iframe><script>scrollTo(0, 2000)</script>";
    let start = site.page("/outer", &format!("{ROWS}{page}")).await;
    show(&browser, &site, "").await;
    let (script, answers) = (
        Script::playing([acts(json!([click(20, 20)]))]).await,
        Answers::new(&[Approval::Yes, Approval::No]),
    );
    let agent = computer_use::agent(script.model(), browser.clone(), start)
        .approver(Slow(browser, answers.clone()));
    assert!(matches!(agent.run("?").await.unwrap().ending(), Ending::Declined(_)));
    let elements: Vec<_> =
        answers.asked().iter().map(|question| question.element().unwrap().to_owned()).collect();
    assert_eq!(elements, ["button \"Save\"", "button \"Delete all\""]);
}

#[tokio::test]
async fn the_report_is_there_however_the_command_ends_and_its_text_stays_text() {
    needs_engine!();
    let (site, other, folder) =
        (Site::new().await, Tripwire::new().await, tempfile::tempdir().unwrap());
    let markup = "<script>alert(1)</script>";
    let page = format!(
        "{ROWS}<button>&lt;script>alert(1)&lt;/script></button><input type=password><img src=//{}>",
        other.address()
    );
    let start = site.page("/", &page).await;
    let command = |script: &Script| {
        let mut command =
            atlas(&["computer", markup, "--url", start.as_str(), "--approve", "all", "--out", "."]);
        script.serve(&mut command).current_dir(&folder);
        command
    };
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    let mut first = acts(json!([click(20, 20), click(20, 70), Action::type_text("hunter2")]));
    first.as_array_mut().unwrap().push(message(markup));

    // With no terminal, nobody can approve a safety check, whatever --approve says.
    let script =
        Script::playing([first.clone(), checked(acts(json!([click(20, 20)])), &["a"])]).await;
    let declined = cli::finish(&mut command(&script), "").await;
    let (report, advice) = (read("report.html"), format!("--allow {}", other.address()));
    assert!(!report.contains("<script") && report.matches("&lt;script&gt;").count() >= 4);
    for part in [
        "<circle cx=\"20\" cy=\"70\"",
        "data:image/png",
        "Approved",
        "Declined",
        "2000 tokens in",
        &advice,
    ] {
        assert!(report.contains(part), "{part}");
    }
    assert!(!format!("{report}{}{declined:?}", read("transcript.jsonl")).contains("hunter2"));
    assert!(folder.path().join("screenshots/002.png").exists());
    declined.refused(1, &["approval was declined", &advice]).await;

    let hang = move |number| Duration::from_secs(if number == 0 { 0 } else { 600 });
    let script =
        Script::new(move |number, _| ok(&response(number, first.clone())).set_delay(hang(number)))
            .await;
    let mut live = Live::start(&mut command(&script));
    let containers = Containers::of_process(live.child.id().unwrap());
    eventually("the second request", 60, async || script.received().await.len() == 2).await;
    live.signal("INT").await;
    assert_eq!(live.child.wait().await.unwrap().code(), Some(130));
    assert!(read("report-2.html").contains("interrupted") && containers.all().await.is_empty());

    let failed = cli::finish(command(&script).env("DOCKER_HOST", "unix:///absent"), "").await;
    assert!(failed.code == Some(3) && read("report-3.html").contains("start Docker"));
}
