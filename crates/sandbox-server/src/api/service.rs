//! What the server says of itself.

use axum::{Json, extract::State, http::header, response::IntoResponse};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{problem::Problem, state::App};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Serialize, ToSchema)]
pub(crate) struct Health {
    ok: bool,
}

/// Say whether the server takes requests
#[utoipa::path(get, path = "/healthz", responses(
    (status = 200, description = "It does.", body = Health),
    (status = 503, description = "It is shutting down.", body = Problem),
))]
pub(crate) async fn health(State(shared): App) -> Result<Json<Health>, Problem> {
    shared.refuse_if_draining().map(|()| Json(Health { ok: true }))
}

/// Give the metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", responses((
    status = 200, description = "The metrics.", body = String,
    content_type = "application/openmetrics-text",
)))]
pub(crate) async fn metrics(State(shared): App) -> impl IntoResponse {
    let load = shared.images.for_runs().sandbox.load();
    ([(header::CONTENT_TYPE, OPEN_METRICS)], shared.metrics.text(load, shared.workspaces.count()))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Info {
    version: &'static str,
    /// How many requests run at once. A bulk caller keeps a few more than this under way.
    concurrency: usize,
    /// The images that a request may name.
    images: Vec<String>,
    ceilings: CeilingsInfo,
}

/// The most that a request may ask for.
#[derive(Serialize, ToSchema)]
struct CeilingsInfo {
    timeout_s: f64,
    mem_mb: u64,
    scratch_mb: u64,
    max_output_chars: usize,
    body_mb: u64,
}

/// Describe the server
#[utoipa::path(get, path = "/v1/info", responses(
    (status = 200, description = "What it offers.", body = Info),
))]
pub(crate) async fn info(State(shared): App) -> Json<Info> {
    let ceilings = shared.ceilings;
    Json(Info {
        version: env!("CARGO_PKG_VERSION"),
        concurrency: shared.images.for_runs().sandbox.concurrency(),
        images: shared.images.names(),
        ceilings: CeilingsInfo {
            timeout_s: ceilings.timeout.as_secs_f64(),
            mem_mb: ceilings.memory_mb,
            scratch_mb: ceilings.scratch_mb,
            max_output_chars: ceilings.output_chars,
            body_mb: ceilings.body_mb,
        },
    })
}
