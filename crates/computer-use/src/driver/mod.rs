//! The browser's container, and the connection to Playwright's driver inside it.

mod messages;
mod objects;

use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_tools::{Error, ErrorKind};
use futures_util::FutureExt;
use playwright_rs::{
    Playwright,
    server::{
        connection::{Connection, ConnectionExt},
        transport::PipeTransport,
    },
};
use sandbox_core::{
    Backend, Limits, Recipe,
    backend::patiently,
    workspace::{Command, Listener, Workspace},
};
use sandbox_egress::Proxy;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) const CHROMIUM: &str = "/usr/lib/chromium/chromium-headless-shell";
/// Where Chromium finds its proxy, on the container's own loopback.
pub(crate) const PROXY_PORT: u16 = 3128;
const DRIVER: [&str; 3] = ["/opt/playwright/node", "/opt/playwright/package/cli.js", "run-driver"];
const LINK_DRIVER: &str =
    "import os, playwright; os.symlink(playwright.__path__[0] + '/driver', '/opt/playwright')";

/// How to build the browser's image. [`Browser::launch`](crate::Browser::launch) does so on first use.
pub fn recipe() -> Recipe {
    // The wheel holds Node and the driver, of the version that playwright-rs speaks.
    Recipe::new("browser")
        .debian("chromium-headless-shell")
        .debian("fonts-liberation")
        .debian("fonts-noto-color-emoji")
        .debian("fonts-noto-core")
        .debian("fonts-wqy-microhei")
        .debian("libnss3-tools")
        .pip("playwright==1.64.0")
        .command(["python3", "-c", LINK_DRIVER])
}

/// What came of a call to the driver.
#[derive(Debug)]
pub(crate) enum Attempt<T> {
    Done(T),
    Failed(playwright_rs::Error),
    TimedOut,
}

pub(crate) fn attempt<T>(
    limit: Duration,
    call: impl Future<Output = playwright_rs::Result<T>>,
) -> impl Future<Output = Attempt<T>> {
    patiently(limit, call).map(|outcome| match outcome {
        Some(Ok(done)) => Attempt::Done(done),
        Some(Err(error)) => Attempt::Failed(error),
        None => Attempt::TimedOut,
    })
}

/// Dropping this removes the container.
#[derive(Debug)]
pub(crate) struct Driver {
    stop: CancellationToken,
    why: Arc<OnceLock<String>>,
    /// Closes once the container is gone.
    removed: watch::Receiver<()>,
    _stop_on_drop: DropGuard,
}

impl Driver {
    pub(crate) async fn start(
        backend: &dyn Backend,
        proxy: Arc<Proxy>,
    ) -> Result<(Self, Arc<Connection>), Error> {
        let cpus = backend.cpus().clamp(1, 2) as f64;
        let limits = Limits::default()
            .with_memory_mb(1536)
            .with_scratch_mb(512)
            .with_pids(512)
            .with_cpus(cpus);
        let builder = Workspace::builder().image(recipe()).limits(limits).no_exec();
        let workspace = builder.start(backend).await?;
        let mut listener = workspace.listen(PROXY_PORT).await?;
        // For a client that is not JavaScript, the driver mends halves of surrogate pairs.
        let command = Command::new(DRIVER).env("PW_LANG_NAME", "rust").piped_stdin();
        let mut child = workspace.spawn(command).await?;
        let (Some(from_driver), Some(to_driver)) = (child.take_stdout(), child.take_stdin()) else {
            return Err(Error::new(ErrorKind::BrowserLost, "the browser's driver has no streams"));
        };

        let (screened, to_playwright) = tokio::io::duplex(64 * 1024);
        let (transport, messages) = PipeTransport::new(to_driver, screened);
        let (sender, receiver) = transport.into_parts();
        let connection = Arc::new(Connection::new(sender, receiver, messages));

        let (stop, why) = (CancellationToken::new(), Arc::new(OnceLock::new()));
        let (gone, removed) = watch::channel(());
        let driver = Self {
            stop: stop.clone(),
            why: why.clone(),
            removed,
            _stop_on_drop: stop.clone().drop_guard(),
        };
        let running = connection.clone();
        // A task of its own, so that a panic over what the guest sent ends nothing but the browser.
        let mut dispatch = tokio::spawn(async move { running.run().await });
        tokio::spawn(async move {
            let _gone = gone;
            let cause = tokio::select! {
                biased;
                () = stop.cancelled() => "it was closed".into(),
                cause = serve_proxy(&mut listener, &proxy) => cause.to_string(),
                ended = messages::screen(from_driver, to_playwright) => match ended {
                    Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => error.to_string(),
                    _ => "its driver ended".into(),
                },
                _ = &mut dispatch => "its driver sent something unexpected".into(),
            };
            let why = why.get_or_init(|| cause);
            tracing::debug!(why, "the browser ended");
            stop.cancel();
            dispatch.abort();
            workspace.close().await;
        });
        Ok((driver, connection))
    }

    pub(crate) async fn playwright(
        connection: &Arc<Connection>,
    ) -> playwright_rs::Result<Playwright> {
        let root = connection.initialize_playwright().await?;
        connection.get_typed(root.guid()).await
    }

    /// playwright-rs would wait for ever for an answer from a driver that has gone.
    pub(crate) async fn unless_lost<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        self.stop.run_until_cancelled(work).await.ok_or_else(|| self.give_up("it was closed"))
    }

    /// Ends the browser. The first reason given is the one that every later call reports.
    pub(crate) fn give_up(&self, why: &str) -> Error {
        let why = self.why.get_or_init(|| why.into());
        self.stop.cancel();
        Error::new(ErrorKind::BrowserLost, format!("the browser was lost: {why}; start it again"))
    }

    pub(crate) async fn close(&self) {
        self.stop.cancel();
        let _closed = self.removed.clone().changed().await;
    }
}

/// Gives each connection that Chromium makes to the proxy, until the container is lost.
async fn serve_proxy(listener: &mut Listener, proxy: &Arc<Proxy>) -> sandbox_core::Error {
    let mut connections = JoinSet::new();
    loop {
        let lane = match listener.accept().await {
            Ok(lane) => lane,
            Err(error) => return error,
        };
        while connections.try_join_next().is_some() {}
        // Chromium never half-closes, and a site might never answer one that did.
        let (hung_up, serving) = (lane.hung_up(), proxy.clone().serve(lane));
        connections.spawn(async move {
            tokio::select! {
                biased;
                () = serving => {}
                () = hung_up => {}
            }
        });
    }
}
