//! The entry point: a queue, a pool, and a run for each request.

use std::{fmt, future::pending, pin::pin, sync::Arc, time::Duration};

use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use crate::{
    Backend, Description, Error, ErrorKind, Image, Limits, Request, RunResult, Session, Status,
    python::{
        exchange::{self, Aftermath},
        program::{Lifetime, Program},
    },
    schedule::{guest::Launcher, pool::Pool},
};

/// Starting a container takes CPU, so a short run is left to finish before its replacement starts.
const REPLACE_AFTER: Duration = Duration::from_millis(25);
const MAX_COUNT: usize = 1 << 20;

/// Runs Python, each request in a container of its own. Clones share one pool and one queue.
///
/// The first run waits for a container, unless [`warm_up`](Self::warm_up) came before. Containers
/// end when the last clone is dropped or the process dies; [`shutdown`](Self::shutdown) also waits
/// until they are gone.
#[derive(Clone)]
pub struct Sandbox(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) pool: Pool,
    pub(crate) limits: Limits,
    pub(crate) max_sessions: usize,
    pub(crate) sessions: Arc<Semaphore>,
    pub(crate) session_idle: Duration,
    image: Image,
    runs_per_container: Option<usize>,
    concurrency: usize,
    running: Semaphore,
    admitted: Semaphore,
    description: OnceCell<Description>,
}

impl Sandbox {
    /// A sandbox with the default image and limits.
    pub fn new(backend: impl Backend) -> Self {
        Self::builder(backend).assemble()
    }

    /// Starts to make a sandbox with other settings.
    pub fn builder(backend: impl Backend) -> SandboxBuilder {
        SandboxBuilder {
            backend: Box::new(backend),
            image: Image::default(),
            limits: Limits::default(),
            concurrency: None,
            warm: None,
            max_queued: 10_000,
            max_sessions: 16,
            session_idle: Duration::from_secs(15 * 60),
            reuse: false,
            runs_per_container: 1000,
        }
    }

    /// Runs a request. Dropping the future kills its container.
    ///
    /// Whatever the code does, and whatever is wrong with the request, is in the result. An error
    /// means that the code was not run: the engine or the image is at fault, or the queue is full.
    pub async fn run(&self, request: Request) -> Result<RunResult, Error> {
        // The names of files would stay in the supervisor's memory, for later runs to read.
        let reuse = self.0.runs_per_container.is_some() && request.files.is_empty();
        let lifetime = if reuse { Lifetime::Reuse } else { Lifetime::Once };
        let run = async { self.0.run(&Program::build(request, self.0.limits, lifetime)?).await };
        match self.0.pool.closing().run_until_cancelled(run).await {
            Some(Err(error)) if error.is_refusal() => Ok(error.into()),
            outcome => outcome.unwrap_or_else(|| Err(Error::closed())),
        }
    }

    /// Opens a session. It takes a container at its first step.
    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// Builds the image if need be, and waits until the warm containers are ready. This finds a
    /// missing engine or an unusable image before the first request does.
    pub async fn warm_up(&self) -> Result<(), Error> {
        self.0.pool.warm_up(self.0.limits).await
    }

    /// Asks the image which Python and which packages it has.
    pub async fn describe(&self) -> Result<Description, Error> {
        self.0.description.get_or_try_init(|| Description::ask(self)).await.cloned()
    }

    /// The limits of a request that has none of its own.
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// How many requests run at once. The rest wait their turn.
    pub fn concurrency(&self) -> usize {
        self.0.concurrency
    }

    /// Ends every run and session, and returns once their containers are gone.
    pub async fn shutdown(&self) {
        self.0.pool.close().await;
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox")
            .field("image", &self.0.image.to_string())
            .field("limits", &self.0.limits)
            .finish_non_exhaustive()
    }
}

impl Shared {
    /// Waits in the queue. Turns are given in the order in which they were asked for.
    pub(crate) async fn turn(&self) -> Result<[SemaphorePermit<'_>; 2], Error> {
        let admitted = self.admitted.try_acquire().map_err(|_| {
            let message = "the sandbox's queue is full; wait for runs to end, or raise max_queued";
            Error::new(ErrorKind::Busy, message)
        })?;
        Ok([admitted, self.running.acquire().await.map_err(|_| Error::closed())?])
    }

    /// Does `work` with a guest that will not come back, and starts one to take its place.
    pub(crate) async fn replacing<T>(&self, limits: Limits, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let early = tokio::time::timeout(REPLACE_AFTER, &mut work).await;
        // When runs are this short and others wait for containers, the engine is the bottleneck. A
        // spare container would only slow those that are being waited for.
        let is_overloaded = early.is_ok() && self.pool.is_waited_on();
        if self.runs_per_container.is_none() && !is_overloaded {
            self.pool.replenish(limits);
        }
        match early {
            Ok(done) => done,
            Err(_) => work.await,
        }
    }

