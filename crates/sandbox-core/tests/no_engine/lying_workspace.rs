//! A workspace that has been taken over cannot panic the host, hang it, or make it hold much.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use async_trait::async_trait;
use sandbox_core::{
    Backend, Error, ErrorKind, OutDir, Request,
    backend::{Control, Ending, Launch, Process},
    workspace::{Baseline, Command, Repo, Workspace},
};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    sync::{Mutex, Semaphore},
    time::{sleep, timeout},
};

use crate::wire::{CLOSE, OPEN, Wire, frame};

const CREDIT: u8 = 1;
const WINDOW: usize = 256 << 10;

/// The answer to one order: `first`, and then `again` for ever.
#[derive(Default)]
struct Lie {
    first: Vec<u8>,
    again: Vec<u8>,
    pause: Duration,
    /// It keeps to its credit on this lane, so that only the host's own bounds can stop it.
    polite_on: Option<u32>,
}

impl From<Vec<u8>> for Lie {
    fn from(first: Vec<u8>) -> Self {
        Self { first, ..Self::default() }
    }
}

fn endless(first: Vec<u8>, lane: u32, letter: u8, payload: impl AsRef<[u8]>) -> Lie {
    Lie { first, again: frame(letter, lane, payload), polite_on: Some(lane), ..Lie::default() }
}

/// Answers every ping, and each order as it is told to. It counts what it gets to say.
#[derive(Debug, Clone)]
struct Liar {
    answer: fn(u32, &Value) -> Lie,
    said: Arc<AtomicU64>,
    kills: Arc<AtomicU64>,
}

impl Liar {
    async fn serve(self, mut wire: Wire) -> io::Result<()> {
        wire.boot().await?;
        let say = Arc::new(Mutex::new(std::mem::replace(&mut wire.say, tokio::io::duplex(1).0)));
        let mut credits = HashMap::new();
        loop {
            let (kind, lane, payload) = wire.next().await?;
            let credit = credits.entry(lane).or_insert_with(|| Arc::new(Semaphore::new(WINDOW)));
            let lie = match kind {
                OPEN if payload == br#"{"type":"ping"}"# => frame(CLOSE, lane, "").into(),
                b'q' => (self.answer)(lane, &serde_json::from_slice(&payload)?),
                CREDIT => {
                    credit.add_permits(u32::from_be_bytes(payload.try_into().unwrap()) as usize);
                    continue;
                }
                _ => continue,
            };
            let (say, said) = (say.clone(), self.said.clone());
            let credit = lie.polite_on.map(|lane| credits[&lane].clone());
            tokio::spawn(async move {
                say.lock().await.write_all(&lie.first).await?;
                if let Some(credit) = &credit {
                    credit.forget_permits(lie.first.len());
                }
                while !lie.again.is_empty() {
                    if let Some(credit) = &credit {
                        credit.acquire_many(lie.again.len() as u32).await.unwrap().forget();
                    }
                    say.lock().await.write_all(&lie.again).await?;
                    said.fetch_add(lie.again.len() as u64, SeqCst);
                    if !lie.pause.is_zero() {
                        sleep(lie.pause).await;
                    }
                }
                io::Result::Ok(())
            });
        }
    }
}

