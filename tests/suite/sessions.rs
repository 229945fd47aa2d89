//! `Session`: what `tests/cases/sessions.jsonl` cannot show through `batch`.

use std::time::Duration;

use atlas_tests::{
    engine::{TestImage, docker, name_of, sandbox},
    needs_engine,
};
use sandbox_core::{ErrorKind, Image, InputFile, Limits, Request, RunResult, Session, Status};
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
        refused.status() == Status::InputTooLarge
            && refused.error().unwrap().contains("scratch_mb")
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

#[tokio::test]
async fn a_step_that_is_cancelled_while_its_request_is_on_the_way_never_runs() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let session = sandbox.session();
    step(&session, "ran = []").await;
    let (request, large) = (Request::new("ran.append(1)"), vec![b'x'; 12 << 20]);
    let file = InputFile::new("large", large.clone()).unwrap();
    for request in [request.clone().files([file]), request.stdin(large)] {
        // That is enough turns for the sending to begin, and far too few for it to end.
        let turns = async {
            for _ in 0..10 {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            ended = session.run(request) => panic!("{ended:?}"),
            () = turns => {}
        }
        let next = step(&session, "ran").await;
        assert_eq!((next.result_json(), next.notes()), (Some("[]"), &[][..]));
    }
    assert_eq!(session.read_file("large").await.unwrap().len(), 12 << 20);
}

#[tokio::test]
async fn a_steps_source_is_kept_only_while_its_code_is_alive() {
    needs_engine!();
    let (sandbox, _) =
        sandbox(|builder| builder.limits(Limits::default().with_memory_mb(64))).await;
    let session = sandbox.session();
    step(&session, "def early():\n    return 1 / 0 # kept").await;
    let padding = "a".repeat(250_000);
    for number in 0..400 {
        let code = ["s = '{}'", "def f(): return '{}'", "1 / 0 # {}", "( # {}"][number % 4];
        let run = step(&session, &code.replace("{}", &padding)).await;
        assert!(!run.state_lost() && run.exit_code().is_some(), "step {number}: {:?}", run.error());
    }
    assert!(step(&session, "early()").await.stderr().contains("return 1 / 0 # kept"));
    let kept = "import gc, linecache\nsum(name.startswith('<step') for name in linecache.cache)";
    step(&session, "import gc; gc.collect()").await;
    assert!(step(&session, kept).await.result::<u32>().unwrap() <= 4);
}

#[tokio::test]
async fn a_file_in_a_cache_folder_can_be_read_and_a_sparse_one_is_not_held() {
    needs_engine!();
    let (sandbox, _) =
        sandbox(|builder| builder.limits(Limits::default().with_scratch_mb(4096))).await;
    let session = sandbox.session();
    let code = "import os\nos.mkdir('.cache')\nopen('.cache/a', 'w').write('x')\nopen('b', 'w').truncate(1 << 30)";
    let run = session.run(Request::new(code).file_contents(true)).await.unwrap();
    assert!(run.files().is_empty() && run.note_codes().eq(["files_over_limit", "files_in_caches"]));
    assert_eq!(session.read_file(".cache/a").await.unwrap(), b"x");
    assert!(session.read_file("b").await.unwrap_err().to_string().contains("sparse"));
}

#[tokio::test]
async fn after_a_listener_panics_the_next_step_is_told() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let session = sandbox.session();
    step(&session, "x = 1").await;
    let cut = session.run(Request::new("print(x)").on_output(|_| panic!("as intended"))).await;
    assert_eq!(cut.unwrap().status(), Status::SandboxLost);
    assert!(step(&session, "1").await.state_lost());
}

#[tokio::test]
async fn a_thread_that_the_image_starts_in_the_supervisor_does_no_harm() {
    needs_engine!();
    let hook = "import threading, time; threading.Thread(target=time.sleep, args=[999], daemon=True).start()";
    let ours = name_of(Image::python()).await;
    let dockerfile = format!(
        "FROM {ours}\nRUN mkdir /hooks && echo '{hook}' > /hooks/sitecustomize.py\nENV PYTHONPATH=/hooks"
    );
    let image = TestImage::build(&dockerfile).await;
    let (sandbox, _) = sandbox(|builder| builder.image(Image::named(&image.0)).reuse(true)).await;
    let limit_thread = "import os, resource\nresource.prlimit(max(map(int, os.listdir('/proc/1/task'))), 7, (0, 0))";
    for padding in [0, 9999] {
        let request = Request::new(limit_thread).stdin(vec![0; padding]);
        for run in [sandbox.run(request.clone()).await, sandbox.session().run(request).await] {
            assert_eq!(run.unwrap().exception().unwrap().type_name(), "PermissionError");
        }
    }
    sandbox.shutdown().await;
}
