//! The browser's container, and the connection to Playwright's driver inside it.

mod image;
mod messages;
mod objects;

use std::{
    io,
    sync::{Arc, OnceLock},
};

use agent_tools::{Error, ErrorKind};
use playwright_rs::{
    Playwright,
    server::{
        connection::{Connection, ConnectionExt},
        transport::PipeTransport,
    },
};
use sandbox_core::{
    Backend, Limits, Message, Setting,
    workspace::{Command, Listener, Workspace},
};
use sandbox_egress::Proxy;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use self::image::CHROMIUM;
pub use self::image::recipe;

/// Where Chromium finds its proxy, on the container's own loopback.
pub(crate) const PROXY_PORT: u16 = 3128;

/// Dropping this removes the container.
#[derive(Debug)]
pub(crate) struct Driver {
    pub(crate) workspace: Workspace,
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
        let command = Command::new(image::DRIVER).env("PW_LANG_NAME", "rust").piped_stdin();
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
            workspace: workspace.clone(),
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

    /// Has Chromium trust more authorities, if it has not started yet.
    pub(crate) async fn trust(&self, pem: &str) -> Result<(), Error> {
        let command = Command::new(["python3", "-I", "-c", include_str!("../../guest/trust.py")]);
        if self.workspace.exec(command.stdin(pem)).await?.exit().ok() {
            return Ok(());
        }
        let message =
            Message::about(Setting::TRUST, "has a broken certificate; export it again, as PEM");
        Err(Error::from_message(ErrorKind::InvalidInput, message))
    }

    /// Runs `work` until the browser ends.
    pub(crate) fn keep(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.stop.is_cancelled()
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
