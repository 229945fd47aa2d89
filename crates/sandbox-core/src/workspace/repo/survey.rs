//! Walks a workspace's working directory, and finds what differs from what was sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use futures_util::{StreamExt, stream};

use super::names;
use crate::{
    Error, ErrorKind,
    api::exclusions::GitRules,
    workspace::{Entry, EntryKind, Fs, entry::Stamp, errno::ENOENT},
};

/// Tools make these, and nobody wants them back. The same goes for a virtual environment.
const CACHES: [&str; 5] = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".cache"];
const LISTS_AT_ONCE: usize = 4;
const MAX_ENTRIES: usize = 500_000;
/// How much the host will hold of names and rules that the workspace has made.
const MAX_HELD_BYTES: usize = 32 << 20;
const BYTES_FOR_AN_ENTRY: usize = 256;
/// Rules take about so many times the size of their text, once compiled.
const RULES_GROWTH: usize = 100;

#[derive(Debug, Default)]
pub(super) struct Survey {
    /// Files and links that are new, or may have changed.
    pub(super) touched: BTreeMap<String, Entry>,
    pub(super) deleted: Vec<String>,
    /// New files and folders that git would ignore.
    pub(super) ignored: Vec<String>,
    /// What cannot be read, is neither a file nor a link, or has a name that is not safe.
    pub(super) left_out: Vec<String>,
}

struct Folder {
    /// Empty, or with a slash at its end.
    prefix: String,
    rules: GitRules,
    /// Only what was sent counts in it.
    is_ignored: bool,
}

pub(super) struct Surveyor<'a> {
    fs: Fs<'a>,
    sent: &'a BTreeMap<String, Stamp>,
    /// The repository's place on the host, if its `.gitignore` files are to be obeyed.
    root: Option<&'a Path>,
    unseen: BTreeSet<&'a str>,
    pending: Vec<Folder>,
    entries: usize,
    held_bytes: usize,
    found: Survey,
}

impl<'a> Surveyor<'a> {
    pub(super) async fn survey(
        fs: Fs<'a>,
        sent: &'a BTreeMap<String, Stamp>,
        obeying: Option<(&'a Path, GitRules)>,
    ) -> Result<Survey, Error> {
        let (root, rules) = obeying.unzip();
        let top =
            Folder { prefix: String::new(), rules: rules.unwrap_or_default(), is_ignored: false };
        let mut this = Self {
            fs,
            sent,
            root,
            unseen: sent.keys().map(String::as_str).collect(),
            pending: vec![top],
            entries: 0,
            held_bytes: 0,
            found: Survey::default(),
        };
        while !this.pending.is_empty() {
            let list = |folder: Folder| async move {
                (fs.list(&format!("./{}", folder.prefix)).await, folder)
            };
            let mut lists =
                stream::iter(std::mem::take(&mut this.pending)).map(list).buffered(LISTS_AT_ONCE);
            while let Some((entries, folder)) = lists.next().await {
                match entries {
                    Ok(entries) => this.look_in(folder, entries).await?,
                    // An empty patch would take the place of a good one.
                    Err(error) if folder.prefix.is_empty() => return Err(error),
                    Err(error) if error.errno() == Some(ENOENT) => {}
                    Err(error) if error.errno().is_some() => this.pass_over(folder.prefix),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Survey { deleted: this.unseen.into_iter().map(String::from).collect(), ..this.found })
    }

    /// What cannot be seen has not been deleted.
    fn pass_over(&mut self, prefix: String) {
        self.unseen.retain(|path| !path.starts_with(&prefix));
        self.found.left_out.push(format!("./{prefix}"));
    }

    async fn look_in(&mut self, mut folder: Folder, mut entries: Vec<Entry>) -> Result<(), Error> {
        // The rules of a folder that was sent cost nothing, so it must not be entered twice.
        self.entries += entries.len();
        entries.dedup_by(|one, other| one.name() == other.name());
        let named = |name: &str| entries.iter().find(|entry| entry.name() == name);
        if !folder.prefix.is_empty()
            && !self.was_sent_in(&folder.prefix)
            && named("pyvenv.cfg").is_some()
        {
            return Ok(());
        }
        if let (Some(root), Some(rules)) = (self.root, named(".gitignore")) {
            let path = format!("{}.gitignore", folder.prefix);
            if self.sent.get(&path) != Some(&rules.stamp()) {
                self.hold((rules.size() as usize).saturating_mul(RULES_GROWTH))?;
            }
            if rules.kind() == EntryKind::File {
                let text = self.fs.head(&path, rules.size()).await?;
                folder.rules = folder.rules.with_text(&root.join(&folder.prefix), &text);
            }
        }
        self.hold(0)?;
        entries.into_iter().try_for_each(|entry| self.look_at(&folder, entry))
    }

    fn look_at(&mut self, folder: &Folder, entry: Entry) -> Result<(), Error> {
        let path = format!("{}{}", folder.prefix, entry.name());
        let is_dir = entry.kind() == EntryKind::Folder;
        let was_sent =
            if is_dir { self.was_sent_in(&format!("{path}/")) } else { self.unseen.remove(&*path) };
        let is_ignored = folder.is_ignored
            || self.root.is_some_and(|root| folder.rules.ignore(&root.join(&path), is_dir));
        let is_unwanted = entry.name() == ".git" || is_dir && CACHES.contains(&entry.name());
        if self.sent.get(&path) == Some(&entry.stamp()) || is_unwanted && !was_sent {
            return Ok(());
        }
        self.hold(
            BYTES_FOR_AN_ENTRY
                + path.len()
                + entry.name().len()
                + entry.link_target().map_or(0, str::len),
        )?;
        if is_ignored && !was_sent {
            self.found.ignored.push(path);
        } else if entry.kind() == EntryKind::Other
            || entry.name().contains('/')
            || !names::is_safe(&path)
        {
            self.found.left_out.push(path);
        } else if is_dir {
            self.pending.push(Folder {
                prefix: path + "/",
                rules: folder.rules.clone(),
                is_ignored,
            });
        } else {
            self.found.touched.insert(path, entry);
        }
        Ok(())
    }

    fn was_sent_in(&self, prefix: &str) -> bool {
        self.sent
            .range(prefix.to_owned()..)
            .next()
            .is_some_and(|(path, _)| path.starts_with(prefix))
    }

    fn hold(&mut self, bytes: usize) -> Result<(), Error> {
        self.held_bytes = self.held_bytes.saturating_add(bytes);
        if self.held_bytes <= MAX_HELD_BYTES && self.entries <= MAX_ENTRIES {
            return Ok(());
        }
        let message = "the workspace has too many new files to look through, about 100,000; remove \
                       those that are not wanted, or make them outside the working directory";
        Err(Error::new(ErrorKind::InputTooLarge, message))
    }
}
