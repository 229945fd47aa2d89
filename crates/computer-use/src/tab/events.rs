//! What a tab tells us of its own accord: requests, failures, challenges and file choosers.

use std::sync::Arc;

use agent_tools::Credentials;
use sandbox_egress::Proxy;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use url::Url;

use super::{SETTLE_TIME, Tab, text};
use crate::{
    fault::Result,
    inbox::{Node, Want},
    lock,
};

const MAX_REQUESTS: usize = 1000;
const MAX_DOCUMENTS: usize = 16;
const EVENTS: [&str; 9] = [
    "Fetch.authRequired",
    "Fetch.requestPaused",
    "Network.loadingFailed",
    "Network.loadingFinished",
    "Network.requestWillBeSent",
    "Network.responseReceived",
    "Page.fileChooserOpened",
    "Page.frameRequestedNavigation",
    "Page.windowOpen",
];

impl Tab {
    pub(super) fn listen(&self) {
        for name in EVENTS {
            // The session holds its handlers, so one that held the tab would keep both for ever.
            let tab = Arc::downgrade(&self.0);
            self.session.on(name, move |event| {
                let tab = tab.upgrade().map(Tab);
                async move {
                    if let Some(tab) = tab {
                        let _ = tab.hear(name, event).await;
                    }
                    Ok(())
                }
            });
        }
        // These are answered only once the page's thread is free, which a dialog can prevent.
        let tab = self.clone();
        tokio::spawn(timeout(10 * SETTLE_TIME, async move { tab.enable().await }));
    }

    async fn enable(&self) -> Result<()> {
        tokio::try_join!(
            self.send("Network.enable", json!({"maxTotalBufferSize": 1, "maxPostDataSize": 1})),
            self.send("Page.enable", json!({})),
            self.send("Page.setInterceptFileChooserDialog", json!({"enabled": true})),
        )?;
        // A tab that a page has opened got its first reply before we could listen.
        let status = self.evaluate("performance.getEntriesByType('navigation')[0]?.responseStatus");
        if status.await? == 401 && self.last_document().is_none() {
            self.send("Page.reload", json!({})).await?;
        }
        let tree = self.send("Page.getFrameTree", json!({})).await?;
        if let Ok(url) = text(&tree["frameTree"]["frame"]["unreachableUrl"]).parse() {
            self.inbox.notice(self.inbox.cannot_open(&url, "its new tab shows an error"));
        }
        Ok(())
    }

    /// Has the next challenge from their origin answered. Chromium remembers them after that.
    pub(crate) async fn offer(&self, credentials: Credentials) -> Result<()> {
        lock(&self.state).credentials = Some(credentials);
        let pages = json!({"handleAuthRequests": true, "patterns": [{"resourceType": "Document"}]});
        self.send("Fetch.enable", pages).await.map(drop)
    }

    async fn hear(&self, name: &str, event: Value) -> Result<()> {
        let id = format!("{:.64}", text(&event["requestId"]));
        let is_document = event["type"] == "Document";
        match name {
            "Network.requestWillBeSent" => {
                if is_document && let Ok(url) = text(&event["request"]["url"]).parse() {
                    let documents = &mut lock(&self.state).documents;
                    documents.truncate(MAX_DOCUMENTS);
                    documents.insert(0, (id.clone(), url));
                }
                self.count(id, false);
            }
            "Network.loadingFinished" => self.count(id, true),
            "Network.loadingFailed" => {
                if is_document && event["canceled"] != true {
                    self.failed(&id, text(&event["errorText"]));
                }
                self.count(id, true);
            }
            "Network.responseReceived" if is_document => self.responded(&event),
            "Page.fileChooserOpened" => match event["backendNodeId"].as_i64() {
                Some(id) => self.want(Want::Files {
                    input: Node { id, frame: text(&event["frameId"]).into() },
                    takes_many: event["mode"] == "selectMultiple",
                }),
                None => {
                    self.inbox.notice("The page asked for access to files, which it cannot have")
                }
            },
            "Page.windowOpen" | "Page.frameRequestedNavigation" => {
                self.leaving(text(&event["url"]), name == "Page.windowOpen");
            }
            "Fetch.requestPaused" => {
                self.send("Fetch.continueRequest", json!({"requestId": id})).await?;
            }
            "Fetch.authRequired" => {
                self.answer_challenge(&id, text(&event["request"]["url"])).await?
            }
            _ => {}
        }
        Ok(())
    }

    fn count(&self, id: String, has_ended: bool) {
        let requests = &mut lock(&self.state).requests;
        requests.retain(|_, (heard, _)| heard.elapsed() < SETTLE_TIME);
        if requests.len() < MAX_REQUESTS {
            // Each event is handled in a task of its own, so the end may be heard first.
            requests.entry(id).or_insert((Instant::now(), false)).1 |= has_ended;
        }
    }

    fn failed(&self, id: &str, error: &str) {
        let state = lock(&self.state);
        if let Some((_, url)) = state.documents.iter().find(|(request, _)| request == id) {
            self.inbox.notice(self.inbox.cannot_open(url, error));
        }
    }

    fn responded(&self, event: &Value) {
        let response = &event["response"];
        let Ok(url) = Url::parse(text(&response["url"])) else { return };
        let headers = response["headers"].as_object().into_iter().flatten();
        let mut challenges =
            headers.filter(|(name, _)| name.eq_ignore_ascii_case("www-authenticate"));
        let asks_for_password = challenges.any(|(_, challenge)| {
            let challenge = text(challenge).to_lowercase();
            ["basic", "digest", "ntlm"].iter().any(|scheme| challenge.contains(scheme))
        });
        let is_own = event["frameId"] == self.frame
            || Url::parse(&self.page.url()).is_ok_and(|page| page.origin() == url.origin());
        if response["status"] == 401 && asks_for_password && is_own {
            self.want(Want::SignIn(url));
        } else if let Some(status @ 400..) = response["status"].as_u64()
            && event["frameId"] == self.frame
            && response["headers"][Proxy::OWN_REPLY].is_null()
        {
            let url = self.inbox.shown_url(url.as_str(), 200);
            self.inbox.notice(format!("{url} answered with the error {status}"));
        }
    }

    fn leaving(&self, url: &str, opens_tab: bool) {
        let scheme = url.split(':').next().unwrap_or_default();
        if !["http", "https", "about", "blob", "data", "javascript", ""].contains(&scheme) {
            let url = self.inbox.shown(url, 200);
            self.inbox.notice(format!("{url} was not opened: only http and https pages can be"));
        } else if opens_tab && scheme.starts_with("http") {
            *lock(&self.inbox.tab_opened) = Some(std::time::Instant::now());
        }
    }

    fn want(&self, want: Want) {
        *lock(&self.inbox.want) = Some((self.page.clone(), want));
    }

    async fn answer_challenge(&self, id: &str, url: &str) -> Result<()> {
        let (credentials, url) = (lock(&self.state).credentials.take(), Url::parse(url).ok());
        let answer = match credentials.as_ref().zip(url).and_then(|(ours, url)| ours.at(&url)) {
            Some((user, password)) => {
                json!({"response": "ProvideCredentials", "username": user, "password": password})
            }
            None => json!({"response": "CancelAuth"}),
        };
        let answer = json!({"requestId": id, "authChallengeResponse": answer});
        self.send("Fetch.continueWithAuth", answer).await?;
        self.send("Fetch.disable", json!({})).await.map(drop)
    }
}
