//! Every route, and the guards in front of it.

use std::sync::Arc;

use axum::{
    Json, Router,
    http::StatusCode,
    middleware::{from_fn, from_fn_with_state},
    routing::get,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    api::{commands, files, functions, openapi, runs, service, workspaces},
    http::guards,
    problem::Problem,
    state::Shared,
};

/// `mcp` needs the token, as ours do. `adapters` check credentials of their own.
pub(crate) fn all(
    shared: &Arc<Shared>,
    mcp: Router<Arc<Shared>>,
    adapters: Router<Arc<Shared>>,
) -> Router {
    let (guarded, document) = OpenApiRouter::with_openapi(openapi::start())
        .routes(routes!(runs::run))
        .routes(routes!(runs::run_streamed))
        .routes(routes!(workspaces::open_workspace))
        .routes(routes!(commands::exec))
        .routes(routes!(commands::exec_streamed))
        .routes(routes!(files::read_file, files::write_file, files::remove_file))
        .routes(routes!(files::list_folder))
        .merge(mcp.into())
        .route_layer(from_fn_with_state(shared.clone(), guards::work))
        // These go on during a drain.
        .routes(routes!(functions::reply_to_call))
        .routes(routes!(runs::close_session))
        .routes(routes!(workspaces::close_workspace))
        .routes(routes!(service::info))
        .routes(routes!(service::metrics))
        .split_for_parts();
    let no_route = "there is no such route; /openapi.json lists them";
    let no_method = "the route does not take this method; /openapi.json has those that it does";
    let guarded = guarded
        .fallback(async move || Problem::new(StatusCode::NOT_FOUND, no_route))
        .method_not_allowed_fallback(async move || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, no_method)
        })
        .layer(from_fn_with_state(shared.clone(), guards::token));
    let (open, document) = OpenApiRouter::with_openapi(openapi::guarded(document))
        .routes(routes!(service::health))
        .split_for_parts();
    open.route("/openapi.json", get(Json(document)))
        .merge(guarded)
        .merge(adapters)
        .layer(from_fn(guards::no_web_pages))
        .layer(from_fn(guards::close_after_refusal))
        .layer(from_fn_with_state(shared.clone(), guards::record))
        .with_state(shared.clone())
}
