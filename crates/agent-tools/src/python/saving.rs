//! Saves a session's files on the host, as each call makes them.

use std::{
    collections::HashMap,
    fs,
    path::{self, Path, PathBuf},
    time::SystemTime,
};

use sandbox_core::{Error, OutDir};

/// Where each of a session's files went, and how it was left there.
#[derive(Debug, Default)]
pub(super) struct Saved(HashMap<String, (PathBuf, Stamp)>);

type Stamp = (u64, SystemTime);

fn stamp(path: &Path) -> Option<Stamp> {
    let found = fs::symlink_metadata(path).ok()?;
    Some((found.len(), found.modified().ok()?))
}

impl Saved {
    /// A corrected file takes the place of the session's earlier one, unless the user has changed
    /// that. Nothing else is overwritten.
    pub(super) fn save(
        &mut self,
        out: &OutDir,
        name: &str,
        contents: &[u8],
    ) -> Result<PathBuf, Error> {
        let new = out.save(name, contents)?;
        let mut path = path::absolute(&new).unwrap_or(new);
        if let Some((earlier, left)) = self.0.remove(name)
            && stamp(&earlier) == Some(left)
            && fs::rename(&path, &earlier).is_ok()
        {
            path = earlier;
        }
        self.0.extend(stamp(&path).map(|left| (name.to_owned(), (path.clone(), left))));
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sessions_own_untouched_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (out, mut saved) = (OutDir::create(folder.path()).unwrap(), Saved::default());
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
}
