//! A workspace's files, from Rust. Random calls do what they do on the host's own file system.

use std::{
    collections::BTreeMap,
    env, fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use atlas_tests::{eventually, needs_engine};
use fastrand::Rng;
use sandbox_core::{
    ErrorKind,
    workspace::{Command, EntryKind, Workspace},
};
use tokio::io::AsyncReadExt;

use crate::workspace::{said, start};

const SEEDS: u64 = 150;
const CALLS: usize = 40;
/// Inside, each is a file system of its own. On the host they are two folders of one.
const TOPS: [&str; 2] = ["/workspace/top", "/tmp/top"];
const NAMES: [&str; 4] = ["a", "b", "é \n", "-"];
/// None climbs, so no link leads out of the host's folder.
const TARGETS: [&str; 6] = ["a", "b", "a/b", "b/", ".", "none/a"];

#[derive(Debug)]
enum Call {
    Write(Vec<u8>),
    Read,
    MakeDir,
    Link(&'static str),
    Rename(String),
    Remove,
    RemoveAll,
}

type Tree = BTreeMap<String, (EntryKind, Vec<u8>)>;

fn any_path(dice: &mut Rng) -> String {
    let mut path = TOPS[dice.usize(..2)].to_owned();
    for _ in 0..dice.usize(1..=3).min(dice.usize(1..=3)) {
        path = format!("{path}/{}", NAMES[dice.usize(..4).min(dice.usize(..4))]);
    }
    path + if dice.u8(..10) == 0 { "/" } else { "" }
}

fn any_call(dice: &mut Rng) -> Call {
    match dice.u8(..12) {
        0..3 => Call::Write(vec![dice.u8(..); [0, 1, 9, 70_000][dice.usize(..4)]]),
        3 | 4 => Call::Read,
        5 => Call::MakeDir,
        6 => Call::Link(TARGETS[dice.usize(..TARGETS.len())]),
        7..10 => Call::Rename(any_path(dice)),
        10 => Call::Remove,
        _ => Call::RemoveAll,
    }
}

/// Gives `None` for a failure, and otherwise what was read.
async fn inside(workspace: &Workspace, path: &str, call: &Call) -> Option<Vec<u8>> {
    let fs = workspace.fs();
    let done = match call {
        Call::Read => return fs.read(path).await.ok(),
        Call::Link(target) => {
            let linked = workspace.exec(Command::new(["ln", "-sT", target, path])).await.unwrap();
            return linked.exit().ok().then(Vec::new);
        }
        Call::Write(contents) => fs.write(path, contents).await.map(drop),
        Call::MakeDir => fs.make_dir(path).await,
        Call::Rename(to) => fs.rename(path, to).await,
        Call::Remove => fs.remove(path).await,
        Call::RemoveAll => fs.remove_all(path).await,
    };
    done.inspect_err(|error| assert!(error.errno().is_some(), "{error}")).ok().map(|()| Vec::new())
}

fn on_host(root: &Path, path: &str, call: &Call) -> io::Result<Vec<u8>> {
    let place = |path: &str| PathBuf::from(format!("{}{path}", root.display()));
    let (exact, bare) = (place(path), place(path.trim_end_matches('/')));
    let make_parents = |path: &Path| fs::create_dir_all(path.parent().unwrap());
    let is_folder = || Ok::<_, io::Error>(fs::symlink_metadata(&bare)?.is_dir());
    match call {
        Call::Read => return fs::read(exact),
        Call::Write(_) if path.ends_with('/') => Err(io::ErrorKind::IsADirectory.into()),
        Call::Write(contents) => make_parents(&bare).and_then(|()| fs::write(bare, contents)),
        Call::MakeDir => fs::create_dir_all(bare),
        Call::Link(target) => symlink(target, exact),
        Call::Rename(to) if !is_folder()? && (path.ends_with('/') || to.ends_with('/')) => {
            Err(io::ErrorKind::NotADirectory.into())
        }
        Call::Rename(to) => {
            let to = place(to.trim_end_matches('/'));
            make_parents(&to).and_then(|()| fs::rename(bare, to))
        }
        Call::Remove if is_folder()? => fs::remove_dir(bare),
        Call::RemoveAll if is_folder()? => fs::remove_dir_all(bare),
        Call::Remove | Call::RemoveAll => fs::remove_file(bare),
    }
    .map(|()| Vec::new())
}

async fn tree_inside(workspace: &Workspace) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), Vec::from(TOPS.map(String::from)));
    while let Some(folder) = pending.pop() {
        for entry in workspace.fs().list(&folder).await.unwrap() {
            let path = format!("{folder}/{}", entry.name());
            let contents = match entry.kind() {
                EntryKind::File => workspace.fs().read(&path).await.unwrap(),
                _ => entry.link_target().unwrap_or_default().into(),
            };
            pending.extend((entry.kind() == EntryKind::Folder).then(|| path.clone()));
            tree.insert(path, (entry.kind(), contents));
        }
    }
    tree
}

