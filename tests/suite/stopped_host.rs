//! A host that is stopped or slow neither lifts the time limit nor loses a verdict.

use std::time::Duration;

use atlas_tests::{
    cli::{Live, atlas},
    engine::{docker, sandbox},
    needs_engine,
};
use futures_util::future::join_all;
use sandbox_core::Request;
use tokio::{io::AsyncReadExt, time::sleep};

/// Longer than the host waits for the verdict on code whose limit is 3 s.
const STOPPED_FOR: Duration = Duration::from_secs(15);

/// Stops `run` once the code has started. Gives whether any of the code's processes is running
/// long after its limit, and then the command's status and its output.
async fn stopped_during(code: &str) -> (bool, Option<i32>, String, String) {
    let code = format!("import os, threading, time\nprint('started')\ntime.sleep(0.5)\n{code}");
    let flags = ["run", "-c", &code, "--timeout", "3", "--max-output", "10000000"];
    let mut live = Live::start(&mut atlas(&flags));
    assert_eq!(live.line().await, "started");
    live.signal("STOP").await;
    sleep(STOPPED_FOR).await;
    let table = docker(&["top", &live.containers.running().await[0], "-o", "pid,stat"]).await;
    live.signal("CONT").await;
    let mut stdout = String::new();
    live.lines.into_inner().read_to_string(&mut stdout).await.unwrap();
    let ended = live.child.wait_with_output().await.unwrap();
    let stderr = String::from_utf8(ended.stderr).unwrap();
    (table.contains(" R"), ended.status.code(), stdout, stderr)
}

#[tokio::test]
async fn after_ctrl_z_the_limit_has_held_and_the_verdict_and_the_output_are_whole() {
    needs_engine!();
    let flood = "print('x' * 8_000_000)";
    let cases = [
        (
            format!("threading.Thread(target=lambda: {flood}).start()\nwhile True: pass"),
            1,
            "timeout",
        ),
        (flood.to_owned(), 0, ""),
        // It says that it is done, and goes on.
        (format!("{flood}\nos.write(1001, b'D\\0')\nwhile True: pass"), 0, "before its last"),
    ];
    let outcomes = join_all(cases.iter().map(|(code, ..)| stopped_during(code))).await;
    for ((code, status, said), (is_running, ended, stdout, stderr)) in cases.iter().zip(outcomes) {
        assert_eq!((is_running, ended), (false, Some(*status)), "{code}: {stderr}");
        assert!(stderr.contains(said) && stdout.len() == 8_000_001, "{code}: {stderr}");
    }
}

#[tokio::test]
async fn a_listener_that_blocks_the_runtime_loses_no_verdict() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let code = "import time\nprint('once', end='')\ntime.sleep(0.5)\nopen('a', 'wb').write(bytes(9 << 20))";
    let request = Request::new(code).timeout(Duration::from_secs(3));
    let run = sandbox.run(request.on_output(|_| std::thread::sleep(STOPPED_FOR))).await.unwrap();
    assert!(run.ok() && run.files()[0].size() == 9 << 20, "{run:?}");
}

#[tokio::test]
async fn a_host_that_stalls_in_mid_request_buys_no_time_and_loses_no_step() {
    needs_engine!();
    let (sandbox, _) = sandbox(|builder| builder).await;
    let session = sandbox.session();
    let ticker = "import sys, threading, time\nticks = []\n\
                  def tick():\n    while True: ticks.append(time.sleep(0.01))\n\
                  threading.Thread(target=tick, daemon=True).start()";
    assert!(session.run(Request::new(ticker)).await.unwrap().ok());
    let request = Request::new("[len(sys.stdin.read()), len(ticks)]").stdin(vec![b'x'; 16 << 20]);
    let (run, ()) = tokio::join!(session.run(request), async {
        // By now the start of the request is on its way, and the rest needs this thread.
        for _ in 0..20 {
            tokio::task::yield_now().await;
        }
        std::thread::sleep(STOPPED_FOR);
    });
    let [read, ticks]: [usize; 2] = run.unwrap().result().unwrap();
    assert!(read == 16 << 20 && ticks < 700, "{read} {ticks}");
}
