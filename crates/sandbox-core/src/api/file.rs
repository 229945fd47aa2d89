//! Files that go into a run, and files that come out.

use std::{
    collections::HashMap,
    fmt, fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Serialize, Serializer};

use super::exclusions::{Exclusions, GitRules, top_of_repository};
use crate::{Error, ErrorKind, Message, Setting, text::quoted_in_full};

pub(crate) const MAX_PATH_BYTES: usize = 1024;
pub(crate) const MAX_NAME_BYTES: usize = 255;
pub(crate) const MAX_INPUT_FILES: usize = 65_536;

/// A relative path that stays inside whichever folder it is joined to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct GuestPath(String);

impl GuestPath {
    pub(crate) fn parse(name: &str) -> Result<Self, Error> {
        let fault = if name.split('/').any(|part| matches!(part, "" | "." | "..")) {
            "it must be a relative path, without `.` or `..`"
        } else if name.contains(|c: char| c.is_control() || c == '\\') {
            "it has a control character or a backslash"
        } else if name.len() > MAX_PATH_BYTES
            || name.split('/').any(|part| part.len() > MAX_NAME_BYTES)
        {
            "it is too long"
        } else {
            return Ok(Self(name.to_owned()));
        };
        let name = format!("{name:.200}");
        Err(Error::invalid(format!("{name:?} cannot be a file's name: {fault}; rename it")))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// A file to put in the working directory. Cloning is cheap.
#[derive(Clone)]
pub struct InputFile {
    pub(crate) name: GuestPath,
    pub(crate) contents: Contents,
}

#[derive(Clone, Hash)]
pub(crate) enum Contents {
    Bytes(Bytes),
    Host(PathBuf),
}

/// Tells one state of a file from the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version {
    pub(crate) size: u64,
    stamp: u64,
}

impl InputFile {
    /// A file with these contents, under a relative path such as `data/rows.csv`.
    pub fn new(name: &str, contents: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Ok(Self {
            name: GuestPath::parse(name)?,
            contents: Contents::Bytes(contents.into().into()),
        })
    }

    /// The file at `path` under its own name, or every file of the folder at `path`, in a folder
    /// of that name. They are read when a request is run, and never held in memory.
    ///
    /// A link or a device inside a folder is refused, because it may lead anywhere.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Vec<Self>, Error> {
        Self::from_path_except(path, &Exclusions::default())
    }

    /// As [`from_path`](Self::from_path), without what the patterns cover inside a folder.
    pub fn from_path_except(
        path: impl AsRef<Path>,
        exclusions: &Exclusions,
    ) -> Result<Vec<Self>, Error> {
        walk(path.as_ref(), exclusions, "nothing was sent", Err)
    }

    /// As [`from_path_except`](Self::from_path_except), but an entry that cannot be sent costs only
    /// itself, and is an error in the list.
    pub fn listing(path: impl AsRef<Path>, exclusions: &Exclusions) -> Vec<Result<Self, Error>> {
        let mut listing = Vec::new();
        let add_fault = |fault| {
            listing.push(Err(fault));
            Ok(())
        };
        match walk(path.as_ref(), exclusions, "it is not sent", add_fault) {
            Ok(files) => listing.extend(files.into_iter().map(Ok)),
            Err(fault) => listing.push(Err(fault)),
        }
        listing
    }

    /// Those of the host's files that git ignores, which is where secrets are often kept.
    pub fn ignored_by_git(files: &[Self]) -> Vec<&Self> {
        let mut known = HashMap::new();
        let is_ignored = |file: &&Self| {
            let Contents::Host(path) = &file.contents else { return false };
            let Ok(path) = fs::canonicalize(path) else { return false };
            let Some(folder) = path.parent() else { return false };
            let depth = file.name().matches('/').count();
            let rules = known.entry(folder.to_owned()).or_insert_with(|| rules_in(folder, depth));
            rules.as_ref().is_none_or(|rules| rules.ignore(&path, false))
        };
        files.iter().filter(is_ignored).collect()
    }

    /// Its path in the working directory.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Where it is read from, if it is a file of the host.
    pub fn host_path(&self) -> Option<&Path> {
        match &self.contents {
            Contents::Bytes(_) => None,
            Contents::Host(path) => Some(path),
        }
    }

