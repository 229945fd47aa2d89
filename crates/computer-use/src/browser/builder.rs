//! A browser's settings, and its start.

use std::{future::ready, sync::Arc, time::Duration};

use agent_tools::{Allowlist, Error, ErrorKind};
use playwright_rs::{
    LaunchOptions,
    api::IgnoreDefaultArgs,
    protocol::{AcceptDownloads, CDPSession, ProxySettings},
    server::connection::Connection,
};
use sandbox_core::{Backend, InputFile, Message, OutDir, Setting};
use sandbox_egress::Proxy;
use sandbox_egress::Secrets;

use super::{
    Browser, Inner,
    screen::{Screen, context_options},
};
use crate::{
    downloads::Downloads,
    driver::{CHROMIUM, Driver, PROXY_PORT},
    fault::{self, Fault, within},
    inbox::Inbox,
    lock,
};

const START_TIME: Duration = Duration::from_secs(90);
const MAX_UPLOAD_MB: u64 = 200;
const MAX_UPLOAD_FILES: usize = 100;
const FLAGS: [&str; 3] = [
    // Frames then share their page's process, so the element under the pointer can be found in any.
    "--disable-site-isolation-trials",
    "--disable-smooth-scrolling",
    "--disable-gpu",
];

/// What a [`Browser`] may do besides showing pages. By default, nothing.
#[derive(Debug, Clone)]
#[must_use]
pub struct BrowserBuilder {
    allowlist: Allowlist,
    downloads: Option<OutDir>,
    pub(crate) uploads: Vec<InputFile>,
    pub(crate) secrets: Secrets,
    authorities: String,
}

impl Browser {
    /// The settings of a browser that reaches what `allowlist` admits.
    pub fn builder(allowlist: Allowlist) -> BrowserBuilder {
        let (downloads, uploads, secrets, authorities) = Default::default();
        BrowserBuilder { allowlist, downloads, uploads, secrets, authorities }
    }
}

impl BrowserBuilder {
    /// Saves downloads in `downloads/` there: up to 200 files, of 100 MB each and 1,000 MB in all.
    pub fn downloads(self, out: OutDir) -> Self {
        Self { downloads: Some(out), ..self }
    }

    /// Offers these in a page's file chooser: up to 100 files, of 200 MB in all. Each enters the
    /// container only when it is uploaded.
    pub fn uploads(mut self, files: impl IntoIterator<Item = InputFile>) -> Result<Self, Error> {
        self.uploads.extend(files);
        let bytes: u64 = self.uploads.iter().map(InputFile::size).sum::<Result<_, _>>()?;
        if self.uploads.len() > MAX_UPLOAD_FILES || bytes > MAX_UPLOAD_MB << 20 {
            let limit = format!(
                "may give a browser {MAX_UPLOAD_FILES} files, of {MAX_UPLOAD_MB} MB in all; give fewer"
            );
            return Err(Error::from_message(
                ErrorKind::InvalidInput,
                Message::about(Setting::FILES, limit),
            ));
        }
        Ok(self)
    }

    /// Types a secret's value for `{{NAME}}` in a field of its host, which is allowed too. Where a
    /// page shows the value, it is hidden from text and pictures.
    pub fn secrets(mut self, secrets: Secrets) -> Result<Self, Error> {
        self.allowlist =
            secrets.hosts().try_fold(self.allowlist, |list, (_, host)| list.allow(host))?;
        Ok(Self { secrets, ..self })
    }

    /// Trusts the certificate authorities in this PEM text, beside the public ones.
    pub fn trust(mut self, pem: &str) -> Result<Self, Error> {
        if !pem.contains("-----BEGIN CERTIFICATE-----") {
            let message =
                Message::about(Setting::TRUST, "has no certificate in PEM; export it as Base-64");
            return Err(Error::from_message(ErrorKind::InvalidInput, message));
        }
        self.authorities += pem;
        Ok(self)
    }

    /// Starts a browser with one blank tab. The first use builds its image.
    pub async fn launch(&self, backend: &dyn Backend) -> Result<Browser, Error> {
        let proxy = Arc::new(Proxy::new(self.allowlist.clone().into()));
        let inbox = Arc::new(Inbox::new(proxy.clone(), self.secrets.clone()));
        let (driver, connection) = Driver::start(backend, proxy).await?;
        let start = async {
            if !self.authorities.is_empty() {
                driver.trust(&self.authorities).await?;
            }
            let opening = within(START_TIME, self.open(&driver, &connection, &inbox));
            driver.unless_lost(opening).await?.map_err(|fault| match fault {
                Fault::Driver(error) => driver
                    .give_up(&format!("it did not start: {}", inbox.first_line(&error)))
                    .with_source(error),
                _ => driver.give_up("it did not start in time"),
            })
        };
        match start.await {
            Ok((session, screen, downloads)) => {
                let (screen, settings) = (screen.into(), self.clone());
                Ok(Browser(Arc::new(Inner { driver, session, inbox, downloads, settings, screen })))
            }
            Err(error) => {
                driver.close().await;
                Err(error)
            }
        }
    }

    async fn open(
        &self,
        driver: &Driver,
        connection: &Arc<Connection>,
        inbox: &Arc<Inbox>,
    ) -> fault::Result<(CDPSession, Screen, Downloads)> {
        // Chromium would otherwise go straight to loopback, which in there is not the host's.
        let relay =
            ProxySettings::new(format!("http://127.0.0.1:{PROXY_PORT}")).bypass("<-loopback>");
        let options = LaunchOptions::new()
            .executable_path(CHROMIUM.into())
            .headless(true)
            .proxy(relay)
            .chromium_sandbox(false)
            .args(FLAGS.map(String::from).into())
            .ignore_default_args(IgnoreDefaultArgs::Array(vec!["--hide-scrollbars".into()]));
        let playwright = Driver::playwright(connection).await?;
        let chromium = playwright.chromium().launch_with_options(options).await?;
        let options = context_options().accept_downloads(AcceptDownloads::Deny);
        let options = options.permissions(vec!["clipboard-write".into()]).build();
        let context = chromium.new_context_with_options(options).await?;
        context.add_init_script(include_str!("../../guest/page.js")).await?;
        let (for_dialogs, for_tabs) = (inbox.clone(), inbox.clone());
        context
            .on_dialog(move |dialog| {
                for_dialogs.add_dialog(dialog);
                ready(Ok(()))
            })
            .await?;
        context
            .on_page(move |_| {
                lock(&for_tabs.tab_opened).take();
                ready(Ok(()))
            })
            .await?;

        let session = chromium.new_browser_cdp_session().await?;
        let mut screen = Screen::new(chromium, context, inbox.clone(), self.uploads.clone());
        let context = screen.front_tab().await?.target().await?["browserContextId"].take();
        let (workspace, out) = (driver.workspace.clone(), self.downloads.clone());
        let (downloads, saving) =
            Downloads::watch(session.clone(), context, workspace, out, inbox.clone()).await?;
        driver.keep(saving);
        Ok((session, screen, downloads))
    }
}