fn tree_on_host(root: &Path) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), Vec::from(TOPS.map(String::from)));
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(root.join(&folder[1..])).unwrap().map(Result::unwrap) {
            let path = format!("{folder}/{}", entry.file_name().display());
            let found = match fs::read_link(entry.path()) {
                Ok(target) => (EntryKind::Link, target.into_os_string().into_encoded_bytes()),
                Err(_) if entry.path().is_dir() => (EntryKind::Folder, Vec::new()),
                Err(_) => (EntryKind::File, fs::read(entry.path()).unwrap()),
            };
            pending.extend((found.0 == EntryKind::Folder).then(|| path.clone()));
            tree.insert(path, found);
        }
    }
    tree
}

async fn compare(workspace: &Workspace, seed: u64) {
    let (mut dice, root) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
    for top in TOPS {
        workspace.fs().make_dir(top).await.unwrap();
        fs::create_dir_all(root.path().join(&top[1..])).unwrap();
    }
    let mut story = format!("seed {seed}");
    for _ in 0..CALLS {
        let (path, call) = (any_path(&mut dice), any_call(&mut dice));
        let (ours, theirs) =
            (inside(workspace, &path, &call).await, on_host(root.path(), &path, &call));
        story += &format!("\n{path:?} {:.60} {}", format!("{call:?}"), ours.is_some());
        assert!(ours.as_ref() == theirs.as_ref().ok(), "{story}\n{:?}", theirs.err());
    }
    let (ours, theirs) = (tree_inside(workspace).await, tree_on_host(root.path()));
    assert!(ours == theirs, "{story}\n{:?}\n{:?}", ours.keys(), theirs.keys());
    for top in TOPS {
        workspace.fs().remove_all(top).await.unwrap();
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "the host is the reference, and must be Linux too")]
async fn random_calls_do_what_they_do_on_the_host() {
    needs_engine!();
    let seconds = env::var("ATLAS_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (workspace, end) = (start().await, Instant::now() + Duration::from_secs(seconds));
    let mut seed = 0;
    while seed < SEEDS || Instant::now() < end {
        compare(&workspace, seed).await;
        seed += 1;
    }
    println!("{} calls", seed as usize * CALLS);
}

#[tokio::test]
async fn files_are_exact_and_failures_have_their_errno() {
    needs_engine!();
    let workspace = start().await;
    let fs = workspace.fs();
    let (name, bytes): (_, Vec<u8>) = ("a/é \n\"$(x)", (0..=255).cycle().take(1_000_001).collect());
    assert_eq!(fs.write(name, &bytes).await.unwrap().size(), 1_000_001);
    fs.rename("a", "/tmp/b/c").await.unwrap();
    assert!(fs.read("/tmp/b/c/é \n\"$(x)").await.unwrap() == bytes);
    fs.make_dir("d/e").await.unwrap();
    said(&workspace, "echo old > run; chmod 750 run; ln -s run link; ln -s d to-d; ln -s loop loop; mkfifo pipe; touch -d @5 d; : > locked; chmod 0 locked").await;
    fs.write("link", "#!/bin/sh\necho new").await.unwrap();
    assert_eq!(said(&workspace, "./run").await, "new\n");
    let listed = fs.list(".").await.unwrap();
    let seen: Vec<_> =
        listed.iter().map(|it| (it.name(), it.kind(), it.mode(), it.link_target())).collect();
    assert_eq!(
        seen,
        [
            ("d", EntryKind::Folder, 0o755, None),
            ("link", EntryKind::Link, 0o777, Some("run")),
            ("locked", EntryKind::File, 0, None),
            ("loop", EntryKind::Link, 0o777, Some("loop")),
            ("pipe", EntryKind::Other, 0o644, None),
            ("run", EntryKind::File, 0o750, None),
            ("to-d", EntryKind::Link, 0o777, Some("d")),
        ]
    );
    assert_eq!(listed[0].modified(), std::time::UNIX_EPOCH + Duration::from_secs(5));
    assert!(fs.read("/proc/meminfo").await.unwrap().starts_with(b"MemTotal"));

    let unreadable = [("none", 2), ("d", 21), ("run/x", 20), ("locked", 13), ("loop", 40)];
    let special = [("pipe", 6), ("/dev/zero", 6), ("/dev/ptmx", 6), ("/proc/self/fd/2", 6)];
    for (path, errno) in unreadable.into_iter().chain(special) {
        assert_eq!(fs.read(path).await.unwrap_err().errno(), Some(errno), "{path}");
    }
    for (path, errno) in
        unreadable.into_iter().skip(1).chain(special).chain([("/usr/x", 30), ("x/", 21)])
    {
        assert_eq!(fs.write(path, &bytes).await.unwrap_err().errno(), Some(errno), "{path}");
    }
    assert_eq!(fs.remove("d").await.unwrap_err().errno(), Some(39));
    assert_eq!(fs.make_dir("run").await.unwrap_err().errno(), Some(17));
    assert_eq!(fs.rename("none", "x/y").await.unwrap_err().errno(), Some(2));
    assert_eq!(fs.stat("a\0").await.unwrap_err().kind(), ErrorKind::InvalidInput);
    for top in [".", "/workspace/", "d/.."] {
        assert_eq!(fs.remove_all(top).await.unwrap_err().errno(), Some(16));
    }
    fs.remove_all("to-d/").await.unwrap();
    assert_eq!(fs.stat("d/e").await.unwrap().kind(), EntryKind::Folder);
    fs.remove_all("d").await.unwrap();
    assert_eq!(said(&workspace, "ls -A").await, "link\nlocked\nloop\npipe\nrun\n");

    let chain = "import os; [os.symlink(f'c{n + 1}', f'/tmp/c{n}') for n in range(1500)]";
    said(&workspace, &format!("python3 -c \"{chain}\"; ln -s none/../c0 /tmp/chain")).await;
    assert_eq!(fs.write("/tmp/chain", "").await.unwrap_err().errno(), Some(2));
    said(&workspace, "truncate -s 1T sparse").await;
    assert_eq!(fs.read("sparse").await.unwrap_err().kind(), ErrorKind::InputTooLarge);
}

#[tokio::test]
async fn a_write_that_is_cancelled_leaves_the_old_file() {
    needs_engine!();
    let workspace = start().await;
    let fs = workspace.fs();
    fs.write("a", "old").await.unwrap();
    let (_never_ends, source) = tokio::io::duplex(1);
    let entries_reach = async |count| {
        eventually("the partial file comes or goes", 20, async || {
            fs.list(".").await.unwrap().len() == count
        })
        .await
    };
    tokio::select! {
        _ = fs.write_from("a", b"new".chain(source)) => panic!("it ended"),
        () = entries_reach(2) => {}
    }
    entries_reach(1).await;
    assert_eq!(fs.read("a").await.unwrap(), b"old");
}