    /// Its size in bytes, as it is now. This fails if a file of the host can no longer be read.
    pub fn size(&self) -> Result<u64, Error> {
        match &self.contents {
            Contents::Bytes(bytes) => Ok(bytes.len() as u64),
            Contents::Host(path) => fs::File::open(path)
                .and_then(|file| Ok(file.metadata()?.len()))
                .map_err(|error| unreadable(path, error)),
        }
    }

    /// There is none if a file of the host is gone.
    pub(crate) fn version(&self) -> Option<Version> {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Some(match &self.contents {
            Contents::Bytes(bytes) => {
                Version { size: bytes.len() as u64, stamp: hasher.hash_one(bytes) }
            }
            Contents::Host(path) => {
                let found = fs::metadata(path).ok()?;
                let stamp = hasher.hash_one((found.modified().ok(), found.ino()));
                Version { size: found.len(), stamp }
            }
        })
    }

    /// Up to `limit` bytes from its start.
    pub fn head(&self, limit: usize) -> Result<Vec<u8>, Error> {
        match &self.contents {
            Contents::Bytes(bytes) => Ok(bytes[..limit.min(bytes.len())].to_vec()),
            Contents::Host(path) => {
                let mut head = Vec::new();
                fs::File::open(path)
                    .and_then(|file| io::copy(&mut io::Read::take(file, limit as u64), &mut head))
                    .map_err(|error| unreadable(path, error))?;
                Ok(head)
            }
        }
    }
}

/// Shows where the file comes from.
impl fmt::Debug for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.contents {
            Contents::Bytes(_) => self.name().fmt(f),
            Contents::Host(path) => path.fmt(f),
        }
    }
}

/// `on_fault` decides whether to go on past an entry that cannot be sent, and `outcome` says so.
fn walk(
    path: &Path,
    exclusions: &Exclusions,
    outcome: &str,
    mut on_fault: impl FnMut(Error) -> Result<(), Error>,
) -> Result<Vec<InputFile>, Error> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
    let resolved = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let top = utf8_name(if path.file_name().is_some() { path } else { &resolved })?;
    let mut pending = vec![(path.to_owned(), top.to_owned(), metadata.file_type())];
    let mut files = Vec::new();
    while let Some((path, name, kind)) = pending.pop() {
        let inside = name.split_once('/').map(|(_, inside)| inside);
        if inside.is_some_and(|inside| exclusions.cover(top, inside, kind.is_dir())) {
            continue;
        }
        let mut visit = || {
            inside.map(|_| utf8_name(&path)).transpose()?;
            if kind.is_dir() {
                for entry in fs::read_dir(&path).map_err(|error| unreadable(&path, error))? {
                    let entry = entry.map_err(|error| unreadable(&path, error))?;
                    let kind = entry.file_type().map_err(|error| unreadable(&path, error))?;
                    let name = format!("{name}/{}", entry.file_name().to_string_lossy());
                    pending.push((entry.path(), name, kind));
                }
            } else if kind.is_file() {
                let contents = Contents::Host(path.clone());
                let file = InputFile { name: GuestPath::parse(&name)?, contents };
                file.size()?;
                files.push(file);
            } else {
                return Err(not_sendable(&path, inside, kind.is_symlink(), outcome));
            }
            Ok(())
        };
        visit().or_else(&mut on_fault)?;
        if files.len() + pending.len() > MAX_INPUT_FILES {
            let message = format!("{name} has over {MAX_INPUT_FILES} files; send an archive");
            return Err(Error::new(ErrorKind::InputTooLarge, message));
        }
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

/// Gives `None` if the whole folder is ignored. Outside a repository, the rules are those of the
/// folder that was named, which is the last of `depth` going up.
fn rules_in(folder: &Path, depth: usize) -> Option<GitRules> {
    let named = folder.ancestors().nth(depth.saturating_sub(1));
    let top = top_of_repository(folder).or(named).unwrap_or(folder);
    let (rules, is_ignored) = GitRules::between(top, folder).unwrap_or_default();
    (!is_ignored).then(|| rules.inside(folder).unwrap_or(rules))
}

fn not_sendable(path: &Path, inside: Option<&str>, is_link: bool, outcome: &str) -> Error {
    let what = if is_link { "a link, which could lead anywhere" } else { "not a regular file" };
    let mut message = Message::from(format!("{} is {what}, so {outcome}", path.display()));
    if let Some(inside) = inside {
        // These hold many links, and are seldom wanted at all.
        let is_installed = |(folder, _): &(&Path, &Path)| {
            folder.ends_with("node_modules") || folder.join("pyvenv.cfg").exists()
        };
        let folders = path.ancestors().zip(Path::new(inside).ancestors());
        let installed =
            folders.filter(|(_, name)| name.file_name().is_some()).filter(is_installed).last();
        let pattern = installed.map_or(Path::new(inside), |(_, name)| name).display();
        message = message.advise("; leave it out with {}", [Setting::EXCLUDE.to(pattern)]);
    }
    let clause = if inside.is_some() {
        ", or name regular files with {}"
    } else {
        "; name regular files with {}"
    };
    Error::invalid(message.advise(clause, [Setting::FILES]))
}

fn utf8_name(path: &Path) -> Result<&str, Error> {
    path.file_name().and_then(|name| name.to_str()).ok_or_else(|| {
        Error::invalid(format!("{} has no name that is valid UTF-8; rename it", path.display()))
    })
}

pub(crate) fn unreadable(path: &Path, error: io::Error) -> Error {
    let message = Message::from(format!("cannot read {}: {error}", path.display()));
    Error::invalid(message.advise("; check the path given to {}", [Setting::FILES]))
        .with_source(error)
}

/// Bytes that are base64 in JSON.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Binary(pub(crate) Vec<u8>);

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(&self.0, &BASE64_STANDARD))
    }
}

