//! Saves what untrusted code made, in a folder of the host.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{
    aliases::is_git_folder,
    file::{GuestPath, MAX_NAME_BYTES},
};
use crate::{Error, ErrorKind, Message, Setting};

/// A longer one would leave no room for a number before it.
const MAX_EXTENSION_BYTES: usize = 200;

/// A folder to save a run's files in. Nothing in it is overwritten, and no link in it is followed.
///
/// `.git` becomes `_.git`, since git would obey the settings in it, and those can name a program.
#[derive(Debug, Clone)]
pub struct OutDir(PathBuf);

impl OutDir {
    /// Opens the folder, and makes it if it does not exist.
    pub fn create(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        fs::create_dir_all(&path).map_err(|error| unwritable(&path, error))?;
        Ok(Self(path))
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Saves a file, and returns where it went: `chart-2.png` if `chart.png` was taken.
    pub fn save(&self, name: &str, contents: &[u8]) -> Result<PathBuf, Error> {
        let (path, mut file) = self.create_file(name)?;
        if let Err(error) = file.write_all(contents) {
            // Part of a file would pass for the whole.
            let _ = fs::remove_file(&path);
            return Err(unwritable(&path, error));
        }
        Ok(path)
    }

    /// Makes an empty file, named as [`save`](Self::save) would name it.
    pub fn create_file(&self, name: &str) -> Result<(PathBuf, fs::File), Error> {
        let name = GuestPath::parse(name)?;
        let (folders, file) = name.as_str().rsplit_once('/').unwrap_or(("", name.as_str()));
        let mut parent = self.0.clone();
        for folder in folders.split_terminator('/') {
            (parent, ()) = first_free(&parent, folder, |path| match fs::symlink_metadata(path) {
                Ok(found) if found.is_dir() => Ok(()),
                _ => fs::create_dir(path),
            })?;
        }
        first_free(&parent, file, |path| fs::File::create_new(path))
    }
}

fn first_free<T>(
    parent: &Path,
    name: &str,
    create: impl Fn(&Path) -> io::Result<T>,
) -> Result<(PathBuf, T), Error> {
    let dot = name.rfind('.').filter(|&at| at > 0 && name.len() - at <= MAX_EXTENSION_BYTES);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let stem = if is_git_folder(name) { format!("_{stem}") } else { stem.into() };
    let ending_in = |end: &str| {
        let kept = stem.floor_char_boundary(MAX_NAME_BYTES - end.len());
        parent.join([&stem[..kept], end].concat())
    };
    let mut path = ending_in(extension);
    let mut number = 1_u64;
    loop {
        match create(&path) {
            Ok(made) => return Ok((path, made)),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            Err(error) => return Err(unwritable(&path, error)),
        }
        path = ending_in(&format!("-{number}{extension}"));
    }
}

pub(crate) fn unwritable(path: &Path, error: io::Error) -> Error {
    let message = Message::from(format!("cannot write {}: {error}", path.display()))
        .advise("; choose another {} folder", [Setting::OUT_DIR]);
    Error::from_message(ErrorKind::Io, message).with_source(error)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_is_overwritten_or_written_through_a_link() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let out = OutDir::create(inside.path()).unwrap();
        symlink(outside.path(), inside.path().join("sub")).unwrap();
        symlink(outside.path().join("target"), inside.path().join("link.txt")).unwrap();
        fs::create_dir(inside.path().join(".git")).unwrap();
        let long = "x".repeat(251);
        for (name, expected) in [
            ("a.csv", "a.csv"),
            ("a.csv", "a-2.csv"),
            ("sub/b", "sub-2/b"),
            ("sub/c", "sub-2/c"),
            ("link.txt", "link-2.txt"),
            (".git/commondir", "_.git/commondir"),
            ("sub/.GIT", "sub-2/_.GIT"),
            (&format!("{long}é.a"), &format!("{long}é.a")),
            (&format!("{long}é.a"), &format!("{long}-2.a")),
            (&format!("a.{long}bc"), &format!("a.{long}bc")),
            (&format!("a.{long}bc"), &format!("a.{long}-2")),
        ] {
            assert_eq!(out.save(name, expected.as_bytes()).unwrap(), inside.path().join(expected));
        }
        assert!(out.save("../up", b"").is_err());
        assert_eq!(fs::read(inside.path().join("a.csv")).unwrap(), b"a.csv");
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
    }
}
