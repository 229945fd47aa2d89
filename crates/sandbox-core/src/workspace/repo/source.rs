//! Chooses what is sent of a folder on the host.

use std::{
    collections::HashSet,
    fmt,
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
};

use super::{names, patch::Hash};
use crate::{
    Error, ErrorKind, Exclusions, Message, Setting,
    api::{
        aliases::{is_git_folder, stem},
        exclusions::{GitRules, git_folder, top_of_repository},
        file::MAX_INPUT_FILES,
    },
};

/// The parts of `.git` that hold its history. Its hooks are programs, and its settings often hold
/// a token.
const HISTORY: [&str; 7] =
    ["HEAD", "index", "objects", "packed-refs", "refs", "reftable", "shallow"];
/// The settings without which git cannot read a history, and their sections.
const FORMAT_SETTINGS: [(&str, &str); 3] = [
    ("core", "repositoryformatversion"),
    ("extensions", "objectformat"),
    ("extensions", "refstorage"),
];

#[derive(Debug, Clone)]
pub(super) enum Item {
    File {
        size: u64,
    },
    /// `target` is as the host has it, and `inside` as the workspace is to.
    Link {
        target: String,
        inside: String,
    },
    Folder,
}

/// A folder of the host, to be a workspace's working directory. It need not be a git repository.
///
/// What git ignores is left out. Modes, times and links that stay inside are kept. Of `.git` it is
/// the history alone, without hooks or settings.
#[derive(Clone)]
pub struct Repo {
    pub(super) root: PathBuf,
    /// Those from outside the folder.
    pub(super) rules: GitRules,
    pub(super) items: Vec<(String, Item)>,
    pub(super) history: Vec<(String, Item)>,
    pub(super) git_settings: String,
    /// Links that lead out, FIFOs and the like, and names that a patch could not hold.
    pub(super) left_out: Vec<String>,
    /// Those, and all that is ignored or excluded. What is inside such a folder is not listed.
    unsent: HashSet<String>,
    /// Folders that no patch can remove, since they hold something unsent or an empty folder.
    lasting: HashSet<String>,
    /// The names of unsent links and folders, and of the links through those. Any may lead out.
    ways_out: HashSet<String>,
}

impl Repo {
    /// Lists the folder, which blocks. Its files are read when they are sent.
    pub fn open(path: impl AsRef<Path>, exclusions: &Exclusions) -> Result<Self, Error> {
        let path = path.as_ref();
        let root = fs::canonicalize(path).map_err(|error| unreadable(path, error))?;
        let (rules, _) = GitRules::around(&root)?;
        let mut repo = Self {
            git_settings: top_of_repository(&root).map(format_settings).unwrap_or_default(),
            root,
            rules,
            items: Vec::new(),
            history: Vec::new(),
            left_out: Vec::new(),
            unsent: HashSet::new(),
            lasting: HashSet::new(),
            ways_out: HashSet::new(),
        };
        repo.list(exclusions)?;
        repo.follow_ways_out();
        if repo.root.join(".git/HEAD").is_file() && !exclusions.cover("", ".git", true) {
            repo.list_history()?;
        }
        Ok(repo)
    }

    pub(super) fn hash(&self) -> Hash {
        if self.git_settings.contains("sha256") { Hash::Sha256 } else { Hash::Sha1 }
    }

    /// Whether the host has something that will stay, where a new file or its folders would go.
    pub(super) fn is_in_the_way(&self, name: &str) -> bool {
        let ends = name.match_indices('/').map(|(at, _)| at).chain([name.len()]);
        let mut unsent =
            ends.map(|end| &name[..end]).skip_while(|path| !self.unsent.contains(*path));
        self.lasting.contains(name)
            || unsent.any(|path| {
                fs::symlink_metadata(self.root.join(path))
                    .is_ok_and(|found| !found.is_dir() || path == name)
            })
    }

    /// Whether a link to `target` could lead out by way of something that the host has. This goes
    /// by names alone, so it holds whichever other links a patch makes.
    pub(super) fn may_lead_out(&self, target: &str) -> bool {
        let mut names = target.split('/').filter(|name| !matches!(*name, "" | "." | ".."));
        names.any(|name| self.ways_out.contains(&stem(name)))
    }

    fn follow_ways_out(&mut self) {
        loop {
            let links = self.items.iter().filter(
                |(_, item)| matches!(item, Item::Link { target, .. } if self.may_lead_out(target)),
            );
            let (names, known) =
                (Vec::from_iter(links.map(|(path, _)| last_stem(path))), self.ways_out.len());
            self.ways_out.extend(names);
            if self.ways_out.len() == known {
                return;
            }
        }
    }

    fn leave_unsent(&mut self, path: String, metadata: &Metadata) {
        if !metadata.is_file() {
            self.ways_out.insert(last_stem(&path));
        }
        self.keep_folders_of(&path);
        self.unsent.insert(path);
    }

