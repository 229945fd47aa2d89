//! A container, as the pool hands it out.

use std::{sync::Arc, time::Duration};

use tokio::{task::yield_now, time::Instant};

use crate::{
    Limits,
    link::container::{Container, PATIENCE},
};

/// A router may silently forget a connection that has been idle for longer.
const TRUSTED_SILENCE: Duration = Duration::from_secs(20);

/// Dropping a guest removes its container.
pub(crate) struct Guest {
    pub(crate) container: Container,
    /// What the container was made for.
    pub(crate) limits: Limits,
    /// How many requests of callers it has run.
    pub(crate) runs: usize,
    pub(crate) heard_at: Instant,
    /// The certificate authorities that it has been given to keep.
    pub(crate) authorities: Option<Arc<str>>,
}

impl Guest {
    /// Finds a container that died while idle. Once it has been sent code, that is too late: we
    /// could not tell whether the code had run, and so could not give it to another.
    pub(crate) async fn is_alive(&mut self) -> bool {
        if self.heard_at.elapsed() >= TRUSTED_SILENCE {
            return self.answers_ping().await;
        }
        // One turn for the runtime to learn of a stream that has closed, and one for the link.
        yield_now().await;
        yield_now().await;
        !self.container.link.has_ended()
    }

    pub(crate) async fn answers_ping(&mut self) -> bool {
        let has_answered = self.container.link.lanes.ping(self.limits.slowed(PATIENCE)).await;
        self.heard_at = Instant::now();
        has_answered
    }
}
