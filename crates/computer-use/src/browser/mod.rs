//! The browser as one screen, whose every call returns in bounded time.

mod acting;
mod builder;
mod elements;
mod looking;
mod screen;

use std::{fmt, sync::Arc, time::Duration};

use agent_tools::{Allowlist, Credentials, Error, ErrorKind, Refusal};
use futures_util::FutureExt;
use playwright_rs::{GotoOptions, WaitUntil, protocol::CDPSession};
use sandbox_core::{Backend, Message};
use sandbox_egress::Proxy;
use serde::de::DeserializeOwned;
use serde_json::json;
use url::Url;

pub use self::builder::BrowserBuilder;
use self::screen::Screen;
pub(crate) use self::{
    elements::Target,
    looking::Anchor,
    screen::{Overlay, Upload},
};
use crate::{
    action,
    downloads::Downloads,
    driver::Driver,
    fault::{self, Fault, within},
    inbox::Inbox,
    lock,
    tab::Tab,
};

const LOAD_TIME: Duration = Duration::from_secs(20);
const CALL_TIME: Duration = Duration::from_secs(10);

/// Chromium in a locked-down container, which reaches only what its allowlist admits.
///
/// Every call returns in bounded time. After a crash, or a page that stops answering, each call
/// fails with [`ErrorKind::BrowserLost`]. Clones share one browser, and dropping the last removes
/// its container.
#[derive(Clone)]
pub struct Browser(Arc<Inner>);

struct Inner {
    driver: Driver,
    /// Speaks to Chromium itself, and not to a tab.
    session: CDPSession,
    inbox: Arc<Inbox>,
    downloads: Downloads,
    settings: BrowserBuilder,
    screen: tokio::sync::Mutex<Screen>,
}

impl Browser {
    /// The screen's width and height, in pixels.
    pub const SCREEN: (u32, u32) = action::SCREEN;

    /// Starts a browser with one blank tab. The first use builds its image.
    pub async fn launch(backend: &impl Backend, allowlist: Allowlist) -> Result<Self, Error> {
        Self::builder(allowlist).launch(backend).await
    }

    /// Opens a page in the tab in front, and returns once it has begun to arrive. A user name and
    /// password in the URL answer the site's HTTP authentication.
    pub async fn goto(&self, url: &Url) -> Result<(), Error> {
        let (inbox, credentials) = (&self.0.inbox, Credentials::of(url));
        let url = &Credentials::removed_from(url);
        let failed = |message| Error::from_message(ErrorKind::Page, message);
        let heading = format!("cannot open {}: ", inbox.shown(url.as_str(), 200));
        if let Err(refusal) = inbox.proxy.admit(url).await {
            let refusal = inbox.secrets.hide_in(&refusal);
            return Err(failed(refusal.explain().prefixed(heading)).with_source(refusal));
        }
        let mut screen = self.0.screen.lock().await;
        let prepare = async {
            screen.dismiss().await;
            let tab = screen.front_tab().await?;
            if let Some(credentials) = credentials {
                tab.offer(credentials).await?;
            }
            Ok(tab)
        };
        let tab = self.bounded(CALL_TIME, prepare).await?;
        let options = GotoOptions::new().wait_until(WaitUntil::Commit).timeout(LOAD_TIME);
        let going = inbox.until_dialog(tab.page.goto(url.as_str(), options));
        match self.bounded(LOAD_TIME + CALL_TIME, going.map(Ok)).await? {
            Some(Err(error)) if error.to_string().contains("Download is starting") => Ok(()),
            Some(Err(error)) => {
                self.bounded(CALL_TIME, tab.send("Page.stopLoading", json!({}))).await?;
                let last = tab.last_document().filter(|last| inbox.proxy.failure(last).is_some());
                let message =
                    inbox.cannot_open(last.as_ref().unwrap_or(url), &inbox.first_line(&error));
                Err(failed(message).with_source(error))
            }
            Some(Ok(Some(response))) if response.headers().contains_key(Proxy::OWN_REPLY) => {
                Err(failed(match response.status() {
                    403 => Message::from("it redirects to a host that is not allowed")
                        .prefixed(heading),
                    _ => inbox.cannot_open(
                        &response.url().parse().unwrap_or(url.clone()),
                        "nothing answered",
                    ),
                }))
            }
            _ => Ok(()),
        }
    }

