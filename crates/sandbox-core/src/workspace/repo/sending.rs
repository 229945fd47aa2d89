//! Puts a repository and files in a workspace's working directory.

use std::{
    collections::BTreeMap,
    fs::{File, Metadata},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    time::UNIX_EPOCH,
};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    patch::{LINK_MODE, Version, file_mode},
    source::{self, Item, Repo},
    spool::{self, Spool},
};
use crate::{
    Error, ErrorKind, InputFile, Limits, Message, Setting,
    api::{
        file::{self, Contents},
        limits::{MB, megabytes},
    },
    workspace::{Fs, entry::Stamp},
};

const AT_ONCE: usize = 16;
const PAGE: u64 = 4096;

/// One thing of a repository, as it was when it was copied.
pub(super) enum Copy {
    File { version: Version, metadata: Box<Metadata> },
    Link { version: Version, inside: String },
    Folder,
}

/// Refuses what cannot fit. Tells whether there is room for the repository's history too.
pub(super) fn check_room(
    repo: Option<&Repo>,
    files: &[InputFile],
    limits: &Limits,
) -> Result<bool, Error> {
    let size_of =
        |item: &Item| if let Item::File { size } = item { size.next_multiple_of(PAGE) } else { 0 };
    let items = repo.map_or(&[][..], |repo| &repo.items);
    let mut sizes: BTreeMap<_, _> =
        items.iter().map(|(path, item)| (&**path, size_of(item))).collect();
    for file in files {
        if sizes.insert(file.name(), file.size()?.next_multiple_of(PAGE)).is_some() {
            let text =
                format!("two of the files to send are both named {}; rename one", file.name());
            return Err(Error::invalid(text));
        }
    }
    let (total, room) = (sizes.values().sum::<u64>(), limits.bytes_out());
    if let Some((path, size)) =
        sizes.into_iter().max_by_key(|&(_, size)| size).filter(|_| total > room)
    {
        let text = format!(
            "the files to send come to {}, of which {path:.200} is {}, and the workspace has room for {}",
            megabytes(total),
            megabytes(size),
            megabytes(room)
        );
        let enough = (total + total / 4).div_ceil(MB).next_power_of_two();
        let message = Message::from(text)
            .advise(
                "; give it {} and {}",
                [Setting::SCRATCH.to(enough), Setting::MEMORY.to(2 * enough)],
            )
            .advise(", or leave some out with {}", [Setting::EXCLUDE]);
        return Err(Error::from_message(ErrorKind::InputTooLarge, message));
    }
    let history = repo.iter().flat_map(|repo| &repo.history).map(|(_, item)| size_of(item));
    Ok(history.sum::<u64>() <= (room - total) / 2)
}

/// A patch is made against what was sent, whatever has become of the host's files by then.
pub(super) fn copy(repo: &Repo) -> Result<BTreeMap<String, Copy>, Error> {
    let mut spool = Spool::new().map_err(spool::failed)?;
    let mut copies = BTreeMap::new();
    for (path, item) in &repo.items {
        let copy = match item {
            Item::Folder => Copy::Folder,
            Item::Link { target, inside } => {
                let contents = spool.write_all(target.as_bytes()).and_then(|()| spool.cut());
                let version =
                    Version { mode: LINK_MODE, contents: contents.map_err(spool::failed)? };
                Copy::Link { version, inside: inside.clone() }
            }
            Item::File { .. } => {
                let on_host = repo.root.join(path);
                let opened =
                    File::open(&on_host).and_then(|file| Ok((Box::new(file.metadata()?), file)));
                let (metadata, mut file) =
                    opened.map_err(|error| source::unreadable(&on_host, error))?;
                let contents = io::copy(&mut file, &mut spool).and_then(|_| spool.cut());
                let mode = file_mode(metadata.permissions().mode());
                Copy::File {
                    version: Version { mode, contents: contents.map_err(spool::failed)? },
                    metadata,
                }
            }
        };
        copies.insert(path.clone(), copy);
    }
    Ok(copies)
}

