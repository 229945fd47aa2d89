//! A guest that has been taken over cannot panic the host, hang it, or make it hold much.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use async_trait::async_trait;
use sandbox_core::{
    Backend, Error, ErrorKind, Request, RunResult, Sandbox, Status,
    backend::{Control, Ending, Launch, Process},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use crate::wire::{self, FACTS, Wire};

/// A frame on the lane of the first request.
fn frame(kind: u8, payload: impl AsRef<[u8]>) -> Vec<u8> {
    wire::frame(kind, 3, payload)
}

fn entry(name: &str, size: u64) -> Vec<u8> {
    frame(b'f', serde_json::json!({"path": name, "bytes": size}).to_string())
}

/// Says `first`, and then `again` for ever. It counts what it gets to say.
#[derive(Debug, Clone, Default)]
struct Liar {
    is_mute_at_start: bool,
    first: Vec<u8>,
    again: Vec<u8>,
    pause: Duration,
    said: Arc<AtomicU64>,
    kills: Arc<AtomicU64>,
}

#[async_trait]
impl Backend for Liar {
    async fn launch(&self, _: &Launch) -> Result<Process, Error> {
        let (mut wire, process) = Wire::new(self.clone());
        let liar = self.clone();
        tokio::spawn(async move {
            if !liar.is_mute_at_start {
                wire.boot().await?;
                wire.next_request().await?;
            }
            let Wire { mut hear, mut say } = wire;
            say.write_all(&liar.first).await?;
            while !liar.again.is_empty() {
                say.write_all(&liar.again).await?;
                liar.said.fetch_add(liar.again.len() as u64, SeqCst);
                if !liar.pause.is_zero() {
                    sleep(liar.pause).await;
                }
            }
            hear.read_to_end(&mut Vec::new()).await
        });
        Ok(process)
    }

    fn cpus(&self) -> usize {
        1
    }
}

#[async_trait]
impl Control for Liar {
    async fn kill(&mut self) {
        self.kills.fetch_add(1, SeqCst);
    }

    async fn ending(&self) -> Ending {
        Ending::default()
    }
}

/// The clock is the test's own, so the bound is on deadlines and not on this machine's speed.
async fn run(liar: Liar) -> Result<RunResult, Error> {
    let sandbox = Sandbox::builder(liar.clone()).warm(0).build().unwrap();
    let outcome = timeout(Duration::from_secs(200), sandbox.run(Request::new("1"))).await.unwrap();
    sandbox.shutdown().await;
    assert!(liar.kills.load(SeqCst) > 0);
    // The limits allow 16 MiB of answer, and scratch's worth of figures and of files.
    assert!(liar.said.load(SeqCst) < 56 << 20);
    outcome
}

#[tokio::test(start_paused = true)]
async fn endless_oversized_and_out_of_order_frames_give_no_verdict() {
    let (full, none) = (vec![0; 1 << 16], Vec::new);
    for (first, again, why) in [
        (none(), frame(b'o', &full), "too much data"),
        (none(), frame(b'e', "x"), "too much data"),
        (none(), frame(b'm', &full), "too much data"),
        (
            none(),
            frame(b'l', format!("{{\"over_limit\": 0, \"not_files\": 0}}{:9999}", "")),
            "too much data",
        ),
        (none(), entry("a", 0), "too much data"),
        (none(), [entry("a", 1 << 16), frame(b'd', &full)].concat(), "too much data"),
        (entry("a", u64::MAX), frame(b'd', &full), "too much data"),
        (b"o\0\0\0\x03\xff\xff\xff\xff".into(), full.clone(), "a malformed frame"),
        (frame(b'?', ""), none(), "a malformed frame"),
        (frame(b'z', "[".repeat(60_000)), none(), "a malformed message"),
        (frame(b'd', "x"), none(), "out of order"),
        (frame(b'r', FACTS), none(), "out of order"),
        ([frame(b'm', ""), frame(b'o', "x")].concat(), none(), "out of order"),
        ([entry("a", 1), frame(b'z', "{}")].concat(), none(), "out of order"),
        (frame(wire::CLOSE, ""), none(), "cut short"),
        (frame(b'o', "x")[..3].into(), none(), "stopped answering"),
    ] {
        let run = run(Liar { first, again, ..Liar::default() }).await.unwrap();
        assert_eq!(run.status(), Status::SandboxLost);
        assert!(run.error().unwrap().contains(why), "{why}: {:?}", run.error());
    }
}

#[tokio::test(start_paused = true)]
async fn a_trickle_does_not_put_off_the_deadline() {
    let trickle =
        Liar { again: frame(b'o', "x"), pause: Duration::from_secs(1), ..Liar::default() };
    assert!(run(trickle).await.unwrap().duration() < Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_never_gets_ready_is_an_error() {
    for again in [Vec::new(), vec![b'x'; 4096]] {
        let error =
            run(Liar { is_mute_at_start: true, again, ..Liar::default() }).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_that_leaves_the_folder_is_dropped() {
    let end =
        frame(b'z', r#"{"started": true, "wait_status": 0, "duration_us": 18446744073709551615}"#);
    let first = [
        entry("../x", 1),
        frame(b'd', "a"),
        entry("/etc/x", 0),
        entry("fine", 1),
        frame(b'd', "b"),
        end,
    ];
    let run = run(Liar { first: first.concat(), ..Liar::default() }).await.unwrap();
    let files: Vec<_> = run.files().iter().map(|file| (file.path(), file.contents())).collect();
    assert_eq!(files, [("fine", Some(&b"b"[..]))]);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_cut_short_is_left_out_and_the_verdict_stands() {
    let end = frame(b'z', r#"{"started": true, "wait_status": 0}"#);
    let first = [entry("shrunk", 9), frame(b'd', "a"), frame(b'x', ""), entry("whole", 0), end];
    let run = run(Liar { first: first.concat(), ..Liar::default() }).await.unwrap();
    assert!(run.ok() && run.note_codes().any(|code| code == "not_files"));
    assert!(run.files().iter().map(|file| file.path()).eq(["whole"]));
}