    async fn run(&self, program: &Program) -> Result<RunResult, Error> {
        let _turn = self.turn().await?;
        let mut guest = self.pool.take(program.limits, program.lifetime == Lifetime::Reuse).await?;
        let run = exchange::run(&mut guest, program, pending());
        let (result, aftermath) = self.replacing(program.limits, run).await;
        if result.status() == Status::SandboxLost {
            self.pool.discard_all();
        }
        guest.runs += 1;
        let has_runs_left = self.runs_per_container.is_some_and(|most| guest.runs < most);
        if program.lifetime == Lifetime::Reuse && aftermath == Aftermath::Reusable && has_runs_left
        {
            self.pool.put_back(guest);
        }
        Ok(result)
    }
}

/// Settings for a [`Sandbox`].
#[derive(Debug)]
#[must_use]
pub struct SandboxBuilder {
    backend: Box<dyn Backend>,
    image: Image,
    limits: Limits,
    concurrency: Option<usize>,
    warm: Option<usize>,
    max_queued: usize,
    max_sessions: usize,
    session_idle: Duration,
    reuse: bool,
    runs_per_container: usize,
}

impl SandboxBuilder {
    /// Sets the image. The default is [`Image::python`].
    pub fn image(self, image: impl Into<Image>) -> Self {
        Self { image: image.into(), ..self }
    }

    /// Sets the limits of a request that has none of its own.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets how many requests run at once. The default gives each its full share of the engine's
    /// CPUs, and is at least 2: with more, code that is merely waiting for a CPU can time out.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: Some(concurrency), ..self }
    }

    /// Sets how many containers are kept ready. The default is the concurrency, up to 8.
    pub fn warm(self, containers: usize) -> Self {
        Self { warm: Some(containers), ..self }
    }

    /// Sets how many requests may wait. One more is [`ErrorKind::Busy`]. The default is 10,000.
    pub fn max_queued(self, max_queued: usize) -> Self {
        Self { max_queued, ..self }
    }

    /// Sets how many sessions may hold a container. The first step of one more is
    /// [`ErrorKind::Busy`]. The default is 16.
    pub fn max_sessions(self, max_sessions: usize) -> Self {
        Self { max_sessions, ..self }
    }

    /// Sets how long a session may go unused before it expires. The default is 15 minutes.
    pub fn session_idle(self, session_idle: Duration) -> Self {
        Self { session_idle, ..self }
    }

    /// Gives each run a new process in a container that is wiped and verified between runs,
    /// instead of a new container. That is much faster, and **only for code of one owner**: the
    /// security page lists what it gives up. Sessions, and requests with files, are not affected.
    pub fn reuse(self, reuse: bool) -> Self {
        Self { reuse, ..self }
    }

    /// Sets after how many runs a reused container is retired. The default is 1,000.
    pub fn runs_per_container(self, runs_per_container: usize) -> Self {
        Self { runs_per_container, ..self }
    }

    /// Checks the settings. No container starts until one is needed.
    pub fn build(self) -> Result<Sandbox, Error> {
        self.limits.validate()?;
        for (name, count, least) in [
            ("the concurrency (--jobs)", self.concurrency.unwrap_or(1), 1),
            ("the number of warm containers", self.warm.unwrap_or(0), 0),
            ("max_queued", self.max_queued, 0),
            ("max_sessions (--max-sessions)", self.max_sessions, 1),
            ("runs_per_container (--reuse-limit)", self.runs_per_container, 1),
            (
                "the idle time in ms (--session-idle)",
                self.session_idle.as_millis().min(1) as usize,
                1,
            ),
        ] {
            if !(least..=MAX_COUNT).contains(&count) {
                let message =
                    format!("{name} is {count}; give a value from {least} to {MAX_COUNT}");
                return Err(Error::invalid(message));
            }
        }
        Ok(self.assemble())
    }

    fn assemble(self) -> Sandbox {
        let shares = (self.backend.cpus() as f64 / self.limits.cpus()) as usize;
        let concurrency = self.concurrency.unwrap_or(shares.max(2));
        let warm = self.warm.unwrap_or(concurrency.min(8));
        // `poll` in the guest counts milliseconds in 31 bits.
        let session_idle = self.session_idle.min(Duration::from_secs(20 * 86_400));
        let launcher = Launcher {
            backend: self.backend,
            image: self.image.clone(),
            reuse: self.reuse,
            pooled: self.reuse || warm > 0,
            idle_limit: session_idle + Duration::from_secs(3600),
            alive: Default::default(),
            churn: Arc::new(Semaphore::new((2 * (concurrency + warm)).min(32))),
            plain_python: Default::default(),
            closing: Default::default(),
        };
        Sandbox(Arc::new(Shared {
            pool: Pool::new(launcher, if self.reuse { warm.max(concurrency) } else { warm }),
            limits: self.limits,
            max_sessions: self.max_sessions,
            sessions: Arc::new(Semaphore::new(self.max_sessions)),
            session_idle,
            image: self.image,
            runs_per_container: self.reuse.then_some(self.runs_per_container),
            concurrency,
            running: Semaphore::new(concurrency),
            admitted: Semaphore::new(concurrency + self.max_queued),
            description: OnceCell::new(),
        }))
    }
}