/// File times move in ticks. With a time from before, even a write in the same tick shows.
fn attributes(metadata: &Metadata) -> (Option<u32>, Option<u128>) {
    let since = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    (Some(metadata.permissions().mode() & 0o777), Some(since.unwrap_or_default().as_nanos()))
}

/// Gives how each file and link was left.
async fn send_all(
    sendings: Vec<(&str, impl Future<Output = Result<Option<Stamp>, Error>>)>,
) -> Result<BTreeMap<String, Stamp>, Error> {
    let mut named = Vec::new();
    for (path, sending) in sendings {
        named.push(async move { Ok(sending.await?.map(|stamp| (path.to_owned(), stamp))) });
    }
    let sent: Result<Vec<_>, Error> =
        stream::iter(named).buffer_unordered(AT_ONCE).try_collect().await;
    Ok(sent?.into_iter().flatten().collect())
}

pub(super) async fn send_copies(
    fs: Fs<'_>,
    copies: &BTreeMap<String, Copy>,
) -> Result<BTreeMap<String, Stamp>, Error> {
    send_all(copies.iter().map(|(path, copy)| (&**path, send_copy(fs, path, copy))).collect()).await
}

async fn send_copy(fs: Fs<'_>, path: &str, copy: &Copy) -> Result<Option<Stamp>, Error> {
    match copy {
        Copy::Folder => fs.make_dir(path).await.map(|()| None),
        Copy::Link { inside, .. } => {
            Ok(Some(fs.symlink(path, inside).await?.stamp_as_sent(inside.len() as u64)))
        }
        Copy::File { version, metadata } => {
            let (mode, time) = attributes(metadata);
            let written = fs.write_as(path, mode, time, version.contents.clone()).await?;
            Ok(Some(written.stamp_as_sent(version.contents.len())))
        }
    }
}

pub(super) async fn send_history(fs: Fs<'_>, repo: &Repo) -> Result<(), Error> {
    let sendings =
        repo.history.iter().map(|(path, item)| (&**path, send_of_history(fs, repo, path, item)));
    send_all(sendings.collect()).await?;
    if !repo.history.is_empty() {
        fs.write(".git/config", &repo.git_settings).await?;
    }
    Ok(())
}

async fn send_of_history(
    fs: Fs<'_>,
    repo: &Repo,
    path: &str,
    item: &Item,
) -> Result<Option<Stamp>, Error> {
    if let Item::Folder = item {
        return fs.make_dir(path).await.map(|()| None);
    }
    let on_host = repo.root.join(path);
    let file = tokio::fs::File::open(&on_host)
        .await
        .map_err(|error| source::unreadable(&on_host, error))?;
    fs.write_from(path, file).await.map(|_| None)
}

pub(super) async fn send_files(
    fs: Fs<'_>,
    files: &[InputFile],
) -> Result<BTreeMap<String, Stamp>, Error> {
    send_all(files.iter().map(|file| (file.name(), send_file(fs, file))).collect()).await
}

async fn send_file(fs: Fs<'_>, input: &InputFile) -> Result<Option<Stamp>, Error> {
    let on_host = match &input.contents {
        Contents::Bytes(bytes) => {
            let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(1);
            let time = Some(u128::from(time) * 1_000_000_000);
            let written = fs.write_as(input.name(), None, time, &bytes[..]).await?;
            return Ok(Some(written.stamp_as_sent(bytes.len() as u64)));
        }
        Contents::Host(path) => path,
    };
    let unreadable = |error| file::unreadable(on_host, error);
    let file = tokio::fs::File::open(on_host).await.map_err(unreadable)?;
    let metadata = file.metadata().await.map_err(unreadable)?;
    let (mode, time) = attributes(&metadata);
    Ok(Some(fs.write_as(input.name(), mode, time, file).await?.stamp_as_sent(metadata.len())))
}
