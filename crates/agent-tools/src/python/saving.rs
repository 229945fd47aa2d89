//! Saves a session's files on the host, as each call makes them.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::SystemTime,
};

use sandbox_core::{InputFile, OutDir};

use crate::settings::FOR_MODEL;

/// A server lives long, and the code could fill the disk a call at a time.
const MAX_BYTES: u64 = 4 << 30;
/// A file counts as at least this, which bounds their number.
const MIN_BYTES: u64 = 64 << 10;

/// The folder that every session of a tool saves in.
#[derive(Debug, Clone)]
pub(super) struct Destination {
    out: OutDir,
    used: Arc<AtomicU64>,
}

impl From<OutDir> for Destination {
    fn from(out: OutDir) -> Self {
        Self { out, used: Arc::default() }
    }
}

impl Destination {
    pub(super) fn has_as(&self, name: &str, path: &Path) -> bool {
        path::absolute(self.out.path().join(name)).is_ok_and(|expected| expected == path)
    }
}

/// Where each of a session's files went, and how it was left there.
#[derive(Debug, Default)]
pub(super) struct Saved(HashMap<String, (PathBuf, Stamp)>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stamp {
    size: u64,
    inode: u64,
    modified: SystemTime,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let found = fs::symlink_metadata(path).ok()?;
    Some(Stamp { size: found.len(), inode: found.ino(), modified: found.modified().ok()? })
}

impl Saved {
    /// A corrected file takes the place of the session's earlier one, unless the user has changed
    /// that. Nothing else is overwritten. An error is for the model.
    pub(super) fn save(
        &mut self,
        to: &Destination,
        name: &str,
        contents: &[u8],
    ) -> Result<PathBuf, String> {
        // Other programs act on these unasked, as git does on .git/hooks.
        if name.split('/').any(|part| part.starts_with('.')) {
            return Err("a name that starts with a dot is never saved".into());
        }
        let cost = MIN_BYTES.max(contents.len() as u64);
        if to.used.load(Relaxed) + cost > MAX_BYTES {
            return Err(format!("{} GiB have been saved, which is the limit", MAX_BYTES >> 30));
        }
        let new =
            to.out.save(name, contents).map_err(|error| error.message().spelled(FOR_MODEL))?;
        to.used.fetch_add(cost, Relaxed);
        let mut path = path::absolute(&new).unwrap_or(new);
        if let Some((earlier, left)) = self.0.remove(name)
            && stamp(&earlier) == Some(left)
            && fs::rename(&path, &earlier).is_ok()
        {
            to.used.fetch_sub(MIN_BYTES.max(left.size), Relaxed);
            path = earlier;
        }
        self.0.extend(stamp(&path).map(|left| (name.to_owned(), (path.clone(), left))));
        Ok(path)
    }

    /// Whether it is a copy that was saved from this session. Sent back, it would take the place of
    /// a file that the code may still have open.
    pub(super) fn has(&self, file: &InputFile) -> bool {
        let found = file.host_path().filter(|_| !self.0.is_empty()).and_then(stamp);
        found.is_some_and(|found| self.0.values().any(|(_, left)| *left == found))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn destination(folder: &Path) -> Destination {
        OutDir::create(folder).unwrap().into()
    }

    #[test]
    fn only_the_sessions_own_untouched_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (out, mut saved) = (destination(folder.path()), Saved::default());
        let at = |name: &str| folder.path().join(name);
        fs::write(at("a.csv"), "the user's").unwrap();
        assert_eq!(saved.save(&out, "a.csv", b"first").unwrap(), at("a-2.csv"));
        assert_eq!(saved.save(&out, "a.csv", b"second").unwrap(), at("a-2.csv"));
        assert_eq!(Saved::default().save(&out, "a.csv", b"another's").unwrap(), at("a-3.csv"));
        assert_eq!(fs::read(at("a-2.csv")).unwrap(), b"second");
        fs::write(at("a-2.csv"), "edited by the user").unwrap();
        assert_eq!(saved.save(&out, "a.csv", b"third").unwrap(), at("a-4.csv"));
        assert_eq!(fs::read(at("a.csv")).unwrap(), b"the user's");
        assert_eq!(fs::read(at("a-2.csv")).unwrap(), b"edited by the user");
    }

    #[test]
    fn hidden_files_and_those_past_the_limit_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (out, mut saved) = (destination(folder.path()), Saved::default());
        assert!(saved.save(&out, "repo/.git/hooks/pre-commit", b"").unwrap_err().contains("dot"));
        out.used.store(MAX_BYTES - 2 * MIN_BYTES, Relaxed);
        for name in ["a", "a", "a", "b"] {
            saved.save(&out, name, b"").unwrap();
        }
        assert!(saved.save(&out, "c", b"").unwrap_err().contains("4 GiB"));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
