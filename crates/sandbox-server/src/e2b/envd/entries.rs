//! Calls on files and folders, but for their contents.

use axum::{
    Json,
    http::header,
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use sandbox_core::{
    Error,
    workspace::{Entry, EntryKind, Fs},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    e2b::{
        access::{Inside, Sent},
        fault::{Fault, Kind},
        sandbox::{USER, resolve},
    },
    problem::ENOENT,
};

/// A container's user has this number, or in a pod a higher one.
const LEAST_USER_ID: u32 = 65534;
/// As many as Linux follows.
const MAX_LINKS: usize = 40;
/// That is about 100,000 entries.
const MAX_LISTING_BYTES: usize = 32 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct At {
    path: String,
    depth: usize,
}

#[derive(Deserialize)]
pub(super) struct Move {
    source: String,
    destination: String,
}

/// Gives the path and the entry that a link leads to in the end, if it leads anywhere.
async fn follow(fs: Fs<'_>, path: &str, entry: &Entry) -> Result<Option<(String, Entry)>, Error> {
    let (mut path, mut entry) = (path.to_owned(), entry.clone());
    for _ in 0..MAX_LINKS {
        let Some(target) = entry.link_target() else { return Ok(Some((path, entry))) };
        let folder = path.rsplit_once('/').filter(|_| !target.starts_with('/')).unwrap_or_default();
        path = resolve(&format!("{}/{target}", folder.0));
        entry = match fs.stat(&path).await {
            Err(error) if error.errno().is_some() => break,
            found => found?,
        };
    }
    Ok(None)
}

/// A link has the type of what it leads to. One that leads nowhere is its own target.
async fn describe(fs: Fs<'_>, path: &str, entry: &Entry) -> Result<Value, Error> {
    let end = follow(fs, path, entry).await?;
    let (target, kind) = end.as_ref().map_or((path, entry.kind()), |(at, it)| (at, it.kind()));
    let is_link = entry.kind() == EntryKind::Link;
    let name_of = |id| match id {
        0 => "root".into(),
        LEAST_USER_ID.. => USER.into(),
        id => id.to_string(),
    };
    Ok(json!({
        "name": entry.name(),
        "path": path,
        "type": match kind {
            EntryKind::Folder => "FILE_TYPE_DIRECTORY",
            // The SDK leaves out of a list any type that it does not know.
            _ => "FILE_TYPE_FILE",
        },
        "isSymlink": is_link,
        "symlinkTarget": is_link.then_some(target),
        "size": entry.size().to_string(),
        "mode": entry.mode() & 0o777,
        "permissions": permissions(entry),
        "owner": name_of(entry.owner().0),
        "group": name_of(entry.owner().1),
        "modifiedTime": Timestamp::try_from(entry.modified()).unwrap_or_default().to_string(),
    }))
}

fn permissions(entry: &Entry) -> String {
    let kind = match entry.kind() {
        EntryKind::Folder => 'd',
        EntryKind::Link => 'L',
        _ => '-',
    };
    let letter = |(at, letter)| if entry.mode() & (0o400_u32 >> at) != 0 { letter } else { '-' };
    [kind].into_iter().chain("rwxrwxrwx".chars().enumerate().map(letter)).collect()
}

async fn reply_with(sandbox: &Inside, path: &str) -> Result<Json<Value>, Fault> {
    let fs = sandbox.workspace().fs();
    let described = async { describe(fs, path, &fs.stat(path).await?).await };
    Ok(Json(json!({"entry": described.await.map_err(|error| sandbox.fault(error))?})))
}

pub(super) async fn stat(sandbox: Inside, Sent(at, _room): Sent<At>) -> Result<Json<Value>, Fault> {
    reply_with(&sandbox, &resolve(&at.path)).await
}

/// Each folder is followed by what is in it. No link is followed but the one that is named.
pub(super) async fn list(sandbox: Inside, Sent(at, _room): Sent<At>) -> Result<Response, Fault> {
    let (fs, top) = (sandbox.workspace().fs(), resolve(&at.path));
    let fault = |error| sandbox.fault(error);
    // For each folder that has been entered, its path and the entries that are left.
    let mut open = vec![(top.clone(), fs.list(&top).await.map_err(fault)?.into_iter())];
    let (mut json, mut held) = (String::from(r#"{"entries":["#), 0);
    while let Some((folder, entries)) = open.last_mut() {
        let Some(entry) = entries.next() else {
            open.pop();
            continue;
        };
        let path = format!("{}/{}", folder.trim_end_matches('/'), entry.name());
        json += if json.ends_with('[') { "" } else { "," };
        json += &describe(fs, &path, &entry).await.map_err(fault)?.to_string();
        if entry.kind() == EntryKind::Folder && open.len() < at.depth {
            let inside = unless_missing(fs.list(&path).await).map_err(fault)?;
            held += inside.iter().map(weight).sum::<usize>();
            open.push((path, inside.into_iter()));
        }
        if json.len().max(held) > MAX_LISTING_BYTES {
            let message = format!("{top:?} has too many entries; list it with a command");
            return Err(Fault::invalid(message));
        }
    }
    Ok(([(header::CONTENT_TYPE, "application/json")], json + "]}").into_response())
}

/// About the memory that it takes.
fn weight(entry: &Entry) -> usize {
    size_of::<Entry>() + entry.name().len() + entry.link_target().map_or(0, str::len)
}

fn unless_missing<T: Default>(outcome: Result<T, Error>) -> Result<T, Error> {
    match outcome {
        Err(error) if error.errno() == Some(ENOENT) => Ok(T::default()),
        outcome => outcome,
    }
}

pub(super) async fn make_dir(
    sandbox: Inside,
    Sent(at, _room): Sent<At>,
) -> Result<Json<Value>, Fault> {
    let (fs, path) = (sandbox.workspace().fs(), resolve(&at.path));
    // Only a folder, or a link to one, has a `.`.
    if fs.stat(&format!("{path}/.")).await.is_ok() {
        return Err(Fault::new(Kind::AlreadyExists, format!("the folder {path:?} already exists")));
    }
    fs.make_dir(&path).await.map_err(|error| sandbox.fault(error))?;
    reply_with(&sandbox, &path).await
}

pub(super) async fn rename(
    sandbox: Inside,
    Sent(asked, _room): Sent<Move>,
) -> Result<Json<Value>, Fault> {
    let (from, to) = (resolve(&asked.source), resolve(&asked.destination));
    sandbox.workspace().fs().rename(&from, &to).await.map_err(|error| sandbox.fault(error))?;
    reply_with(&sandbox, &to).await
}

pub(super) async fn remove(
    sandbox: Inside,
    Sent(at, _room): Sent<At>,
) -> Result<Json<Value>, Fault> {
    let removed = sandbox.workspace().fs().remove_all(&resolve(&at.path)).await;
    unless_missing(removed).map(|()| Json(json!({}))).map_err(|error| sandbox.fault(error))
}
