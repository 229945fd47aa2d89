//! A session runs only what is still wanted, and never starts midway in silence.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use sandbox_core::{Answer, InputFile, JsonRequest, Request, RunResult, Sessions, Status};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::fake::{Fake, START_TIME};

async fn ask(sessions: &Sessions, line: Value) -> RunResult {
    match sessions.answer(&JsonRequest::parse(&line.to_string())).await {
        Answer::Run(result) => *result,
        other => panic!("{other:?}"),
    }
}

/// Whether a step says that state was lost, and the codes of its notes on the session.
async fn told(sessions: &Sessions, name: &str, code: &str) -> (bool, String) {
    let result = ask(sessions, json!({"session": name, "code": code})).await;
    assert!(result.ok(), "{result:?}");
    (result.state_lost(), result.note_codes().filter(|&code| code != "ended_early").collect())
}

#[tokio::test(start_paused = true)]
async fn a_step_that_is_cancelled_before_it_starts_never_runs() {
    let (sandbox, fake) = Fake::sandbox(|builder| builder.concurrency(1).warm(0));
    let (session, other) = (sandbox.session(), sandbox.session());
    let cancelled =
        async |code, after| timeout(after, session.run(Request::new(code))).await.is_err();
    assert!(cancelled("while its container starts", START_TIME / 2).await);
    let (_, in_queue) = tokio::join!(
        biased;
        timeout(9 * START_TIME, other.run(Request::new("hang"))),
        cancelled("in the queue", 2 * START_TIME),
    );
    let (_, behind_a_step) = tokio::join!(
        biased;
        cancelled("hang", 9 * START_TIME),
        cancelled("behind a step", 2 * START_TIME),
    );
    assert!(in_queue && behind_a_step);
    assert!(!session.run(Request::new("last")).await.unwrap().state_lost());
    assert_eq!(fake.log().ran, ["hang", "hang", "last"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_house_is_busy_and_the_session_does_not_then_start_midway_in_silence() {
    let (sandbox, fake) = Fake::sandbox(|builder| builder.max_sessions(1));
    let sessions = sandbox.sessions();
    told(&sessions, "held", "").await;
    for name in ["goes on", "tries again", "is closed"] {
        for code in ["first", "second"] {
            let refused = ask(&sessions, json!({"session": name, "code": code})).await;
            assert_eq!(refused.status(), Status::Busy);
            assert!(refused.error().unwrap().starts_with("busy: "));
        }
    }
    let close = async |name| ask(&sessions, json!({"session": name, "close": true})).await;
    close("is closed").await;
    close("held").await;
    assert_eq!(told(&sessions, "goes on", "second").await, (true, "earlier_step_refused".into()));
    assert_eq!(told(&sessions, "goes on", "third").await, (false, "".into()));
    close("goes on").await;
    for (name, code) in [("tries again", "first"), ("is closed", "other")] {
        assert_eq!(told(&sessions, name, code).await, (false, "".into()));
        close(name).await;
    }

    fake.kill_all();
    fake.log().is_away = true;
    let lost = ask(&sessions, json!({"session": "a", "code": "first"})).await;
    assert_eq!(lost.status(), Status::SandboxLost);
    fake.log().is_away = false;
    assert_eq!(told(&sessions, "a", "second").await, (true, "earlier_step_refused".into()));
}

#[tokio::test(start_paused = true)]
async fn the_step_after_a_first_one_that_was_invalid_gets_a_note() {
    let (sandbox, _) = Fake::sandbox(|builder| builder);
    let sessions = sandbox.sessions();
    for (name, field) in [("malformed", "kode"), ("out of range", "mem_mb")] {
        let refused = ask(&sessions, json!({"session": name, "code": "first", field: 0})).await;
        assert_eq!(refused.status(), Status::InvalidRequest);
        assert_eq!(told(&sessions, name, "second").await, (false, "earlier_step_refused".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_session_is_told_however_many_names_came_between() {
    let idle = Duration::from_secs(60);
    let (sandbox, fake) =
        Fake::sandbox(|builder| builder.max_sessions(2).session_idle(idle).warm(0));
    let sessions = sandbox.sessions();
    for name in ["soon", "late"] {
        ask(&sessions, json!({"session": name, "code": "", "mem_mb": 64})).await;
    }
    sleep(2 * idle).await;
    assert!(fake.sizes().await.is_empty() && !sessions.is_open("soon"));
    let flood = async |names: std::ops::Range<u32>| {
        for name in names {
            ask(&sessions, json!({"session": name})).await;
        }
    };
    flood(0..1000).await;
    assert_eq!(told(&sessions, "soon", "").await, (true, "expired".into()));
    assert_eq!(fake.sizes().await, [64]);
    flood(1000..20_000).await;
    assert_eq!(told(&sessions, "late", "").await, (false, "may_be_forgotten".into()));
    ask(&sessions, json!({"session": "late", "close": true})).await;
    assert_eq!(told(&sessions, "new", "").await, (false, "".into()));
}

#[tokio::test(start_paused = true)]
async fn standing_files_are_there_without_a_container_and_an_expiry_is_named() {
    let idle = Duration::from_secs(60);
    let (sandbox, _) = Fake::sandbox(|builder| builder.session_idle(idle));
    let session = sandbox.session();
    session.describe().await.unwrap();
    session.reset().await;
    let session = session.files([InputFile::new("a", "kept").unwrap()]);
    assert_eq!(session.describe().await.unwrap().files().len(), 1);
    assert_eq!(session.read_file("a").await.unwrap(), b"kept");
    session.run(Request::new("")).await.unwrap();
    sleep(2 * idle).await;
    assert_eq!(session.read_file("a").await.unwrap(), b"kept");
    assert!(session.read_file("b").await.unwrap_err().to_string().contains("expired"));
}

#[tokio::test(start_paused = true)]
async fn a_session_in_use_does_not_expire_and_a_dropped_one_gives_up_its_container() {
    let idle = Duration::from_secs(60);
    let (sandbox, fake) = Fake::sandbox(|builder| builder.session_idle(idle).warm(0));
    let session = sandbox.session();
    for _ in 0..10 {
        assert!(!session.run(Request::new("")).await.unwrap().state_lost());
        sleep(idle / 2).await;
    }
    assert_eq!(fake.log().launches, 1);
    drop(session);
    assert!(fake.sizes().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_same_code_with_other_data_is_not_taken_for_another_attempt() {
    let (sandbox, _) = Fake::sandbox(|builder| builder.max_sessions(1));
    let sessions = sandbox.sessions();
    for (field, first, second) in [
        ("input", json!(1), json!(2)),
        ("stdin", json!("1"), json!("2")),
        ("files", json!({"a": "1"}), json!({"a": "2"})),
    ] {
        told(&sessions, "held", "").await;
        ask(&sessions, json!({"session": "a", "code": "add()", field: first})).await;
        ask(&sessions, json!({"session": "held", "close": true})).await;
        let line = json!({"session": "a", "code": "add()", field: second, "close": true});
        assert!(ask(&sessions, line).await.state_lost(), "{field}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_follows_a_close_at_once_is_in_the_new_session() {
    let (sandbox, fake) = Fake::sandbox(|builder| builder.warm(0));
    let sessions = sandbox.sessions();
    let close = ask(&sessions, json!({"session": "a", "close": true}));
    tokio::join!(biased; close, told(&sessions, "a", "x = 1"));
    assert!(sessions.is_open("a") && fake.log().launches == 2);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_stops_polling_holds_up_nobody() {
    let (sandbox, fake) = Fake::sandbox(|builder| builder);
    let session = sandbox.session();
    let mut steps =
        stream::iter(["a", "b"]).map(|code| session.run(Request::new(code))).buffered(2);
    steps.next().await.unwrap().unwrap();
    timeout(100 * START_TIME, session.describe()).await.unwrap().unwrap();
    timeout(100 * START_TIME, sandbox.shutdown()).await.unwrap();
    assert_eq!(fake.log().ran, ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_nobody_waited_for_does_not_swallow_a_note() {
    let (sandbox, _) = Fake::sandbox(|builder| builder);
    let session = sandbox.session();
    session.run(Request::new("first").memory_mb(0)).await.unwrap();
    assert!(timeout(9 * START_TIME, session.run(Request::new("hang"))).await.is_err());
    let next = session.run(Request::new("third")).await.unwrap();
    assert!(next.note_codes().any(|code| code == "earlier_step_refused"));
}
