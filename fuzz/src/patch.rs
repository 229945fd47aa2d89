//! Any repository is sent, and changed in any way. Real git must take the patch, which may change
//! nothing outside, and make no link that leads there. With no note, it must give the new tree.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
};

use arbitrary::{Result, Unstructured};
use sandbox_core::{
    OutDir, Workspace,
    workspace::{Baseline, Repo},
};

use crate::{
    block_on,
    model::{Model, Node, Tree},
};

const NAMES: [&str; 8] = ["a", "b", "c", "a b", "é\"", "-x", " ", "dev"];
/// The repository has a link `out`, which leads out and so is not sent.
const ODD_NAMES: [&str; 12] = [
    "out",
    "..",
    ".",
    "",
    ".git",
    ".GIT ",
    "git~1",
    "a\nb",
    "a\\b",
    ".gitmodules",
    "\u{fffd}",
    "a\tb",
];
const LINES: [&[u8]; 10] = [
    b"a\n",
    b"b\n",
    b"\n",
    b"c\r\n",
    b"--- a/a\n",
    b"@@ -1 +1 @@\n",
    b"\\ No\n",
    b" \t\n",
    b"\xff",
    b"end",
];

fn any_path(dice: &mut Unstructured, may_be_odd: bool) -> Result<String> {
    let mut names = Vec::new();
    for _ in 0..dice.int_in_range(1..=3)? {
        let is_odd = may_be_odd && dice.ratio(1, 12)?;
        names.push(*if is_odd { dice.choose(&ODD_NAMES)? } else { dice.choose(&NAMES)? });
    }
    Ok(names.join("/"))
}

fn edit(dice: &mut Unstructured, contents: &mut Vec<u8>) -> Result<()> {
    for _ in 0..dice.int_in_range(0..=4)? {
        let start = dice.int_in_range(0..=contents.len())?;
        let end = contents.len().min(start + dice.int_in_range(0..=6)?);
        let new = match dice.int_in_range(0..=15)? {
            0 => dice.bytes(dice.len().min(4))?.to_vec(),
            times => dice.choose(&LINES)?.repeat(times % 9),
        };
        contents.splice(start..end, new);
    }
    Ok(())
}

fn change(dice: &mut Unstructured, tree: &mut Tree, may_be_odd: bool) -> Result<()> {
    let path = match !tree.is_empty() && dice.arbitrary()? {
        true => tree.keys().nth(dice.choose_index(tree.len())?).unwrap().clone(),
        false => any_path(dice, may_be_odd)?,
    };
    let old = tree.remove(&path);
    let is_inside = |inner: &str, outer: &str| inner.starts_with(&format!("{outer}/"));
    tree.retain(|other, _| !is_inside(other, &path) && !is_inside(&path, other));
    let new = match (dice.int_in_range(0..=7)?, old) {
        (0, _) => return Ok(()),
        (1, _) => {
            let ups = if may_be_odd { dice.int_in_range(0..=2)? } else { 0 };
            Node::Link("../".repeat(ups) + &any_path(dice, may_be_odd)?)
        }
        (kind, old) => {
            let mut contents = match old {
                Some(Node::File { contents, .. }) => contents,
                _ => Vec::new(),
            };
            edit(dice, &mut contents)?;
            Node::File { contents, is_executable: kind == 2 }
        }
    };
    tree.insert(path, new);
    Ok(())
}

fn write_tree(top: &Path, tree: &Tree) {
    for (path, node) in tree {
        let path = top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match node {
            Node::Link(target) => symlink(target, path).unwrap(),
            Node::File { contents, is_executable } => {
                let mode = if *is_executable { 0o755 } else { 0o644 };
                fs::write(&path, contents).unwrap();
                fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
            }
        }
    }
}

fn read_tree(top: &Path) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), vec![top.to_owned()]);
    while let Some(path) = pending.pop() {
        let found = fs::symlink_metadata(&path).unwrap();
        let node = if found.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        } else if let Ok(target) = fs::read_link(&path) {
            Node::Link(target.display().to_string())
        } else {
            let is_executable = found.permissions().mode() & 0o100 > 0;
            Node::File { contents: fs::read(&path).unwrap(), is_executable }
        };
        tree.insert(path.strip_prefix(top).unwrap().display().to_string(), node);
    }
    tree
}

pub fn check(bytes: &[u8]) {
    let (mut dice, mut before) = (Unstructured::new(bytes), Tree::new());
    for _ in 0..dice.int_in_range(0..=8).unwrap_or(0) {
        let _ = change(&mut dice, &mut before, false);
    }
    let mut after = before.clone();
    for _ in 0..dice.int_in_range(1..=8).unwrap_or(1) {
        let _ = change(&mut dice, &mut after, true);
    }
    let folder = tempfile::tempdir().unwrap();
    let [repo, outside, saved, patch] =
        ["repo", "outside", "saved", "patch"].map(|name| folder.path().join(name));
    for made in [&repo, &outside] {
        fs::create_dir(made).unwrap();
    }
    write_tree(&repo, &before);
    symlink(&outside, repo.join("out")).unwrap();
    // git takes no patch, not even its own, that puts a folder where links led in a circle.
    let is_circle = |path| {
        let failure = fs::metadata(repo.join(path)).err().map(|error| error.kind());
        !matches!(failure, None | Some(ErrorKind::NotFound | ErrorKind::NotADirectory))
    };
    if before.keys().any(is_circle) {
        return;
    }

    let (patched, kept) = block_on(async {
        let guest = Model::default();
        let workspace = Workspace::builder().start(&guest).await.unwrap();
        let sent = Repo::open(&repo, &Default::default()).unwrap();
        let baseline = Baseline::send(&workspace, Some(sent), &[]).await.unwrap();
        assert_eq!(guest.state().tree, before);
        guest.state().tree = after.clone();
        let patched = baseline.write_patch(&patch).await.unwrap();
        (patched, baseline.save(&OutDir::create(&saved).unwrap()).await.unwrap())
    });
    if !patched.paths().is_empty() {
        let mut git = Command::new("git");
        git.env("GIT_CEILING_DIRECTORIES", folder.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let applied = git.arg("apply").arg(&patch).current_dir(&repo).output().unwrap();
        assert!(applied.status.success(), "{applied:?}\n{before:?}\n{after:?}");
    }

    let mut on_host = read_tree(&repo);
    assert_eq!(on_host.remove("out"), Some(Node::Link(outside.display().to_string())));
    for (path, node) in &on_host {
        assert!([&before, &after].iter().any(|tree| tree.get(path) == Some(node)), "{path:?}");
        let end = fs::canonicalize(repo.join(path));
        assert!(end.is_err() || end.unwrap().starts_with(repo.canonicalize().unwrap()), "{path:?}");
    }
    // These are never brought back, and need no note.
    after.retain(|path, _| !path.split('/').any(|name| name == ".git"));
    assert!(!patched.notes().is_empty() || on_host == after, "{before:?}\n{after:?}\n{on_host:?}");
    assert_eq!((read_tree(&outside).len(), fs::read_dir(&folder).unwrap().count()), (0, 4));
    assert_eq!(read_tree(&saved).len(), kept.paths().len());
}
