//! The browser as one screen: the newest tab, or a dialog if one is open.

use std::{
    collections::VecDeque,
    fmt,
    future::ready,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_tools::{Allowlist, Error, ErrorKind, Refusal, explain_refusal};
use futures_util::FutureExt;
use playwright_rs::{
    BrowserContext, GotoOptions, LaunchOptions, Page, WaitUntil,
    protocol::{
        AcceptDownloads, BrowserContextOptions, Caret, Dialog, ProxySettings, ScreenshotOptions,
        Viewport,
    },
};
use sandbox_core::Backend;
use sandbox_egress::Proxy;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::{sync::Notify, time::timeout};
use url::Url;

use crate::{
    Action,
    action::{self, Kind, Point},
    driver::{Attempt, CHROMIUM, Driver, PROXY_PORT, attempt},
    lock,
    stage::dialog,
    tab::perform::{Shortcut, perform},
    tab::{Element, Tab},
};

const START_TIME: Duration = Duration::from_secs(90);
const LOAD_TIME: Duration = Duration::from_secs(20);
const CALL_TIME: Duration = Duration::from_secs(10);
const MAX_TABS: usize = 8;
const FLAGS: [&str; 3] = [
    // Frames then share their page's process, so the element under the pointer can be found in any.
    "--disable-site-isolation-trials",
    "--disable-smooth-scrolling",
    "--disable-gpu",
];

/// Chromium in a locked-down container, which reaches only what its allowlist admits.
///
/// Every call returns in bounded time. After a crash, or a page that stops answering, each call
/// fails with [`ErrorKind::BrowserLost`]. Clones share one browser, and dropping the last removes
/// its container.
#[derive(Clone)]
pub struct Browser(Arc<Inner>);

struct Inner {
    driver: Driver,
    proxy: Arc<Proxy>,
    chromium: playwright_rs::Browser,
    context: BrowserContext,
    dialogs: Arc<Dialogs>,
    screen: tokio::sync::Mutex<Screen>,
}

#[derive(Default)]
struct Dialogs {
    open: Mutex<VecDeque<Dialog>>,
    opened: Notify,
}

#[derive(Default)]
struct Screen {
    /// The last is in front.
    tabs: Vec<Tab>,
    /// Where dialogs are drawn, and whether the first that is open has been.
    stage: Option<Tab>,
    is_drawn: bool,
    last_shot: Vec<u8>,
    /// A load was stopped, and the model has not been told.
    was_stopped: bool,
}

fn context_options() -> BrowserContextOptions {
    let (width, height) = Browser::SCREEN;
    let options = BrowserContextOptions::builder().viewport(Viewport { width, height });
    options.accept_downloads(AcceptDownloads::Deny).locale("en-US".into()).build()
}

/// The driver's messages go on to a log of its calls.
fn first_line(error: &playwright_rs::Error) -> String {
    format!("{:.300}", error.to_string().lines().next().unwrap_or_default())
}

impl Browser {
    /// The screen's width and height, in pixels.
    pub const SCREEN: (u32, u32) = action::SCREEN;

    /// Starts a browser with one blank tab. The first use builds its image.
    pub async fn launch(backend: &impl Backend, allowlist: Allowlist) -> Result<Self, Error> {
        let proxy = Arc::new(Proxy::new(allowlist.into()));
        let (driver, connection) = Driver::start(backend, proxy.clone()).await?;
        let dialogs = Arc::new(Dialogs::default());
        let open = async {
            // Chromium would otherwise go straight to loopback, which in there is not the host's.
            let relay =
                ProxySettings::new(format!("http://127.0.0.1:{PROXY_PORT}")).bypass("<-loopback>");
            let options =
                LaunchOptions::new().executable_path(CHROMIUM.into()).headless(true).proxy(relay);
            let options = options.chromium_sandbox(false).args(FLAGS.map(String::from).into());
            let chromium = Driver::playwright(&connection)
                .await?
                .chromium()
                .launch_with_options(options)
                .await?;
            let context = chromium.new_context_with_options(context_options()).await?;
            context.add_init_script(include_str!("../../guest/selects.js")).await?;
            let dialogs = dialogs.clone();
            context
                .on_dialog(move |dialog| {
                    lock(&dialogs.open).push_back(dialog);
                    dialogs.opened.notify_waiters();
                    ready(Ok(()))
                })
                .await?;
            context.new_page().await?;
            Ok::<_, playwright_rs::Error>((chromium, context))
        };
        let error = match driver.unless_lost(attempt(START_TIME, open)).await {
            Ok(Attempt::Done((chromium, context))) => {
                let screen = Default::default();
                return Ok(Self(Arc::new(Inner {
                    driver,
                    proxy,
                    chromium,
                    context,
                    dialogs,
                    screen,
                })));
            }
            Ok(Attempt::Failed(error)) => driver
                .give_up(&format!("it did not start: {}", first_line(&error)))
                .with_source(error),
            Ok(Attempt::TimedOut) => driver.give_up("it did not start in time"),
            Err(error) => error,
        };
        driver.close().await;
        Err(error)
    }

    /// Opens a page in the tab in front, and returns once it has begun to arrive.
    pub async fn goto(&self, url: &Url) -> Result<(), Error> {
        let failed = |why: &dyn fmt::Display| {
            Error::new(ErrorKind::Page, format!("cannot open {url}: {why}"))
        };
        if let Err(refusal) = self.0.proxy.admit(url).await {
            let message = explain_refusal(&refusal).prefixed(format!("cannot open {url}: "));
            return Err(Error::from_message(ErrorKind::Page, message).with_source(refusal));
        }
        let mut screen = self.0.screen.lock().await;
        let tab = self.bounded(CALL_TIME, self.front_tab(&mut screen)).await?;
        let options = GotoOptions::new().wait_until(WaitUntil::Commit).timeout(LOAD_TIME);
        let going = self.until_dialog(tab.page.goto(url.as_str(), options));
        match self.bounded(LOAD_TIME + CALL_TIME, going.map(Ok)).await? {
            Some(Err(error)) => {
                self.bounded(CALL_TIME, tab.send("Page.stopLoading", json!({}))).await?;
                Err(failed(&format_args!("{}; check that the site is up", first_line(&error)))
                    .with_source(error))
            }
            Some(Ok(Some(response))) if response.headers().contains_key(Proxy::OWN_REPLY) => {
                Err(failed(match response.status() {
                    403 => &"it redirects to a host that is not allowed",
                    _ => &"nothing answered; check that the site is up",
                }))
            }
            _ => Ok(()),
        }
    }

    /// Does one action. Nobody is asked: approval belongs to the [`agent`](crate::agent).
    pub async fn act(&self, action: &Action) -> Result<(), Error> {
        let keys = action.validate().map_err(|why| Error::new(ErrorKind::InvalidInput, why))?;
        let characters = if let Kind::Type { text } = &action.kind { text.len() as u32 } else { 0 };
        let allowed = 2 * CALL_TIME + Duration::from_millis(20) * characters;
        let mut screen = self.0.screen.lock().await;
        let act = async {
            if let Some((stage, dialog)) = self.dialog(&mut screen).await? {
                perform(stage.clone(), action.kind.clone(), keys).await?;
                if let Some((accepted, text)) = dialog::answer(&stage).await? {
                    lock(&self.0.dialogs.open).pop_front();
                    screen.is_drawn = false;
                    // This fails if the page has gone meanwhile, and the dialog with it.
                    let _ = if accepted {
                        dialog.accept(text.as_deref()).await
                    } else {
                        dialog.dismiss().await
                    };
                }
                return Ok(());
            }
            let tab = self.front_tab(&mut screen).await?;
            let work = match Shortcut::of(&action.kind, &keys) {
                Some(Shortcut::NextTab) => {
                    screen.tabs.rotate_left(1);
                    return Ok(());
                }
                Some(shortcut) => shortcut.perform(tab.clone(), screen.tabs.len() > 1).boxed(),
                None => perform(tab.clone(), action.kind.clone(), keys).boxed(),
            };
            // An action that opens a dialog ends only once that is answered, so it goes on alone.
            let work = tokio::spawn(attempt(Duration::from_secs(3600), work));
            let outcome = self.until_dialog(work).await.and_then(Result::ok);
            match outcome {
                Some(Attempt::Failed(error)) if !self.is_leaving(&tab.page).await => Err(error),
                _ => Ok(()),
            }
        };
        self.bounded(allowed, act).await
    }

    /// Gives the screen as a PNG, after waiting up to 3 s for the page to settle.
    pub async fn screenshot(&self) -> Result<Vec<u8>, Error> {
        let mut screen = self.0.screen.lock().await;
        let options = || ScreenshotOptions::builder().caret(Caret::Initial).build();
        let shoot = async {
            let mut is_retry = false;
            loop {
                if let Some((stage, _)) = self.dialog(&mut screen).await? {
                    return stage.page.screenshot(options()).await;
                }
                let tab = self.front_tab(&mut screen).await?;
                let shot = async {
                    tab.settle().await;
                    attempt(LOAD_TIME, tab.page.screenshot(options())).await
                };
                match self.until_dialog(shot).await {
                    // A dialog or a tab has opened, or this one has closed.
                    None => {}
                    Some(_) if !is_same(&self.front_tab(&mut screen).await?.page, &tab.page) => {}
                    Some(Attempt::Done(png)) => {
                        screen.last_shot.clone_from(&png);
                        return Ok(png);
                    }
                    Some(Attempt::Failed(error)) if is_retry => return Err(error),
                    Some(Attempt::Failed(_)) => is_retry = true,
                    // A load that never ends holds screenshots up.
                    Some(Attempt::TimedOut) => {
                        tab.send("Page.stopLoading", json!({})).await?;
                        (screen.was_stopped, is_retry) = (true, true);
                    }
                }
            }
        };
        self.bounded(LOAD_TIME + CALL_TIME, shoot).await
    }

    /// The address of the tab in front, or of the page whose dialog is open.
    pub async fn url(&self) -> Result<String, Error> {
        let asking = lock(&self.0.dialogs.open).front().and_then(Dialog::page);
        let page = match asking {
            Some(page) => page,
            None => {
                self.bounded(CALL_TIME, self.front_tab(&mut *self.0.screen.lock().await))
                    .await?
                    .page
            }
        };
        Ok(format!("{:.2000}", page.url()))
    }

    /// Evaluates JavaScript in the tab in front. The page can influence the answer.
    pub async fn evaluate<T: DeserializeOwned>(&self, expression: &str) -> Result<T, Error> {
        let tab = self.bounded(CALL_TIME, self.front_tab(&mut *self.0.screen.lock().await)).await?;
        let value = self.until_dialog(tab.page.evaluate(expression, None::<&()>));
        let failed = |why: &str| Error::new(ErrorKind::Page, format!("the script failed: {why}"));
        match self.bounded(CALL_TIME, value.map(Ok)).await? {
            Some(Ok(value)) => Ok(value),
            Some(Err(error)) => Err(failed(&first_line(&error)).with_source(error)),
            None => Err(failed("a dialog is open; answer it first")),
        }
    }

    /// Each destination that the allowlist has refused, once, up to 1,000.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.0.proxy.refusals()
    }

    /// Ends the browser, and returns once its container is gone.
    pub async fn close(&self) {
        self.0.driver.close().await;
    }

    pub(crate) async fn take_stopped(&self) -> bool {
        std::mem::take(&mut self.0.screen.lock().await.was_stopped)
    }

    pub(crate) fn proxy(&self) -> &Proxy {
        &self.0.proxy
    }

    /// The element at a point or in focus, if the page will say, and any dialog that it is in.
    pub(crate) async fn element(
        &self,
        at: Option<Point>,
    ) -> Result<(Option<Element>, Option<String>), Error> {
        let mut screen = self.0.screen.lock().await;
        let find = async {
            let (tab, message) = match self.dialog(&mut screen).await? {
                Some((stage, dialog)) => (stage, Some(format!("{:.200}", dialog.message()))),
                None => (self.front_tab(&mut screen).await?, None),
            };
            Ok((timeout(CALL_TIME / 2, tab.element(at)).await.ok().and_then(Result::ok), message))
        };
        self.bounded(2 * CALL_TIME, find).await
    }

    async fn bounded<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = playwright_rs::Result<T>>,
    ) -> Result<T, Error> {
        let driver = &self.0.driver;
        match driver.unless_lost(attempt(limit, work)).await? {
            Attempt::Done(done) => Ok(done),
            Attempt::Failed(error) => Err(driver
                .give_up(&format!("it crashed ({})", first_line(&error)))
                .with_source(error)),
            Attempt::TimedOut => Err(driver.give_up("the page stopped answering")),
        }
    }

    /// Gives `None` as soon as a dialog is open, since that stops its page.
    async fn until_dialog<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let opened = pin!(self.0.dialogs.opened.notified());
        if !lock(&self.0.dialogs.open).is_empty() {
            return None;
        }
        tokio::select! {
            done = work => Some(done),
            () = opened => None,
        }
    }

    /// A click that closes its own tab fails just before we hear that the tab has closed.
    async fn is_leaving(&self, page: &Page) -> bool {
        tokio::time::sleep(Duration::from_millis(200)).await;
        page.is_closed() && self.0.chromium.is_connected()
    }

    /// Catches up with the tabs that have opened and closed.
    async fn front_tab(&self, screen: &mut Screen) -> playwright_rs::Result<Tab> {
        let context = &self.0.context;
        loop {
            screen.tabs.retain(|tab| !tab.page.is_closed());
            let is_new = |page: &Page| {
                !page.is_closed() && !screen.tabs.iter().any(|tab| is_same(&tab.page, page))
            };
            match (context.pages().into_iter().find(is_new), screen.tabs.last()) {
                (Some(page), _) if screen.tabs.len() == MAX_TABS => page.close().await?,
                (Some(page), _) => match Tab::new(context, page.clone()).await {
                    Err(_) if self.is_leaving(&page).await => {}
                    tab => screen.tabs.push(tab?),
                },
                (None, Some(tab)) => return Ok(tab.clone()),
                (None, None) => {
                    screen.tabs.push(Tab::new(context, context.new_page().await?).await?)
                }
            }
        }
    }

    /// The first open dialog, and the page on which it has been drawn.
    async fn dialog(&self, screen: &mut Screen) -> playwright_rs::Result<Option<(Tab, Dialog)>> {
        let Some(dialog) = lock(&self.0.dialogs.open).front().cloned() else { return Ok(None) };
        let stage = match &screen.stage {
            Some(stage) => stage.clone(),
            None => {
                let context = self.0.chromium.new_context_with_options(context_options()).await?;
                screen.stage.insert(Tab::new(&context, context.new_page().await?).await?).clone()
            }
        };
        if !screen.is_drawn {
            dialog::draw(&stage, &dialog, &screen.last_shot).await?;
            screen.is_drawn = true;
        }
        Ok(Some((stage, dialog)))
    }
}

fn is_same(a: &Page, b: &Page) -> bool {
    use playwright_rs::server::channel_owner::ChannelOwner;
    a.guid() == b.guid()
}

impl fmt::Debug for Browser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Browser").field("proxy", &self.0.proxy).finish_non_exhaustive()
    }
}
