//! Starts guests.

use std::{
    ops::Deref,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::guest::Guest;
use crate::{
    Backend, Error, ErrorKind, Image, Limits,
    backend::{Confinement, Launch, Process, Scratch},
    link::container::{self, Census, Container, Hello, unusable},
};

/// What a pool's containers are for. `has_time` means that no request is waiting for one.
#[async_trait]
pub(crate) trait Purpose: Send + Sync {
    fn environment(&self, limits: &Limits) -> Vec<(String, String)>;

    fn scratch(&self) -> Scratch;

    fn hello(&self, limits: &Limits, has_time: bool) -> Hello;

    /// Does what can be done ahead of the first request.
    async fn prepare(&self, guest: &mut Guest, has_time: bool) -> Result<(), Error>;
}

/// A pool's launcher shares its backend. One that starts a single container may borrow it.
pub(crate) struct Launcher<B = Arc<dyn Backend>> {
    backend: B,
    image: Image,
    purpose: Box<dyn Purpose>,
    /// The image has `python` and no `python3`.
    plain_python: AtomicBool,
    /// What the backend said of its first container.
    pub(super) confinement: OnceLock<Confinement>,
    pub(super) census: Census,
    /// Cancelled at shutdown.
    pub(super) closing: CancellationToken,
}

impl<B: Deref<Target = dyn Backend>> Launcher<B> {
    pub(crate) fn new(
        backend: B,
        image: Image,
        purpose: impl Purpose + 'static,
        at_once: usize,
    ) -> Self {
        Self {
            backend,
            image,
            purpose: Box::new(purpose),
            plain_python: AtomicBool::new(false),
            confinement: OnceLock::new(),
            census: Census::new(at_once),
            closing: CancellationToken::new(),
        }
    }

    /// `has_time` is asked once the container runs, which is most of the wait.
    pub(crate) async fn launch(
        &self,
        limits: Limits,
        has_time: impl Fn() -> bool,
    ) -> Result<Guest, Error> {
        let _turn = self.census.engine_turns.acquire().await.map_err(|_| Error::closed())?;
        let began = Instant::now();
        let (launch, process) = self.start_python(limits).await?;
        self.confinement.get_or_init(|| process.confinement.clone());
        let has_time = has_time();
        let hello = self.purpose.hello(&limits, has_time);
        let container = Container::boot(process, &launch, hello, &self.census).await?;
        let mut guest =
            Guest { container, limits, runs: 0, heard_at: Instant::now(), authorities: None };
        self.purpose.prepare(&mut guest, has_time).await?;
        let (memory_mb, scratch_mb) = (limits.memory_mb(), limits.scratch_mb());
        tracing::debug!(memory_mb, scratch_mb, took = ?began.elapsed(), "a container is ready");
        Ok(guest)
    }

    /// Tries the name that worked last time, and then the other.
    async fn start_python(&self, limits: Limits) -> Result<(Launch, Process), Error> {
        let worked_last = self.plain_python.load(Relaxed);
        for plain_python in [worked_last, !worked_last] {
            let command = container::command(if plain_python { "python" } else { "python3" });
            let mut launch = Launch::new(self.image.clone(), command, limits);
            launch.environment = self.purpose.environment(&limits);
            launch.scratch = self.purpose.scratch();
            launch.withdrawn = self.closing.clone();
            match self.backend.launch(&launch).await {
                Ok(process) => {
                    self.plain_python.store(plain_python, Relaxed);
                    return Ok((launch, process));
                }
                Err(error) if error.kind() == ErrorKind::ImageUnusable => {}
                Err(error) => return Err(error),
            }
        }
        Err(unusable(&self.image, "has no Python on its PATH"))
    }
}