    fn keep_folders_of(&mut self, path: &str) {
        self.lasting.extend(path.match_indices('/').map(|(at, _)| path[..at].to_owned()));
    }

    fn list(&mut self, exclusions: &Exclusions) -> Result<(), Error> {
        let top = self.root.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut pending = vec![(String::new(), self.rules.clone())];
        while let Some((prefix, rules)) = pending.pop() {
            let rules = rules.inside(&self.root.join(&prefix))?;
            let entries = entries(&self.root.join(&prefix))?;
            if entries.is_empty() {
                self.keep_folders_of(prefix.trim_end_matches('/'));
            }
            for (name, metadata) in entries {
                let (path, is_dir) = (format!("{prefix}{name}"), metadata.is_dir());
                if is_git_folder(&name)
                    || rules.ignore(&self.root.join(&path), is_dir)
                    || exclusions.cover(&top, &path, is_dir)
                {
                    self.leave_unsent(path, &metadata);
                    continue;
                }
                match self.item(&path, &metadata) {
                    Some(item) => self.items.push((path.clone(), item)),
                    None => {
                        self.leave_unsent(path.clone(), &metadata);
                        self.left_out.push(path);
                        continue;
                    }
                }
                if is_dir {
                    pending.push((format!("{path}/"), rules.clone()));
                }
            }
            if self.items.len() > MAX_INPUT_FILES {
                let text = format!("{} has over {MAX_INPUT_FILES} files", self.root.display());
                let message =
                    Message::from(text).advise("; leave some out with {}", [Setting::EXCLUDE]);
                return Err(Error::from_message(ErrorKind::InputTooLarge, message));
            }
        }
        Ok(())
    }

    fn item(&self, path: &str, metadata: &Metadata) -> Option<Item> {
        if !names::is_safe(path) {
            return None;
        } else if !metadata.is_symlink() {
            return plain_item(metadata);
        }
        let target = fs::read_link(self.root.join(path)).ok()?.to_str()?.to_owned();
        let inside = if names::link_stays_inside(path, &target) {
            target.clone()
        } else {
            let end = fs::canonicalize(self.root.join(path)).ok()?;
            let from_top = end.strip_prefix(&self.root).ok()?.to_str()?;
            format!("./{}{from_top}", "../".repeat(path.matches('/').count()))
        };
        names::link_stays_inside(path, &inside).then_some(Item::Link { target, inside })
    }

    fn list_history(&mut self) -> Result<(), Error> {
        let mut pending = vec![".git/".to_owned()];
        while let Some(prefix) = pending.pop() {
            for (name, metadata) in entries(&self.root.join(&prefix))? {
                let is_wanted = prefix != ".git/"
                    || HISTORY.contains(&&*name)
                    || name.starts_with("sharedindex.");
                if let Some(item) = plain_item(&metadata).filter(|_| is_wanted) {
                    pending.extend(metadata.is_dir().then(|| format!("{prefix}{name}/")));
                    self.history.push((format!("{prefix}{name}"), item));
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repo").field("root", &self.root).finish_non_exhaustive()
    }
}

fn last_stem(path: &str) -> String {
    stem(path.rsplit('/').next().unwrap_or(path))
}

fn format_settings(top: &Path) -> String {
    let all = fs::read(git_folder(top).join("config")).unwrap_or_default();
    let mut settings = String::new();
    for line in String::from_utf8_lossy(&all).to_lowercase().lines().map(str::trim) {
        let key = line.split('=').next().unwrap_or_default().trim();
        if let Some((section, _)) = FORMAT_SETTINGS.iter().find(|(_, name)| *name == key) {
            settings += &format!("[{section}]\n\t{line}\n");
        }
    }
    settings
}

fn plain_item(metadata: &Metadata) -> Option<Item> {
    match metadata.is_dir() {
        true => Some(Item::Folder),
        false => metadata.is_file().then_some(Item::File { size: metadata.len() }),
    }
}

fn entries(folder: &Path) -> Result<Vec<(String, Metadata)>, Error> {
    let examine = |entry: io::Result<fs::DirEntry>| {
        entry.and_then(|entry| {
            Ok((entry.file_name().to_string_lossy().into_owned(), entry.metadata()?))
        })
    };
    fs::read_dir(folder)
        .and_then(|all| all.map(examine).collect())
        .map_err(|error| unreadable(folder, error))
}

pub(super) fn unreadable(path: &Path, error: io::Error) -> Error {
    let message = Message::from(format!("cannot read {}: {error}; check the path", path.display()));
    let is_forbidden = error.kind() == io::ErrorKind::PermissionDenied;
    let message = match is_forbidden {
        true => message.advise(", or leave it out with {}", [Setting::EXCLUDE]),
        false => message,
    };
    Error::invalid(message).with_source(error)
}