#[async_trait]
impl Backend for Liar {
    async fn launch(&self, _: &Launch) -> Result<Process, Error> {
        let (wire, process) = Wire::new(self.clone());
        tokio::spawn(self.clone().serve(wire));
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
async fn against<T>(answer: fn(u32, &Value) -> Lie, call: impl AsyncFnOnce(&Workspace) -> T) -> T {
    let liar = Liar { answer, said: Arc::default(), kills: Arc::default() };
    let workspace = Workspace::builder().start(&liar).await.unwrap();
    let outcome = timeout(Duration::from_secs(200), call(&workspace)).await.expect("it hangs");
    workspace.close().await;
    assert!(liar.kills.load(SeqCst) > 0 && liar.said.load(SeqCst) < 20 << 20);
    outcome
}

fn reply(lane: u32, fields: Value) -> Vec<u8> {
    frame(b'r', lane, fields.to_string())
}

fn started(lane: u32) -> Vec<u8> {
    reply(lane, json!({"pid": u32::MAX, "positions": [u64::MAX, u64::MAX]}))
}

fn exited(lane: u32) -> Vec<u8> {
    let exit = json!({"wait_status": 65535, "timed_out": true, "duration_us": u64::MAX,
        "out_of_memory": false, "out_of_processes": false, "full_folders": ["\u{1b}[2J"]});
    [started(lane), reply(lane, exit)].concat()
}

fn entry(name: &str, mode: u32, target: Option<&str>) -> String {
    json!({"name": name, "mode": mode, "size": 1, "inode": 1, "modified_ns": i64::MIN, "changed_ns": 0, "target": target}).to_string()
}

fn last(letter: u8, lane: u32, payload: &str) -> Lie {
    [frame(letter, lane, payload), frame(CLOSE, lane, "")].concat().into()
}

type Case = (fn(u32, &Value) -> Lie, &'static str);

const OF_ANY_ORDER: [Case; 6] = [
    (|_, _| Lie::default(), "stopped answering"),
    (|lane, _| frame(CLOSE, lane, "").into(), "cut short"),
    (|lane, _| last(b'z', lane, "{}"), "out of order"),
    (|lane, _| last(b'x', lane, &"[".repeat(60_000)), "a malformed message"),
    (|lane, _| last(b'x', lane, r#"{"errno": -1, "message": "mine"}"#), "error -1"),
    (|_, _| Lie { again: frame(OPEN, 2, ""), ..Lie::default() }, "a lane out of order"),
];

async fn each_fails(cases: &[Case], call: impl AsyncFn(&Workspace) -> Result<(), Error>) {
    for &(answer, why) in OF_ANY_ORDER.iter().chain(cases) {
        let error = against(answer, &call).await.unwrap_err().to_string();
        assert!(error.contains(why), "{why}: {error}");
    }
}

fn command() -> Command {
    Command::shell("any").timeout(Duration::from_secs(1))
}

#[tokio::test(start_paused = true)]
async fn a_command_ends_in_bounded_time_whatever_is_said_of_it() {
    const SLOWLY: Duration = Duration::from_secs(1);
    // Its stdout was opened two lanes before.
    let cases: [Case; 5] = [
        (|lane, _| started(lane).into(), "stopped answering"),
        (|lane, _| exited(lane).into(), "stopped answering"),
        (|lane, _| [started(lane), started(lane)].concat().into(), "a malformed message"),
        (
            |lane, _| Lie { pause: SLOWLY, ..endless(exited(lane), lane - 4, b'b', [0; 60_000]) },
            "stopped answering",
        ),
        (
            |lane, _| Lie { again: frame(b'b', lane - 4, [0; 60_000]), ..Lie::default() },
            "too much data",
        ),
    ];
    each_fails(&cases, async |workspace| workspace.exec(command()).await.map(drop)).await;

    let absurd = |lane, _: &_| {
        [
            frame(b'b', lane - 4, "x"),
            frame(CLOSE, lane - 4, ""),
            frame(CLOSE, lane - 2, ""),
            exited(lane),
        ]
        .concat()
        .into()
    };
    let output = against(absurd, async |workspace| workspace.exec(command()).await).await.unwrap();
    assert!(!output.exit().ok() && output.exit().notes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_file_or_a_list_cannot_go_on_for_ever() {
    fn opened(lane: u32, size: u64) -> Vec<u8> {
        reply(lane, json!({"size": size}))
    }
    let of_files: [Case; 5] = [
        (|lane, _| endless(opened(lane, 9), lane, b'b', [0; 60_000]), "too much data"),
        (|lane, _| endless(opened(lane, 0), lane, b'b', [0; 60_000]), "too much data"),
        (|lane, _| endless(opened(lane, 9), lane, b'b', ""), "out of order"),
        (|lane, _| endless(opened(lane, u64::MAX), lane, b'b', [0; 60_000]), "read it as a stream"),
        (
            |lane, _| Lie {
                pause: Duration::from_secs(1),
                ..endless(opened(lane, 1 << 20), lane, b'b', "x")
            },
            "stopped answering",
        ),
    ];
    each_fails(&of_files, async |workspace| workspace.fs().read("a").await.map(drop)).await;
    let of_lists: [Case; 2] = [
        (
            |lane, _| endless(Vec::new(), lane, b'n', entry(&"a".repeat(999), 0, None)),
            "too many entries",
        ),
        (
            |lane, _| Lie {
                pause: Duration::from_secs(1),
                ..endless(Vec::new(), lane, b'n', entry("a", 0, None))
            },
            "stopped answering",
        ),
    ];
    each_fails(&of_lists, async |workspace| workspace.fs().list(".").await.map(drop)).await;
    each_fails(&[], async |workspace| {
        workspace.fs().write_from("a", tokio::io::repeat(0)).await.map(drop)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_context_that_never_gets_ready_is_an_error() {
    let step = async |workspace: &Workspace| workspace.python(".").run(Request::new("1")).await;
    let error = against(|lane, _| started(lane).into(), step).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
}

#[tokio::test(start_paused = true)]
async fn lanes_that_nobody_asked_for_are_not_kept() {
    // If the host had kept a lane, it would object to so much data on it.
    let answer = |lane, _: &_| {
        let flood = |own: u32| {
            [frame(OPEN, 2 * own, ""), frame(b'b', 2 * own, [0; 60_000]).repeat(5)].concat()
        };
        (1..50).flat_map(flood).chain(reply(lane, json!({}))).collect::<Vec<_>>().into()
    };
    against(answer, async |workspace| workspace.kill_all().await).await.unwrap();
}

fn listing(lane: u32, entries: impl IntoIterator<Item = String>) -> Lie {
    let items = entries.into_iter().flat_map(|entry| frame(b'n', lane, entry));
    items.chain(reply(lane, json!({}))).collect::<Vec<_>>().into()
}

#[tokio::test]
async fn no_name_leaves_the_folder_or_enters_a_patch() {
    let answer = |lane, order: &Value| {
        if order["type"] == "read" {
            return [
                reply(lane, json!({"size": 1})),
                frame(b'b', lane, "x"),
                reply(lane, json!({})),
            ]
            .concat()
            .into();
        }
        let names =
            ["../up", "/abs", "a/../../up", "sub/x", ".git/hooks/x", "..", ".", "", "a\nb", "fine"];
        let files = names.map(|name| entry(name, 0o104_777, None));
        let folders = ["..", "", ".", ".Git"].map(|name| entry(name, 0o40_755, None));
        listing(
            lane,
            files.into_iter().chain(folders).chain([entry("link", 0o120_777, Some("/etc"))]),
        )
    };
    let folder = tempfile::tempdir().unwrap();
    let out = OutDir::create(folder.path().join("out")).unwrap();
    let repo = Repo::open(out.path(), &Default::default()).unwrap();
    let (patched, saved) = against(answer, async |workspace| {
        let baseline = Baseline::send(workspace, Some(repo), &[]).await.unwrap();
        (
            baseline.write_patch(&folder.path().join("patch")).await.unwrap(),
            baseline.save(&out).await.unwrap(),
        )
    })
    .await;
    assert_eq!(patched.paths(), ["fine"].map(std::path::PathBuf::from));
    assert_eq!(saved.paths(), [out.path().join("fine")]);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[tokio::test]
async fn a_file_that_was_sent_is_no_larger_for_the_workspace_saying_so() {
    let answer = |lane, order: &Value| {
        let huge = json!({"name": ".gitignore", "mode": 0o100_644, "size": 1_u64 << 40, "inode": 1, "modified_ns": 0, "changed_ns": 0});
        match order["type"].as_str() {
            Some("list") => listing(lane, [huge.to_string()]),
            Some("read") => endless(reply(lane, huge), lane, b'b', [0; 60_000]),
            _ => reply(lane, huge).into(),
        }
    };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(".gitignore"), "").unwrap();
    let repo = Repo::open(folder.path(), &Default::default()).unwrap();
    let patch = async |workspace: &Workspace| {
        Baseline::send(workspace, Some(repo), &[])
            .await?
            .write_patch(&folder.path().join("p"))
            .await
    };
    assert_eq!(against(answer, patch).await.unwrap_err().kind(), ErrorKind::InputTooLarge);
}

#[tokio::test]
async fn a_name_that_is_listed_many_times_counts_once() {
    let answer = |lane, order: &Value| match order["path"].as_str() {
        Some("./") => listing(lane, vec![entry("sub", 0o40_755, None); 900]),
        _ => listing(lane, [entry("pipe", 0o10_644, None)]),
    };
    let folder = tempfile::tempdir().unwrap();
    let out = OutDir::create(folder.path()).unwrap();
    let save =
        async |workspace: &Workspace| Baseline::send(workspace, None, &[]).await?.save(&out).await;
    assert!(against(answer, save).await.unwrap().notes()[0].ends_with(r#": "sub/pipe"."#));
}

#[tokio::test]
async fn a_tree_without_end_is_given_up() {
    let answer =
        |lane, _: &_| listing(lane, (0..900).map(|name| entry(&name.to_string(), 0o40_755, None)));
    let folder = tempfile::tempdir().unwrap();
    let out = OutDir::create(folder.path()).unwrap();
    let save =
        async |workspace: &Workspace| Baseline::send(workspace, None, &[]).await?.save(&out).await;
    assert_eq!(against(answer, save).await.unwrap_err().kind(), ErrorKind::InputTooLarge);
}
