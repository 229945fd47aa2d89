//! One tab, through Chromium's own protocol: when it has settled, its picture, and its history.

mod element;
mod events;
mod nodes;
mod perform;

use std::{
    collections::{HashMap, HashSet},
    ops::Deref,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_tools::Credentials;
use base64::{Engine, prelude::BASE64_STANDARD};
use playwright_rs::{
    BrowserContext, Page, protocol::CDPSession, server::channel_owner::ChannelOwner,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::{element::Element, nodes::Object, perform::Shortcut};
use crate::{
    fault::{Fault, Result},
    inbox::{Inbox, Node},
    lock,
};

/// The number of the tab on which stand-ins are drawn.
pub(crate) const STAGE: usize = 0;
const SETTLE_TIME: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Tab(Arc<Parts>);

impl Deref for Tab {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

pub(crate) struct Parts {
    pub(crate) page: Page,
    /// What a model knows it by.
    pub(crate) number: usize,
    pub(crate) inbox: Arc<Inbox>,
    session: CDPSession,
    /// The id of its outermost frame, which outlasts every page in it.
    frame: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// For each recent request, when we heard of it and whether it has ended.
    requests: HashMap<String, (Instant, bool)>,
    /// The id and the address of the latest requests for documents.
    documents: Vec<(String, url::Url)>,
    /// For the next challenge.
    credentials: Option<Credentials>,
    known: Known,
}

/// What we remember of the elements of one page. Their ids mean nothing on the next.
#[derive(Default, Clone)]
pub(crate) struct Known {
    page: String,
    /// By the number in each reference of the latest snapshot.
    pub(crate) references: HashMap<u32, Node>,
    /// Fields that have been secret. One whose "show password" is pressed still is.
    pub(crate) secret: HashSet<i64>,
}

impl Tab {
    pub(crate) async fn new(
        context: &BrowserContext,
        page: Page,
        number: usize,
        inbox: Arc<Inbox>,
    ) -> Result<Self> {
        let session = context.new_cdp_session(&page).await?;
        let target = session.send("Target.getTargetInfo", None).await?;
        let frame = text(&target["result"]["targetInfo"]["targetId"]).into();
        let state = Mutex::default();
        let tab = Self(Arc::new(Parts { page, number, inbox, session, frame, state }));
        tab.listen();
        Ok(tab)
    }

    pub(crate) fn is(&self, page: &Page) -> bool {
        self.page.guid() == page.guid()
    }

    pub(crate) fn is_stage(&self) -> bool {
        self.number == STAGE
    }

    /// The page that was last asked for, which may be where another redirected to.
    pub(crate) fn last_document(&self) -> Option<url::Url> {
        lock(&self.state).documents.first().map(|(_, url)| url.clone())
    }

    /// For a moment between two pages, Chromium turns some calls away. Those are made again.
    pub(crate) async fn send(&self, method: &str, parameters: Value) -> Result<Value> {
        let deadline = Instant::now() + SETTLE_TIME;
        let is_early = |error: &playwright_rs::Error| {
            error.to_string().contains("Not attached to an active page")
                && Instant::now() < deadline
        };
        loop {
            match self.session.send(method, Some(parameters.clone())).await {
                Err(error) if is_early(&error) => sleep(Duration::from_millis(10)).await,
                reply => return Ok(take(reply?, "/result")),
            }
        }
    }

    /// Its title, its context and so on. This is answered even while the page is busy.
    pub(crate) async fn target(&self) -> Result<Value> {
        Ok(take(self.send("Target.getTargetInfo", json!({})).await?, "/targetInfo"))
    }

    /// A script context beside the page's own, whose built-ins the page cannot replace.
    async fn world(&self, frame: &str) -> Result<Value> {
        let world = json!({"frameId": frame, "worldName": "atlas"});
        Ok(take(self.send("Page.createIsolatedWorld", world).await?, "/executionContextId"))
    }

    async fn evaluate(&self, script: &str) -> Result<Value> {
        self.evaluate_in(&self.frame, script).await
    }

    pub(crate) async fn evaluate_in(&self, frame: &str, script: &str) -> Result<Value> {
        let world = self.world(frame).await?;
        let call = json!({"expression": script, "contextId": world, "awaitPromise": true});
        Ok(take(self.send("Runtime.evaluate", call).await?, "/result/value"))
    }

    /// Waits until the page has loaded and is still, but not for long: some pages never are.
    /// Tells whether nothing at all happened meanwhile.
    pub(crate) async fn settle(&self) -> bool {
        let began = Instant::now();
        let is_loading = || {
            let is_open =
                |(heard, ended): &(Instant, bool)| !ended && heard.elapsed() < SETTLE_TIME;
            lock(&self.state).requests.values().any(is_open) || self.inbox.awaits_tab(SETTLE_TIME)
        };
        let wait = async {
            let mut is_first_look = true;
            while !self.page.is_closed() {
                let was_loading = is_loading();
                let state =
                    self.evaluate(include_str!("../../guest/settle.js")).await.unwrap_or_default();
                if (state == "idle" || state == "still") && !was_loading && !is_loading() {
                    let has_asked =
                        lock(&self.state).requests.values().any(|(heard, _)| *heard >= began);
                    return state == "idle" && is_first_look && !has_asked;
                }
                is_first_look = false;
                sleep(Duration::from_millis(10)).await;
            }
            false
        };
        timeout(SETTLE_TIME, wait).await.unwrap_or(false)
    }

    /// The screen as a PNG. Playwright's own call takes half as long again.
    pub(crate) async fn capture(&self) -> Result<Vec<u8>> {
        let shot = self.send("Page.captureScreenshot", json!({"optimizeForSpeed": true})).await?;
        let png = BASE64_STANDARD.decode(text(&shot["data"]));
        png.map_err(|error| Fault::Refused(format!("the screenshot is broken: {error}")))
    }

    /// What is known of the page that is in the tab now.
    pub(crate) async fn known(&self) -> Result<Known> {
        let page =
            self.evaluate("globalThis[Symbol.for('page')] ??= String(Math.random())").await?;
        let known = &mut lock(&self.state).known;
        if page != known.page {
            *known = Known { page: text(&page).into(), ..Known::default() };
        }
        Ok(known.clone())
    }

    pub(crate) fn remember(&self, known: Known) {
        lock(&self.state).known = known;
    }

    /// Moves through the history, and tells whether there was anywhere to go.
    async fn travel(&self, steps: i64) -> Result<bool> {
        let history = self.send("Page.getNavigationHistory", json!({})).await?;
        let index = history["currentIndex"].as_i64().unwrap_or(0).saturating_add(steps);
        let entry = take(history, &format!("/entries/{index}"));
        if entry.is_null() || entry["url"] == "about:blank" {
            return Ok(false);
        }
        self.send("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await?;
        Ok(true)
    }
}

fn take(mut value: Value, pointer: &str) -> Value {
    value.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
