//! What was sent to a workspace, and the ways to get back what has changed since.

use std::{
    collections::BTreeMap,
    fmt, fs,
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    names,
    patch::{self, Hash, LINK_MODE, Version, file_mode},
    sending::{self, Copy},
    source::Repo,
    spool::{self, Spool},
    survey::Surveyor,
};
use crate::{
    Error, ErrorKind, InputFile, OutDir,
    api::out_dir,
    text::{shorten, thousands},
    workspace::{Entry, EntryKind, Workspace, entry::Stamp},
};

/// For comparing all the files. After that the patch is still right, and may be longer than need be.
const DIFF_TIME: Duration = Duration::from_secs(5);

/// What was sent to a workspace's working directory, against which its changes are found.
///
/// No change is ever written over the host's own files. New caches, such as `__pycache__`, new
/// virtual environments and `.git` are never brought back.
///
/// ```no_run
/// # async fn example(workspace: sandbox_core::Workspace) -> Result<(), sandbox_core::Error> {
/// use sandbox_core::workspace::{Baseline, Command, Repo};
///
/// let repo = Repo::open("project", &Default::default())?;
/// let baseline = Baseline::send(&workspace, Some(repo), &[]).await?;
/// workspace.exec(Command::shell("rm tox.ini")).await?;
/// baseline.write_patch("changes.patch".as_ref()).await?;
/// # Ok(()) }
/// ```
pub struct Baseline {
    workspace: Workspace,
    repo: Option<Repo>,
    copies: BTreeMap<String, Copy>,
    sent: BTreeMap<String, Stamp>,
    notes: Vec<String>,
}

/// What was brought back from a workspace, and what was not.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    paths: Vec<PathBuf>,
    notes: Vec<String>,
}

impl Changes {
    /// The files that a patch changes, or where each file was saved.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// A sentence on each kind of thing that was left out.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn note(heading: &str, paths: &[String]) -> Option<String> {
    let named: Vec<_> =
        paths.iter().take(5).map(|path| format!("{:?}", shorten(path, 100))).collect();
    let more = match paths.len() - named.len() {
        0 => String::new(),
        count => format!(" and {} more", thousands(count)),
    };
    (!named.is_empty()).then(|| format!("{heading}: {}{more}.", named.join(", ")))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Error::closed()))
}

impl Baseline {
    /// Sends a repository as the working directory, and files into that. They keep their modes.
    /// The repository's history is sent if it takes no more than half of the room that is left.
    pub async fn send(
        workspace: &Workspace,
        repo: Option<Repo>,
        files: &[InputFile],
    ) -> Result<Self, Error> {
        let fs = workspace.fs();
        let history_fits = sending::check_room(repo.as_ref(), files, &workspace.limits())?;
        let (mut copies, mut notes) = (BTreeMap::new(), Vec::new());
        if let Some(repo) = &repo {
            let own = repo.clone();
            copies = blocking(move || sending::copy(&own)).await?;
            let heading =
                "Not sent, for being a link that leads out, a special file or oddly named";
            notes.extend(note(heading, &repo.left_out));
            if history_fits {
                sending::send_history(fs, repo).await?;
            } else {
                notes.push(
                    "The history in .git was not sent: it is too large for the scratch limit."
                        .into(),
                );
            }
        }
        let mut sent = sending::send_copies(fs, &copies).await?;
        sent.append(&mut sending::send_files(fs, files).await?);
        Ok(Self { workspace: workspace.clone(), repo, copies, sent, notes })
    }

    /// A sentence on each kind of thing that was not sent.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Saves the files that are new or changed, whether or not git ignores them. None is made
    /// executable, and no link is saved.
    pub async fn save(&self, out: &OutDir) -> Result<Changes, Error> {
        let mut found = Surveyor::survey(self.workspace.fs(), &self.sent, None).await?;
        let (mut paths, mut room) = (Vec::new(), self.workspace.limits().bytes_out());
        for (path, entry) in found.touched {
            if entry.kind() != EntryKind::File || entry.size() > room {
                found.left_out.push(path);
                continue;
            }
            let (saved, mut file) = out.create_file(&path)?;
            let mut partial = Partial(Some(saved.clone()));
            let write = |piece: &[u8]| {
                file.write_all(piece).map_err(|error| out_dir::unwritable(&saved, error))
            };
            match self.fetch(&path, &mut room, write).await? {
                true => paths.extend(partial.0.take()),
                false => found.left_out.push(path),
            }
        }
        let heading = "Not saved, for being a link, special, unreadable, too large or oddly named";
        let notes =
            [note(heading, &found.left_out), note("Deleted in the workspace", &found.deleted)];
        Ok(Changes { paths, notes: notes.into_iter().flatten().collect() })
    }

