//! The control plane: a sandbox's life from outside.

mod create;
mod info;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{FromRequestParts, State},
    http::{StatusCode, request::Parts},
    routing::{any, get, post},
};
use sandbox_core::{Message, Setting};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::info::DOMAIN;
use super::{
    access::{Sent, service},
    fault::{Fault, Kind},
    life::{Change, Phase},
    sandbox::Sandbox,
};
use crate::{
    http::parts::Id,
    settings::CEILING_TIMEOUT,
    state::{App, Shared},
};

const USUAL_TIMEOUT_S: u64 = 300;
const USE_AN_IMAGE: &str = "the server's operator names an image for each template";
const COPY_FILES: &str = "create another sandbox, and copy the files to it";

/// Each route of E2B's that we refuse, with what it is for and what to do instead.
const REFUSED: [(&[&str], &str, &str); 8] = [
    (&["/sandboxes/{id}/fork"], "forks", COPY_FILES),
    (&["/sandboxes/{id}/snapshots", "/snapshots"], "snapshots", COPY_FILES),
    (&["/sandboxes/{id}/network"], "way to change a sandbox's network", "set it in `create`"),
    (&["/sandboxes/{id}/paused-retention"], "way to change that later", "set it in `create`"),
    (
        &["/sandboxes/{id}/metrics", "/sandboxes/metrics", "/sandboxes/{id}/logs"],
        "metrics or logs of one sandbox",
        "run `ps` or `df` in it",
    ),
    (&["/templates", "/templates/{*rest}", "/default-templates"], "template builds", USE_AN_IMAGE),
    (&["/volumes", "/volumes/{*rest}"], "volumes", "use `files.write`"),
    (&["/secrets", "/secrets/{*rest}"], "stored secrets", "the server's operator sets secrets"),
];

pub(super) fn routes() -> Router<Arc<Shared>> {
    let mut routes = Router::new()
        .route("/sandboxes", post(create::create).get(info::list))
        .route("/sandboxes/{id}", get(info::one).delete(kill))
        .route("/sandboxes/{id}/connect", post(connect))
        .route("/sandboxes/{id}/resume", post(connect))
        .route("/sandboxes/{id}/timeout", post(set_timeout))
        .route("/sandboxes/{id}/pause", post(pause));
    for (paths, what, instead) in REFUSED {
        for path in paths {
            routes = routes.route(path, any(Fault::unsupported(what, instead)));
        }
    }
    Router::new().nest("/v2", routes.clone()).nest("/v3", routes.clone()).merge(routes)
}

/// The sandbox that the path names.
struct Named(Arc<Sandbox>);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Fault> {
        let Ok(Id(id)) = Id::from_request_parts(parts, state).await;
        service(parts)?.find(&id).map(Self).ok_or_else(no_such_sandbox)
    }
}

fn no_such_sandbox() -> Fault {
    Fault::new(Kind::NotFound, "there is no such sandbox: it was killed, or reached its timeout")
}

/// A sandbox runs for no longer at a time than a command may.
fn timeout(shared: &Shared, seconds: Option<u64>) -> Result<Duration, Fault> {
    let most = shared.ceilings.timeout;
    match seconds.map(Duration::from_secs) {
        None => Ok(Duration::from_secs(USUAL_TIMEOUT_S).min(most)),
        Some(asked) if asked <= most => Ok(asked),
        // Frameworks know E2B's own refusal by these words.
        Some(_) => {
            let text = format!("timeout cannot be greater than {} s", most.as_secs());
            let message = Message::from(text).advise(" unless {} is raised", [CEILING_TIMEOUT]);
            Err(Fault::invalid(message.spelled(shared.spelling)))
        }
    }
}

fn check_cpus(shared: &Shared, asked: Option<u64>, given: f64) -> Result<(), Fault> {
    let Some(asked) = asked.filter(|&asked| asked as f64 > given.ceil()) else { return Ok(()) };
    let text = format!("`cpu_count` is {asked}, and each sandbox has {given}; ask for less");
    let message = Message::from(text).advise(", or raise {}", [Setting::CPUS]);
    Err(Fault::invalid(message.spelled(shared.spelling)))
}

fn check_keeps_memory(keeps_memory: Option<bool>) -> Result<(), Fault> {
    if keeps_memory == Some(false) {
        return Err(Fault::unsupported("pause that keeps only the files", "keep the memory too"));
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Asked {
    timeout: Option<u64>,
    memory: Option<bool>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u64>,
    cpu_count: Option<u64>,
}

async fn connect(
    State(shared): App,
    Named(sandbox): Named,
    Sent(asked, _room): Sent<Asked>,
) -> Result<(StatusCode, Json<Value>), Fault> {
    let limits = sandbox.workspace().limits();
    check_keeps_memory(asked.memory)?;
    check_cpus(&shared, asked.cpu_count, limits.cpus())?;
    if asked.memory_mb.is_some_and(|memory_mb| memory_mb != limits.memory_mb()) {
        return Err(Fault::unsupported("way to change a sandbox's memory", "set it in `create`"));
    }
    let status = match sandbox.life.change(Change::Resume(timeout(&shared, asked.timeout)?)).await {
        Phase::Running => StatusCode::OK,
        Phase::Paused => StatusCode::CREATED,
        Phase::Gone => return Err(no_such_sandbox()),
    };
    Ok((status, Json(info::with_token(&sandbox))))
}

async fn set_timeout(
    State(shared): App,
    Named(sandbox): Named,
    Sent(asked, _room): Sent<Asked>,
) -> Result<StatusCode, Fault> {
    match sandbox.life.change(Change::Timeout(timeout(&shared, asked.timeout)?)).await {
        Phase::Running => Ok(StatusCode::NO_CONTENT),
        Phase::Paused => Err(Fault::invalid("the sandbox is paused; `connect` with the timeout")),
        Phase::Gone => Err(no_such_sandbox()),
    }
}

async fn pause(
    Named(sandbox): Named,
    Sent(asked, _room): Sent<Asked>,
) -> Result<StatusCode, Fault> {
    check_keeps_memory(asked.memory)?;
    match sandbox.life.change(Change::Pause).await {
        Phase::Running => Ok(StatusCode::NO_CONTENT),
        Phase::Paused => Err(Fault::new(Kind::AlreadyExists, "the sandbox is paused already")),
        Phase::Gone => Err(no_such_sandbox()),
    }
}

async fn kill(Named(sandbox): Named) -> Result<StatusCode, Fault> {
    match sandbox.life.change(Change::Kill).await {
        Phase::Gone => Err(no_such_sandbox()),
        _ => Ok(StatusCode::NO_CONTENT),
    }
}
