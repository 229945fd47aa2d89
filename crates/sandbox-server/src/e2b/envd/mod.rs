//! envd, as E2B calls its agent inside a sandbox: commands and files.

mod commands;
mod connect;
mod entries;
mod events;
mod transfer;

use std::sync::Arc;

use axum::{
    Router,
    middleware::from_fn,
    routing::{get, post},
};

use super::{access::health, fault::Fault};
use crate::state::Shared;

pub(super) fn routes() -> Router<Arc<Shared>> {
    let no_watching = Fault::unsupported("`watch_dir`", "call `files.list` now and then");
    let mut calls = Router::new()
        .route("/process.Process/Start", post(commands::start))
        .route("/process.Process/Connect", post(commands::attach))
        .route("/process.Process/List", post(commands::list))
        .route("/process.Process/SendSignal", post(commands::signal))
        .route("/process.Process/SendInput", post(commands::send_input))
        .route("/process.Process/StreamInput", post(commands::stream_input))
        .route("/process.Process/CloseStdin", post(commands::close_stdin))
        .route("/process.Process/Update", post(commands::resize))
        .route("/filesystem.Filesystem/Stat", post(entries::stat))
        .route("/filesystem.Filesystem/ListDir", post(entries::list))
        .route("/filesystem.Filesystem/MakeDir", post(entries::make_dir))
        .route("/filesystem.Filesystem/Move", post(entries::rename))
        .route("/filesystem.Filesystem/Remove", post(entries::remove));
    for method in ["WatchDir", "CreateWatcher", "GetWatcherEvents", "RemoveWatcher"] {
        calls = calls.route(&format!("/filesystem.Filesystem/{method}"), post(no_watching.clone()));
    }
    calls
        .route_layer(from_fn(connect::word_faults))
        .route("/health", get(health))
        .route("/files", get(transfer::download).post(transfer::upload))
}
