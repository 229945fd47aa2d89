//! A workspace's files. Their contents are streamed both ways, and never held.

use std::{pin::pin, time::UNIX_EPOCH};

use axum::{
    Json,
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use sandbox_core::workspace::{self, EntryKind};
use serde::{Deserialize, Serialize};
use tokio_util::io::{ReaderStream, StreamReader};
use utoipa::{IntoParams, ToSchema};

use super::workspaces::Named;
use crate::{
    http::{body::Pieces, parts::Params},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct At {
    /// A relative one starts at `/workspace`.
    path: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Reading {
    /// A relative one starts at `/workspace`.
    path: String,
    /// A larger file is refused. The default is the workspace's scratch, which a sparse file can
    /// pass by far.
    #[param(nullable = false)]
    max_bytes: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Removal {
    /// A relative one starts at `/workspace`.
    path: String,
    /// Whether a folder goes with all that is in it.
    #[serde(default)]
    #[param(required = false)]
    recursive: bool,
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it is for the document")]
struct FileContents(Vec<u8>);

/// A file, a folder or a link. All of it comes from inside the workspace, and is untrusted.
#[derive(Serialize, ToSchema)]
pub(crate) struct Entry {
    name: String,
    /// `file`, `folder`, `link` or `other`.
    kind: &'static str,
    bytes: u64,
    /// Its permissions, such as 420 for `rw-r--r--`.
    mode: u32,
    /// When it was last written to, in seconds since 1970.
    modified: f64,
    /// Where a link leads.
    link_target: Option<String>,
}

impl From<workspace::Entry> for Entry {
    fn from(entry: workspace::Entry) -> Self {
        Self {
            name: entry.name().into(),
            kind: match entry.kind() {
                EntryKind::File => "file",
                EntryKind::Folder => "folder",
                EntryKind::Link => "link",
                _ => "other",
            },
            bytes: entry.size(),
            mode: entry.mode(),
            modified: entry.modified().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            link_target: entry.link_target().map(String::from),
        }
    }
}

/// Read a file
#[utoipa::path(get, path = "/v1/workspaces/{id}/files", params(("id" = String, Path), Reading),
    responses((
        status = 200, description = "Its contents.", body = FileContents,
        content_type = "application/octet-stream",
    )),
)]
pub(crate) async fn read_file(
    named: Named,
    Params(Reading { path, max_bytes }): Params<Reading>,
) -> Result<Response, Problem> {
    let workspace = &named.open.workspace;
    let file = workspace.fs().open(&path).await.map_err(|error| named.problem(error))?;
    let (size, most) = (file.size(), max_bytes.unwrap_or(workspace.limits().scratch_mb() << 20));
    if size > most {
        let error = format!("{path:?} has {size} bytes, over {most}; raise `max_bytes` to read it");
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, error));
    }
    let held = (named.shared.under_way.token(), named);
    let pieces = ReaderStream::with_capacity(file, 256 * 1024).inspect(move |_| {
        let _until_the_end = &held;
    });
    let kind = [(header::CONTENT_TYPE, "application/octet-stream")];
    Ok((kind, Body::from_stream(pieces)).into_response())
}

/// Write a file, and make the folders on its way
///
/// One that exists is replaced only once all of the new one has come.
#[utoipa::path(put, path = "/v1/workspaces/{id}/files", params(("id" = String, Path), At),
    request_body(content = FileContents, content_type = "application/octet-stream"),
    responses((status = 200, description = "The file.", body = Entry)),
)]
pub(crate) async fn write_file(
    named: Named,
    Params(At { path }): Params<At>,
    body: Body,
) -> Result<Json<Entry>, Problem> {
    let problem = |error| named.problem(error);
    let mut pieces = Pieces::new(body, named.shared.ceilings).map_err(problem)?;
    let fs = named.open.workspace.fs();
    let written = fs.write_from(&path, StreamReader::new(pin!(pieces.as_stream()))).await;
    Ok(Json(written.map_err(|error| problem(pieces.fault.unwrap_or(error)))?.into()))
}

/// Remove a file, a link or a folder
#[utoipa::path(delete, path = "/v1/workspaces/{id}/files", params(("id" = String, Path), Removal),
    responses((status = 204, description = "It is gone.")),
)]
pub(crate) async fn remove_file(
    named: Named,
    Params(Removal { path, recursive }): Params<Removal>,
) -> Result<StatusCode, Problem> {
    let fs = named.open.workspace.fs();
    let removed = if recursive { fs.remove_all(&path).await } else { fs.remove(&path).await };
    removed.map(|()| StatusCode::NO_CONTENT).map_err(|error| named.problem(error))
}

/// List a folder, by name
#[utoipa::path(get, path = "/v1/workspaces/{id}/entries", params(("id" = String, Path), At),
    responses((status = 200, description = "What is in it.", body = Vec<Entry>)),
)]
pub(crate) async fn list_folder(
    named: Named,
    Params(At { path }): Params<At>,
) -> Result<Json<Vec<Entry>>, Problem> {
    let listed = named.open.workspace.fs().list(&path).await;
    Ok(Json(listed.map_err(|error| named.problem(error))?.into_iter().map(Entry::from).collect()))
}
