//! The browser's container, and the connection to Playwright's driver inside it.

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
use sandbox_core::{Backend, Limits, Recipe, backend::Launch};
use serde::Deserialize;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::watch,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::egress::{lanes, proxy::Proxy};

pub(crate) const CHROMIUM: &str = "/usr/lib/chromium/chromium-headless-shell";
pub(crate) const RELAY: &str = "http://127.0.0.1:3128";

/// A screenshot of noise, in base64, with room to spare. playwright-rs would accept 4 GiB.
const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// Each JSON value costs far more to hold than its text.
const MAX_MESSAGE_VALUES: usize = 200_000;
/// playwright-rs keeps every object that the driver announces.
const OBJECT_BUDGET: usize = 16 << 20;
/// The events that we need. Of some others, such as console messages, it keeps every one.
const EVENTS: &str =
    "__create__ __dispose__ __adopt__ page close crash dialog event navigated loadstate";

/// How to build the browser's image. [`Browser::launch`](crate::Browser::launch) does so on first use.
pub fn recipe() -> Recipe {
    // The wheel holds Node and the driver, of the version that playwright-rs speaks.
    Recipe::new("browser")
        .debian("chromium-headless-shell")
        .debian("fonts-liberation")
        .debian("fonts-noto-color-emoji")
        .debian("fonts-wqy-microhei")
        .pip("playwright==1.64.0")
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
        let command = ["python3", "-c", include_str!("../guest/relay.py")].map(String::from).into();
        let mut launch = Launch::new(recipe().into(), command, limits);
        // For a client that is not JavaScript, the driver mends halves of surrogate pairs.
        let environment = [("HOME", "/tmp"), ("LANG", "C.UTF-8"), ("PW_LANG_NAME", "rust")];
        launch.environment = environment.map(|(name, value)| (name.into(), value.into())).into();
        let process = backend.launch(&launch).await?;

        let (near, far) = tokio::io::duplex(64 * 1024);
        let (from_driver, to_driver) = tokio::io::split(far);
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
            let (mut control, _gone) = (process.control, gone);
            let ended = tokio::select! {
                ended = lanes::carry(process.stdout, process.stdin, near, move |lane| proxy.clone().serve(lane)) => ended,
                ended = screen(from_driver, to_playwright) => ended,
                _ = &mut dispatch => Err(io::Error::other("its driver sent something unexpected")),
                () = stop.cancelled() => Ok(()),
            };
            why.get_or_init(|| match ended {
                Ok(()) => "it was closed".into(),
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    "its container ended".into()
                }
                Err(error) => error.to_string(),
            });
            stop.cancel();
            dispatch.abort();
            control.kill().await;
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

/// Passes on the driver's messages that are of use and of a sane size.
async fn screen(
    mut from_driver: impl AsyncRead + Unpin,
    mut to_playwright: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Envelope {
        method: Option<String>,
    }
    let mut budget = OBJECT_BUDGET;
    loop {
        let length = from_driver.read_u32_le().await?;
        if length as usize > MAX_MESSAGE_BYTES {
            // An ordinary page can cause one, with a large data: URL or WebSocket message.
            tokio::io::copy(&mut (&mut from_driver).take(length.into()), &mut tokio::io::sink())
                .await?;
            continue;
        }
        let mut message = vec![0; length as usize];
        from_driver.read_exact(&mut message).await?;
        let values = message.iter().filter(|byte| b",[{".contains(byte)).count();
        match serde_json::from_slice::<Envelope>(&message)?.method.as_deref() {
            Some(event) if !EVENTS.split(' ').any(|needed| needed == event) => continue,
            _ if values > MAX_MESSAGE_VALUES => continue,
            Some("__create__" | "__adopt__") => {
                let left = budget.checked_sub(message.len() + 32 * values);
                budget = left.ok_or_else(|| {
                    io::Error::other("its pages made too many frames, tabs or dialogs")
                })?;
            }
            _ => {}
        }
        to_playwright.write_u32_le(length).await?;
        to_playwright.write_all(&message).await?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn framed(message: &str) -> Vec<u8> {
        [&(message.len() as u32).to_le_bytes(), message.as_bytes()].concat()
    }

    async fn passed(bytes: &[u8]) -> (Vec<u8>, String) {
        let mut passed = Vec::new();
        let complaint = screen(bytes, &mut passed).await.unwrap_err();
        (passed, complaint.to_string())
    }

    #[tokio::test]
    async fn the_driver_cannot_make_us_hold_much() {
        let (answer, noise) = (framed(r#"{"id":1}"#), framed(r#"{"method":"console"}"#));
        let wide =
            framed(&format!(r#"{{"id":2,"result":[{}0]}}"#, "0,".repeat(MAX_MESSAGE_VALUES)));
        assert_eq!(passed(&[noise, wide, answer.clone()].concat()).await.0, answer);
        let long = framed(&format!(r#"{{"id":2,"result":"{}"}}"#, "x".repeat(MAX_MESSAGE_BYTES)));
        assert_eq!(passed(&[long, answer.clone(), vec![0xff; 8]].concat()).await.0, answer);
        let object =
            framed(&format!(r#"{{"method":"__create__","params":"{}"}}"#, "x".repeat(1 << 20)));
        let (kept, complaint) = passed(&object.repeat(20)).await;
        assert!(kept.len() < OBJECT_BUDGET && complaint.contains("too many"));
    }
}
