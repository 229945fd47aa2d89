//! One container with its supervisor running, and the connection to it.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::{BufMut, BytesMut};
use futures_util::{FutureExt, StreamExt};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    runtime::Handle,
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::{
    codec::FramedRead,
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{
    Backend, Error, ErrorKind, Image, Limits,
    api::limits::MB,
    backend::{Control, Ending, Launch, confinement::Facts},
    bundle,
    link::{
        Violation,
        frame::{self, Frame, FrameDecoder, FromGuest, ToGuest},
    },
    python::classify::{Cause, shorten},
};

/// Enough to compile pandas, in an image that has no `.pyc` files, on a busy machine.
const START_TIME: Duration = Duration::from_secs(60);
/// How long a container that is merely busy may take to read, or to answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// A router may silently forget a connection that has been idle for longer.
const TRUSTED_SILENCE: Duration = Duration::from_secs(20);

/// Starts guests, and sees to it that each is removed.
#[derive(Debug)]
pub(crate) struct Launcher {
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) image: Image,
    pub(crate) reuse: bool,
    /// With a pool, every guest imports the image's own packages. They take long enough that a
    /// verdict would otherwise depend on which container a request was given.
    pub(crate) pooled: bool,
    /// After this long without a request a guest exits, in case its host vanished silently.
    pub(crate) idle_limit: Duration,
    /// Counts the containers that exist or are being made.
    pub(crate) alive: TaskTracker,
    /// Bounds those being made or removed, so that a slow engine is not buried in work.
    pub(crate) churn: Arc<Semaphore>,
    /// The image has `python` and no `python3`.
    pub(crate) plain_python: AtomicBool,
    /// Cancelled at shutdown.
    pub(crate) closing: CancellationToken,
}

impl Launcher {
    /// Unless a request `is_waiting` by the time it runs, a guest imports common modules. When
    /// containers are short, imports that the code may not need would only make them shorter.
    pub(crate) async fn launch(
        &self,
        limits: Limits,
        is_waiting: impl Fn() -> bool,
    ) -> Result<Guest, Error> {
        let _turn = self.churn.acquire().await.map_err(|_| Error::closed())?;
        let tried_plain = self.plain_python.load(Relaxed);
        let process = match self.backend.launch(&self.spec(limits, tried_plain)).await {
            Err(error) if error.kind() == ErrorKind::ImageUnusable => {
                let other = self.backend.launch(&self.spec(limits, !tried_plain)).await;
                self.plain_python.store(other.is_ok() != tried_plain, Relaxed);
                other.map_err(|error| match error.kind() {
                    ErrorKind::ImageUnusable => self.unusable("has no Python on its PATH"),
                    _ => error,
                })
            }
            launched => launched,
        }?;
        let shares_kernel = process.control.shares_kernel();
        let mut guest = Guest {
            limits,
            runs: 0,
            heard_at: Instant::now(),
            reader: FramedRead::new(process.stdout, FrameDecoder::default()),
            writer: process.stdin,
            outgoing: BytesMut::new(),
            container: Some((process.control, self.alive.token())),
            churn: self.churn.clone(),
            runtime: Handle::current(),
        };
        guest.outgoing.put_u32(bundle::SOURCES.len() as u32);
        guest.outgoing.put_slice(bundle::SOURCES.as_bytes());
        let (early, reuse) = (u8::from(self.reuse || !is_waiting()), u8::from(self.reuse));
        let (scratch, memory) = (limits.scratch_mb() * MB, limits.memory_mb() * MB);
        let (pooled, idle) = (u8::from(self.pooled), self.idle_limit.as_secs());
        let hello = format!("{early} {pooled} {reuse} {scratch} {memory} {idle}");
        guest.queue(ToGuest::Hello, hello.as_bytes());
        let ready = guest.ask(FromGuest::Ready, limits.slowed(START_TIME)).await;
        match ready.ok().and_then(|frame| serde_json::from_slice::<Facts>(&frame.payload).ok()) {
            Some(facts) => facts.verify(&limits, shares_kernel).map(|()| guest),
            None => Err(self.failed_to_start(&guest.ending().await, &limits)),
        }
    }

    fn spec(&self, limits: Limits, plain_python: bool) -> Launch {
        let python = if plain_python { "python" } else { "python3" };
        let command = [python, "-c", bundle::BOOT].map(String::from).into();
        // BLAS would size its pool by the host's cores, which may be more than the process limit.
        let threads = limits.cpus().ceil().to_string();
        let environment = [
            ("HOME", "/tmp"),
            ("TMPDIR", "/tmp"),
            ("LANG", "C.UTF-8"),
            ("PYTHONUNBUFFERED", "1"),
            ("PYTHONDONTWRITEBYTECODE", "1"),
            // Paths that an image may have set, which would break Python or slow it.
            ("PYTHONHOME", ""),
            ("PYTHONPYCACHEPREFIX", ""),
            ("MPLBACKEND", "Agg"),
            ("MPLCONFIGDIR", "/tmp/.cache/matplotlib"),
            ("OMP_NUM_THREADS", &threads),
            ("OPENBLAS_NUM_THREADS", &threads),
            ("MKL_NUM_THREADS", &threads),
        ];
        let environment = environment.map(|(name, value)| (name.into(), value.into())).into();
        let withdrawn = self.closing.clone();
        Launch { environment, withdrawn, ..Launch::new(self.image.clone(), command, limits) }
    }

