//! `Session`: what `tests/cases/sessions.jsonl` cannot show through `batch`.

use std::time::Duration;

use atlas_tests::{
    engine::{docker, sandbox},
    needs_engine,
};
use sandbox_core::{ErrorKind, InputFile, Request, RunResult, Session, Status};
use serde_json::{Value, json};

use crate::library::announced;

async fn step(session: &Session, code: &str) -> RunResult {
    session.run(Request::new(code)).await.unwrap()
}

async fn cancel(session: &Session, code: &str) {
    let (request, printed) = announced(code);
    tokio::select! {
        ended = session.run(request) => panic!("{ended:?}"),
        () = async { printed.notified().await; tokio::time::sleep(Duration::from_millis(200)).await } => {}
    }
}

#[tokio::test]
async fn a_cancelled_step_keeps_the_state_or_the_next_is_told() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let session = sandbox.session();
    step(&session, "x = 1").await;
    cancel(&session, "while True: pass").await;
    let next = step(&session, "x").await;
    assert_eq!((next.result_json(), next.stdout(), next.state_lost()), (Some("1"), "", false));

    cancel(&session, "import signal\nsignal.signal(2, signal.SIG_IGN)\nwhile True: pass").await;
    let next = step(&session, "x").await;
    assert!(next.status() == Status::Exception && next.state_lost(), "{next:?}");
    assert!(next.notes()[0].contains("cancelled"));
    assert!(!step(&session, "1").await.state_lost());
}

#[tokio::test]
async fn after_expiry_or_loss_the_next_step_is_told_and_has_the_standing_data() {
    needs_engine!();
    let (sandbox, containers) =
        sandbox(|builder| builder.session_idle(Duration::from_secs(4))).await;
    let session = sandbox.session().files([InputFile::new("a", "kept").unwrap()]).input(7);
    for cause in ["expired", "container was lost"] {
        step(&session, "x = 1").await;
        if cause != "expired" {
            docker(&["kill", &containers.running().await[0]]).await;
        }
        containers.gone_within(15).await;
        let next = step(&session, "['x' in globals(), INPUT, open('a').read()]").await;
        assert_eq!(next.result::<Value>().unwrap(), json!([false, 7, "kept"]));
        assert!(next.state_lost() && next.notes()[0].contains(cause), "{next:?}");
    }
    step(&session, "import os; os._exit(0)").await;
    assert_eq!(step(&session, "INPUT").await.result_json(), Some("7"));
}

#[tokio::test]
async fn sessions_are_capped_until_one_is_reset() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder.max_sessions(1)).await;
    let (first, second) = (sandbox.session(), sandbox.session());
    step(&first, "1").await;
    assert_eq!(second.run(Request::new("1")).await.unwrap_err().kind(), ErrorKind::Busy);
    first.reset().await;
    assert!(step(&second, "1").await.ok());
}

#[tokio::test]
async fn files_are_read_on_demand_and_links_are_not_followed() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let session = sandbox.session();
    let code = "import os\nopen('a', 'wb').write(b'\\0\\xff')\nos.symlink('/etc/passwd', 'b')\nos.symlink('/etc', 'c')";
    assert_eq!(step(&session, code).await.files()[0].contents(), None);
    assert_eq!(session.read_file("a").await.unwrap(), b"\0\xff");
    for name in ["b", "c/passwd", "../etc/passwd", "/etc/passwd", "missing"] {
        assert_eq!(
            session.read_file(name).await.unwrap_err().kind(),
            ErrorKind::InvalidInput,
            "{name}"
        );
    }
    let large = Request::new("1").files([InputFile::new("large", vec![0; 17 << 20]).unwrap()]);
    let refused = session.run(large).await.unwrap();
    assert!(
        refused.status() == Status::InputTooLarge && refused.error().unwrap().contains("--scratch")
    );
    assert_eq!(step(&session, "os.path.exists('large')").await.result_json(), Some("false"));
}

#[tokio::test]
async fn nothing_runs_between_steps() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let session = sandbox.session();
    let code = "import threading, time\nticks = []\n\
                def tick():\n    while True: ticks.append(time.sleep(0.01))\n\
                threading.Thread(target=tick, daemon=True).start()";
    step(&session, code).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let ticks: u32 = step(&session, "time.sleep(0.1)\nlen(ticks)").await.result().unwrap();
    assert!((1..100).contains(&ticks), "{ticks}");
}
