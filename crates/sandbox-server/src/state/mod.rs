//! What all requests share.

pub(crate) mod calls;
pub(crate) mod images;
pub(crate) mod metrics;
pub(crate) mod workspaces;

use std::sync::Arc;

use axum::{
    extract::State,
    http::{HeaderValue, StatusCode},
};
use sandbox_core::{Error, Spelling};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use crate::{Ceilings, problem::Problem, secret::Secret};

pub(crate) type App = State<Arc<Shared>>;

pub(crate) struct Shared {
    pub(crate) token: Secret,
    /// It is different at each start.
    pub(crate) instance: HeaderValue,
    pub(crate) ceilings: Ceilings,
    pub(crate) spelling: Spelling,
    pub(crate) images: images::Images,
    pub(crate) workspaces: workspaces::Table,
    pub(crate) calls: calls::Calls,
    pub(crate) metrics: metrics::Metrics,
    /// A permit for each KiB of large bodies that may be held in memory.
    pub(crate) room_for_bodies: Arc<Semaphore>,
    /// The work that a drain waits for. It is closed when the drain begins.
    pub(crate) under_way: TaskTracker,
}

impl Shared {
    pub(crate) fn problem(&self, error: Error) -> Problem {
        Problem::of(&error, self.spelling)
    }

    pub(crate) fn refuse_if_draining(&self) -> Result<(), Problem> {
        if !self.under_way.is_closed() {
            return Ok(());
        }
        let error = "the server is shutting down, so nothing was done; try another, or again later";
        Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, error))
    }
}