/// A file in the working directory.
#[derive(Clone, Serialize)]
pub struct OutputFile {
    pub(crate) path: GuestPath,
    pub(crate) bytes: u64,
    #[serde(skip)]
    pub(crate) contents: Option<Vec<u8>>,
    /// The contents are here instead if they are to be a part of the JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) base64: Option<Binary>,
}

impl OutputFile {
    pub(crate) fn listed(path: GuestPath, bytes: u64) -> Self {
        Self { path, bytes, contents: None, base64: None }
    }

    pub(crate) fn put_contents_in_json(&mut self) {
        self.base64 = self.contents.take().map(Binary);
    }

    /// Its path in the working directory. It is relative, and has no `..` or control character.
    pub fn path(&self) -> &str {
        self.path.as_str()
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.bytes
    }

    /// Its contents, if the request [asked for them](crate::Request::file_contents).
    pub fn contents(&self) -> Option<&[u8]> {
        self.contents.as_ref().or(self.base64.as_ref().map(|binary| &binary.0)).map(Vec::as_slice)
    }
}

impl fmt::Debug for OutputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} bytes)", quoted_in_full(self.path()), self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_accepted_name_stays_in_its_folder(name in "(\\.|\\.\\.|/|\\\\|a|é| |\0|\n|\u{9b}){0,6}") {
            if let Ok(path) = GuestPath::parse(&name) {
                let parts: Vec<_> = Path::new(path.as_str()).components().collect();
                prop_assert_eq!(parts.len(), name.split('/').count());
                prop_assert!(parts.iter().all(|part| matches!(part, Component::Normal(_))));
                prop_assert!(!name.contains(char::is_control));
            }
        }
    }

    #[test]
    fn a_long_name_is_quoted_only_in_part() {
        assert!(GuestPath::parse(&"x".repeat(9999)).unwrap_err().to_string().len() < 300);
    }

    #[test]
    fn a_folder_keeps_its_name_and_a_link_in_it_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("my données");
        fs::create_dir_all(folder.join("sub")).unwrap();
        fs::write(folder.join("sub/a.txt"), "a").unwrap();
        for spelling in [folder.clone(), folder.join(""), folder.join("sub/..")] {
            let files = InputFile::from_path(spelling).unwrap();
            let names: Vec<_> = files.iter().map(InputFile::name).collect();
            assert_eq!(names, ["my données/sub/a.txt"]);
        }
        std::os::unix::fs::symlink(root.path(), folder.join("up")).unwrap();
        assert!(InputFile::from_path(&folder).unwrap_err().to_string().contains("up is a link"));
    }
}