    fn unusable(&self, fault: &str) -> Error {
        let message = format!(
            "the image `{}` {fault}; choose one with CPython 3.10 or later, or leave out --image",
            self.image
        );
        Error::new(ErrorKind::ImageUnusable, message)
    }

    fn failed_to_start(&self, ending: &Ending, limits: &Limits) -> Error {
        let last_words = ending.stderr.lines().rfind(|line| !line.trim().is_empty());
        match (last_words, ending.exit_code) {
            _ if ending.out_of_memory => Error::invalid(format!(
                "mem_mb (--memory) is {}, too little for the image `{}` to start; raise it",
                limits.memory_mb(),
                self.image
            )),
            (Some(words), _) => {
                let words = words.trim_start_matches("atlas-unsupported: ");
                self.unusable(&format!("cannot run the sandbox: {:?}", shorten(words, 300)))
            }
            (None, Some(code @ 1..128)) => {
                self.unusable(&format!("has a Python that exits with {code}"))
            }
            (None, _) => {
                let message =
                    "a new container ended or fell silent; check the engine, and try again";
                Error::new(ErrorKind::Unavailable, message)
            }
        }
    }
}

/// Dropping a guest kills its container.
pub(crate) struct Guest {
    pub(crate) limits: Limits,
    pub(crate) runs: usize,
    heard_at: Instant,
    reader: FramedRead<Pin<Box<dyn AsyncRead + Send>>, FrameDecoder>,
    writer: Pin<Box<dyn AsyncWrite + Send>>,
    outgoing: BytesMut,
    container: Option<(Box<dyn Control>, TaskTrackerToken)>,
    churn: Arc<Semaphore>,
    runtime: Handle,
}

impl Guest {
    pub(crate) fn queue(&mut self, kind: ToGuest, payload: &[u8]) {
        frame::put(&mut self.outgoing, kind, payload);
    }

    /// Writes what is queued, if that is a frame's worth.
    pub(crate) async fn flush_if_full(&mut self) -> Result<(), Cause> {
        if self.outgoing.len() < frame::MAX_PAYLOAD { Ok(()) } else { self.flush().await }
    }

    pub(crate) async fn flush(&mut self) -> Result<(), Cause> {
        let patience = self.limits.slowed(2 * PATIENCE);
        let write = async {
            self.writer.write_all_buf(&mut self.outgoing).await?;
            self.writer.flush().await
        };
        timeout(patience, write).await.map_err(|_| Cause::Silent)?.map_err(|_| Cause::Disconnected)
    }

    /// Cancelling this loses nothing.
    pub(crate) async fn next(&mut self, deadline: Instant) -> Result<Frame, Cause> {
        match timeout_at(deadline, self.reader.next()).await.map_err(|_| Cause::Silent)? {
            Some(Ok(frame)) => {
                self.heard_at = Instant::now();
                Ok(frame)
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Cause::Lied(Violation("a malformed frame")))
            }
            _ => Err(Cause::Disconnected),
        }
    }

    async fn ask(&mut self, answer: FromGuest, patience: Duration) -> Result<Frame, Cause> {
        self.flush().await?;
        let frame = self.next(Instant::now() + patience).await?;
        if frame.kind == answer { Ok(frame) } else { Err(Cause::Lied(Violation("a stray frame"))) }
    }

    /// Finds a container that died while idle. Once it has been sent code, that is too late: we
    /// could not tell whether the code had run, and so could not give it to another.
    pub(crate) async fn is_alive(&mut self) -> bool {
        if self.heard_at.elapsed() < TRUSTED_SILENCE {
            // Yielding lets the runtime learn of a stream that has closed.
            tokio::task::yield_now().await;
            return self.reader.next().now_or_never().is_none();
        }
        self.queue(ToGuest::Ping, &[]);
        self.ask(FromGuest::Pong, self.limits.slowed(PATIENCE)).await.is_ok()
    }

    pub(crate) async fn ending(&mut self) -> Ending {
        match &self.container {
            Some((control, _)) => control.ending().await,
            None => Ending::default(),
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let Some((mut control, alive)) = self.container.take() else { return };
        let turn = self.churn.clone().acquire_owned();
        // The streams close now, which ends a supervisor that is well. This is for one that is not.
        self.runtime.spawn(async move {
            let _turn = timeout(PATIENCE / 5, turn).await;
            control.kill().await;
            drop(alive);
        });
    }
}