    /// The address of the tab in front, or of the page whose dialog is open.
    pub async fn url(&self) -> Result<String, Error> {
        let page = match self.0.inbox.dialog().and_then(|dialog| dialog.page()) {
            Some(page) => page,
            None => self.front_tab().await?.page.clone(),
        };
        Ok(self.0.inbox.shown_url(&page.url(), 2000))
    }

    /// Evaluates JavaScript in the tab in front. The page can influence the answer, and no secret
    /// is hidden in it.
    pub async fn evaluate<T: DeserializeOwned>(&self, expression: &str) -> Result<T, Error> {
        let (tab, inbox) = (self.front_tab().await?, &self.0.inbox);
        let value = inbox.until_dialog(tab.page.evaluate(expression, None::<&()>));
        let failed = |why: &str| Error::new(ErrorKind::Page, format!("the script failed: {why}"));
        match self.bounded(CALL_TIME, value.map(Ok)).await? {
            Some(Ok(value)) => Ok(value),
            Some(Err(error)) => Err(failed(&inbox.first_line(&error)).with_source(error)),
            None => Err(failed("a dialog is open; answer it first")),
        }
    }

    /// Each destination that the allowlist has refused, once, up to 1,000.
    pub fn refusals(&self) -> Vec<Refusal> {
        let Inbox { proxy, secrets, .. } = &*self.0.inbox;
        proxy.refusals().iter().map(|refusal| secrets.hide_in(refusal)).collect()
    }

    /// Takes the news of what the screen does not show: a download, a page that did not load, or
    /// something that the browser would not do. It waits up to 10 s for downloads to end.
    pub async fn notices(&self) -> Vec<Message> {
        self.0.downloads.wait().await;
        if lock(&self.0.inbox.tab_opened).take().is_some() {
            self.0.inbox.notice("A new tab has no page yet; wait, if you expect one or a download");
        }
        self.0.inbox.take_notices()
    }

    /// Ends the browser, and returns once its container is gone.
    pub async fn close(&self) {
        self.0.driver.close().await;
    }

    pub(crate) fn inbox(&self) -> &Inbox {
        &self.0.inbox
    }

    pub(crate) fn settings(&self) -> &BrowserBuilder {
        &self.0.settings
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.0.driver.is_lost()
    }

    async fn front_tab(&self) -> Result<Tab, Error> {
        self.bounded(CALL_TIME, self.0.screen.lock().await.front_tab()).await
    }

    /// A call that fails loses the browser only if that no longer works.
    async fn bounded<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = fault::Result<T>>,
    ) -> Result<T, Error> {
        let Inner { driver, session, inbox, .. } = &*self.0;
        match driver.unless_lost(within(limit, work)).await? {
            Ok(done) => Ok(done),
            Err(Fault::Refused(why)) => Err(Error::new(ErrorKind::Page, why)),
            Err(Fault::TimedOut) => Err(driver.give_up("the page stopped answering")),
            Err(Fault::Driver(error)) => {
                let why = inbox.first_line(&error);
                let probe = async { Ok(session.send("Browser.getVersion", None).await?) };
                let answers = driver.unless_lost(within(CALL_TIME, probe)).await?.is_ok();
                Err(match answers && !why.contains("crashed") {
                    true => {
                        Error::new(ErrorKind::Page, format!("the browser could not do that: {why}"))
                    }
                    false => driver.give_up(&format!("it crashed ({why})")),
                }
                .with_source(error))
            }
        }
    }
}

impl fmt::Debug for Browser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Browser").field("proxy", &self.0.inbox.proxy).finish_non_exhaustive()
    }
}
