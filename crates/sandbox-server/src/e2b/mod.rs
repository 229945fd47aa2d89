//! E2B's protocol, over workspaces. Its three services share our one port.
//!
//! - [`control`] makes, lists, pauses and kills sandboxes, for whoever has the API key.
//! - [`envd`] runs a sandbox's commands and serves its files, for whoever has that one's token.
//! - [`interpreter`] runs its cells, for the same.
//!
//! The SDK chooses its exceptions by status, and in places by the words of a message. All that is
//! in [`fault`].

mod access;
mod control;
mod envd;
mod fault;
mod interpreter;
mod kernel;
mod life;
mod output;
mod process;
mod sandbox;
mod service;
mod settings;
mod streaming;

use std::sync::Arc;

use axum::{Extension, Router, middleware::from_fn_with_state};

use self::service::Service;
pub use self::settings::E2b;
pub(crate) use self::{access::api_key, control::DOMAIN};
use crate::state::Shared;

pub(crate) fn routes(shared: &Arc<Shared>, settings: E2b) -> Router<Arc<Shared>> {
    control::routes()
        .route_layer(from_fn_with_state(shared.clone(), access::has_key))
        .merge(envd::routes())
        .merge(interpreter::routes())
        .route_layer(from_fn_with_state(shared.clone(), access::work))
        .layer(Extension(Arc::new(Service::new(settings))))
}