    /// Writes every change to the repository as a patch for `git apply`, in place of any file at
    /// `path`. New files that the workspace's `.gitignore` files ignore are left out, and so are
    /// those that were sent beside the repository.
    ///
    /// It names nothing outside the repository or in `.git`, and makes no link that leads there.
    pub async fn write_patch(&self, path: &Path) -> Result<Changes, Error> {
        let repo = self
            .repo
            .as_ref()
            .ok_or_else(|| Error::invalid("a patch needs a repository; send one"))?;
        let obeying = Some((&*repo.root, repo.rules.clone()));
        let mut found = Surveyor::survey(self.workspace.fs(), &self.sent, obeying).await?;
        let mut spool = Spool::new().map_err(spool::failed)?;
        let mut room = self.workspace.limits().bytes_out();
        // Deletions come first, since a new folder may have the name of a file that has gone.
        let mut changes = Vec::new();
        for name in found.deleted {
            changes.extend(self.original(&name).map(|old| (name, Some(old), None)));
        }
        let mut in_the_way = Vec::new();
        for (name, entry) in found.touched {
            let old = self.original(&name);
            if old.is_none() && self.sent.contains_key(&name) {
                continue;
            } else if old.is_none() && repo.is_in_the_way(&name) {
                in_the_way.push(name);
                continue;
            }
            match self.current(&name, &entry, &mut spool, &mut room).await? {
                Some(new) => changes.push((name, old, Some(new))),
                None => found.left_out.push(name),
            }
        }
        let notes = [
            note("Not in the patch, since git ignores them", &found.ignored),
            note("Not in the patch, since something that must stay has the name", &in_the_way),
            note(
                "Not in the patch, for being a link that leads out, special, unreadable, too large or oddly named",
                &found.left_out,
            ),
        ];
        let (path, hash) = (path.to_owned(), repo.hash());
        let paths = blocking(move || {
            write_changes(&path, hash, &changes).map_err(|error| {
                let message =
                    format!("cannot write {}: {error}; choose another path", path.display());
                Error::new(ErrorKind::Io, message).with_source(error)
            })
        });
        Ok(Changes { paths: paths.await?, notes: notes.into_iter().flatten().collect() })
    }

    fn original(&self, name: &str) -> Option<Version> {
        match self.copies.get(name)? {
            Copy::File { version, .. } | Copy::Link { version, .. } => Some(version.clone()),
            Copy::Folder => None,
        }
    }

    /// Gives `None` for what may not be in a patch.
    async fn current(
        &self,
        name: &str,
        entry: &Entry,
        spool: &mut Spool,
        room: &mut u64,
    ) -> Result<Option<Version>, Error> {
        let mut write = |piece: &[u8]| spool.write_all(piece).map_err(spool::failed);
        let (mode, is_whole) = match entry.link_target().filter(|_| entry.kind() == EntryKind::Link)
        {
            Some(target) => {
                write(target.as_bytes())?;
                let stays_inside = names::link_stays_inside(name, target)
                    && !self.repo.iter().any(|repo| repo.may_lead_out(target));
                (LINK_MODE, stays_inside && names::may_be_a_link(name))
            }
            None => (file_mode(entry.mode()), self.fetch(name, room, write).await?),
        };
        let contents = spool.cut().map_err(spool::failed)?;
        Ok(is_whole.then_some(Version { mode, contents }))
    }

    /// Tells whether all of the file came. Sparse and linked files can come to any size, so all
    /// together are given the `room` that the workspace has.
    async fn fetch(
        &self,
        name: &str,
        room: &mut u64,
        mut write: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let copy = async {
            let mut reading = self.workspace.fs().begin_reading(name).await?;
            if reading.size > *room {
                return Ok(false);
            }
            while let Some(piece) = reading.next().await? {
                let Some(left) = room.checked_sub(piece.len() as u64) else { return Ok(false) };
                *room = left;
                write(&piece)?;
            }
            Ok::<_, Error>(true)
        };
        copy.await.or_else(|error| if error.errno().is_some() { Ok(false) } else { Err(error) })
    }
}

impl fmt::Debug for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Baseline").field("repo", &self.repo).finish_non_exhaustive()
    }
}

/// A file of ours that is not yet whole. A failure or a cancelled call removes it.
struct Partial(Option<PathBuf>);

impl Drop for Partial {
    fn drop(&mut self) {
        let _ = self.0.take().map(fs::remove_file);
    }
}

type Change = (String, Option<Version>, Option<Version>);

/// The patch takes its name only once it is whole. Gives the files that differ.
fn write_changes(path: &Path, hash: Hash, changes: &[Change]) -> io::Result<Vec<PathBuf>> {
    let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    let partial = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)?;
    let (mut out, mut paths) = (BufWriter::new(partial), Vec::new());
    let deadline = Instant::now() + DIFF_TIME;
    for (name, old, new) in changes {
        if patch::write(&mut out, hash, deadline, name, old.as_ref(), new.as_ref())? {
            paths.push(name.into());
        }
    }
    out.into_inner()?.persist(path)?;
    Ok(paths)
}
