//! One tab: when it has settled, and what is under the pointer or in focus.

pub(crate) mod perform;

use std::{
    collections::HashMap,
    fmt,
    future::ready,
    sync::{Arc, Mutex},
    time::Duration,
};

use playwright_rs::{BrowserContext, Error, Page, Result, protocol::CDPSession};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::{action::Point, lock};

const SETTLE_TIME: Duration = Duration::from_secs(3);
const MAX_REQUESTS: usize = 1000;
const FOCUSED: &str = "(() => { let focused = document.activeElement ?? document.documentElement; \
    while (focused.shadowRoot?.activeElement) focused = focused.shadowRoot.activeElement; return focused })()";

/// For each recent request, when we heard of it and whether it has ended.
type Requests = HashMap<String, (Instant, bool)>;

#[derive(Clone)]
pub(crate) struct Tab {
    pub(crate) page: Page,
    session: CDPSession,
    requests: Arc<Mutex<Requests>>,
}

/// What `guest/describe.js` says of an element.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct Element {
    kind: String,
    name: String,
    leads_to: String,
    pub(crate) is_password: bool,
    pub(crate) near_password: bool,
    pub(crate) is_multiline: bool,
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.40}", if self.kind == "a" { "link" } else { &self.kind })?;
        if !self.name.is_empty() {
            write!(f, " {:?}", format!("{:.100}", self.name))?;
        }
        if self.leads_to.is_empty() { Ok(()) } else { write!(f, ", to {:.200}", self.leads_to) }
    }
}

impl Tab {
    pub(crate) async fn new(context: &BrowserContext, page: Page) -> Result<Self> {
        let tab =
            Self { session: context.new_cdp_session(&page).await?, page, requests: Arc::default() };
        for (event, has_ended) in
            [("requestWillBeSent", false), ("loadingFinished", true), ("loadingFailed", true)]
        {
            let requests = tab.requests.clone();
            tab.session.on(format!("Network.{event}"), move |details| {
                let mut requests = lock(&requests);
                requests.retain(|_, (heard, _)| heard.elapsed() < SETTLE_TIME);
                if requests.len() < MAX_REQUESTS {
                    // Each event is handled in a task of its own, so the end may be heard first.
                    let id = format!("{:.64}", details["requestId"].as_str().unwrap_or_default());
                    requests.entry(id).or_insert((Instant::now(), false)).1 |= has_ended;
                }
                ready(Ok(()))
            });
        }
        // This is answered only once the page's thread is free, which a dialog can prevent.
        let enabling = tab.clone();
        let settings = json!({"maxTotalBufferSize": 1, "maxPostDataSize": 1});
        tokio::spawn(timeout(10 * SETTLE_TIME, async move {
            enabling.send("Network.enable", settings).await
        }));
        Ok(tab)
    }

    pub(crate) async fn send(&self, method: &str, parameters: Value) -> Result<Value> {
        Ok(field(&self.session.send(method, Some(parameters)).await?, "/result"))
    }

    /// A script context beside the page's own, whose built-ins the page cannot replace.
    async fn world(&self, frame: Option<Value>) -> Result<Value> {
        let frame = match frame {
            Some(frame) => frame,
            None => field(&self.send("Page.getFrameTree", json!({})).await?, "/frameTree/frame/id"),
        };
        let world = self
            .send("Page.createIsolatedWorld", json!({"frameId": frame, "worldName": "atlas"}))
            .await?;
        Ok(field(&world, "/executionContextId"))
    }

    /// Waits until the page has loaded and is still, but not for long: some pages never are.
    pub(crate) async fn settle(&self) {
        let is_still = async || {
            let script = include_str!("../../guest/settle.js");
            let call = json!({"expression": script, "contextId": self.world(None).await?, "awaitPromise": true});
            Ok::<_, Error>(self.send("Runtime.evaluate", call).await?["result"]["value"] == true)
        };
        let is_loading = || {
            lock(&self.requests)
                .values()
                .any(|(heard, ended)| !ended && heard.elapsed() < SETTLE_TIME)
        };
        let wait = async {
            while !self.page.is_closed() {
                let was_loading = is_loading();
                if is_still().await.unwrap_or(false) && !was_loading && !is_loading() {
                    return;
                }
                sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = timeout(SETTLE_TIME, wait).await;
    }

    /// Describes the element at a point or, without one, the element in focus.
    pub(crate) async fn element(&self, at: Option<Point>) -> Result<Element> {
        let object = match at {
            Some(at) => self.object_at(at).await?,
            None => self.object_in_focus().await?,
        };
        let function = include_str!("../../guest/describe.js");
        let call =
            json!({"objectId": object, "functionDeclaration": function, "returnByValue": true});
        Ok(serde_json::from_value(field(
            &self.send("Runtime.callFunctionOn", call).await?,
            "/result/value",
        ))?)
    }

    async fn object_at(&self, at: Point) -> Result<Value> {
        // The protocol counts from the top of the document, and not of the screen.
        let view =
            field(&self.send("Page.getLayoutMetrics", json!({})).await?, "/cssLayoutViewport");
        let [x, y] = [(at.x, "pageX"), (at.y, "pageY")]
            .map(|(n, offset)| (n + view[offset].as_f64().unwrap_or(0.0)) as i64);
        let node = self.send("DOM.getNodeForLocation", json!({"x": x, "y": y})).await?;
        let world = self.world(node.get("frameId").cloned()).await?;
        let call = json!({"backendNodeId": node["backendNodeId"], "executionContextId": world});
        Ok(field(&self.send("DOM.resolveNode", call).await?, "/object/objectId"))
    }

    async fn object_in_focus(&self) -> Result<Value> {
        let mut frame = None;
        for _ in 0..8 {
            let call = json!({"expression": FOCUSED, "contextId": self.world(frame).await?});
            let object = field(&self.send("Runtime.evaluate", call).await?, "/result/objectId");
            let node =
                field(&self.send("DOM.describeNode", json!({"objectId": object})).await?, "/node");
            frame = node.get("frameId").filter(|_| node["localName"] != "html").cloned();
            if frame.is_none() {
                return Ok(object);
            }
        }
        Err(Error::ElementNotFound("frames are nested too deeply".into()))
    }

    /// Moves through the history, and tells whether there was anywhere to go.
    pub(crate) async fn travel(&self, steps: i64) -> Result<bool> {
        let history = self.send("Page.getNavigationHistory", json!({})).await?;
        let index = history["currentIndex"].as_i64().unwrap_or(0).saturating_add(steps);
        let entry = field(&history, &format!("/entries/{index}"));
        if entry.is_null() || entry["url"] == "about:blank" {
            return Ok(false);
        }
        self.send("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]}))
            .await
            .map(|_| true)
    }
}

fn field(value: &Value, pointer: &str) -> Value {
    value.pointer(pointer).cloned().unwrap_or_default()
}
