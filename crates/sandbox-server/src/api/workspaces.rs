//! Opening, finding and closing workspaces.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{StatusCode, request::Parts},
};
use sandbox_core::{Error, ErrorKind, Limits, Message, Setting};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    http::{body::Parsed, parts::Id},
    problem::Problem,
    state::{App, Shared, workspaces::InUse},
};

/// The workspace that the path names.
pub(crate) struct Named {
    pub(super) open: InUse,
    pub(super) shared: Arc<Shared>,
}

impl Named {
    /// Once a workspace is open, the engine can fail it only by losing it.
    pub(super) fn problem(&self, error: Error) -> Problem {
        match self.shared.problem(error) {
            lost if lost.code.is_server_error() => Problem::new(StatusCode::GONE, lost.error),
            problem => problem,
        }
    }
}

impl FromRequestParts<Arc<Shared>> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let Ok(Id(id)) = Id::from_request_parts(parts, shared).await;
        let open = shared.workspaces.find(&id).ok_or_else(|| {
            let idle = shared.workspaces.idle.as_secs_f64();
            let error = format!(
                "there is no such workspace: it was closed, or went unused for {idle} s; open another"
            );
            Problem::new(StatusCode::NOT_FOUND, error)
        })?;
        Ok(Self { open, shared: shared.clone() })
    }
}

pub(super) fn timeout(seconds: f64) -> Result<Duration, Error> {
    Duration::try_from_secs_f64(seconds).map_err(|_| {
        let message =
            Message::about(Setting::TIMEOUT, format!("is {seconds:?}; give a time above 0"));
        Error::from_message(ErrorKind::InvalidInput, message)
    })
}

/// What is left out is as the operator set it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkspaceRequest {
    /// One of the server's images.
    #[schema(example = "dev")]
    image: Option<String>,
    /// Variables for every command.
    env: Option<BTreeMap<String, String>>,
    /// Which of the hosts that the server allows it may reach, each as `HOST` or `HOST:PORT`.
    allow: Option<Vec<String>>,
    /// The wall time of a command that has none of its own.
    timeout_s: Option<f64>,
    /// Memory, which files count towards.
    mem_mb: Option<u64>,
    /// The room in each of `/workspace`, `/home/user`, `/tmp` and `/var/tmp`.
    scratch_mb: Option<u64>,
    /// How many bytes are kept of a command's stdout, and of its stderr.
    max_output_chars: Option<usize>,
}

impl WorkspaceRequest {
    fn limits(&self, usual: Limits) -> Result<Limits, Error> {
        Ok(usual
            .with_timeout(self.timeout_s.map_or(Ok(usual.timeout()), timeout)?)
            .with_memory_mb(self.mem_mb.unwrap_or(usual.memory_mb()))
            .with_scratch_mb(self.scratch_mb.unwrap_or(usual.scratch_mb()))
            .with_max_output_chars(self.max_output_chars.unwrap_or(usual.max_output_chars())))
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct OpenWorkspace {
    /// Whoever has this and the token can use the workspace.
    id: String,
    image: String,
    /// It is closed once it has had no request under way for this long.
    idle_s: f64,
}

/// Open a workspace: a container with a shell, live files and background work
#[utoipa::path(post, path = "/v1/workspaces", request_body = WorkspaceRequest, responses(
    (status = 201, description = "It is open.", body = OpenWorkspace),
))]
pub(crate) async fn open_workspace(
    State(shared): App,
    Parsed(request, _room): Parsed<WorkspaceRequest>,
) -> Result<(StatusCode, Json<OpenWorkspace>), Problem> {
    let opened = open(&shared, request).await.map_err(|error| shared.problem(error))?;
    Ok((StatusCode::CREATED, Json(opened)))
}

async fn open(shared: &Shared, request: WorkspaceRequest) -> Result<OpenWorkspace, Error> {
    let pools = match &request.image {
        Some(name) => shared.images.named(name)?,
        None => shared.images.for_workspaces(),
    };
    let limits = request.limits(pools.workspaces.limits())?;
    shared.ceilings.check(limits)?;
    let workspace = pools.workspaces.open_with(limits, request.allow.as_deref()).await?;
    let variables = request.env.unwrap_or_default();
    // This starts nothing, and refuses the variables that every command would refuse.
    drop(workspace.python_with(".", variables.clone())?);
    let (id, _) = shared.workspaces.add(workspace, variables)?;
    Ok(OpenWorkspace {
        id,
        image: pools.name.clone(),
        idle_s: shared.workspaces.idle.as_secs_f64(),
    })
}

/// Close a workspace, with all that runs in it
#[utoipa::path(delete, path = "/v1/workspaces/{id}", params(("id" = String, Path)), responses(
    (status = 204, description = "Its container is gone."),
))]
pub(crate) async fn close_workspace(Id(id): Id, named: Named) -> StatusCode {
    named.shared.workspaces.remove(&id);
    named.open.workspace.close().await;
    StatusCode::NO_CONTENT
}
