//! Stands between a model and the browser. Every tool goes through here, so none skips approval.

mod plan;
mod turn;

use std::{fmt, sync::Arc};

use agent_tools::{Context, DeclinedLinks, Error};
use sandbox_core::Backend;
use tokio::sync::Mutex;

use self::turn::Blocked;
pub(crate) use self::{
    plan::{Deed, masked_blindly},
    turn::{Stop, Turn},
};
use crate::{Browser, BrowserBuilder, lock};

/// Works a [`Browser`] for a model: it has each action approved, masks what may be secret in the
/// record, and passes on what was refused. Clones share one browser, and take turns.
///
/// ```no_run
/// use agent_tools::{ApproveActions, Error, OpenAi};
/// use computer_use::{Browser, Operator};
///
/// async fn errand(browser: Browser, start: url::Url) -> Result<(), Error> {
///     let agent = Operator::new(browser).agent(OpenAi::builder().build()?, start);
///     agent.approver(ApproveActions).run("Download last month's invoice.").await?;
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Operator(Arc<Inner>);

struct Inner {
    settings: BrowserBuilder,
    source: Source,
    memory: Mutex<Memory>,
}

enum Source {
    Given(Browser),
    /// Where to start a browser, and the latest one.
    OnDemand(Box<dyn Backend>, std::sync::Mutex<Option<Browser>>),
}

#[derive(Default)]
struct Memory {
    declined: DeclinedLinks,
    /// What the proxy has refused, since we began to listen to it.
    blocked: Option<Arc<std::sync::Mutex<Blocked>>>,
}

impl Operator {
    /// Works this browser.
    pub fn new(browser: Browser) -> Self {
        let (settings, source) = (browser.settings().clone(), Source::Given(browser));
        Self(Arc::new(Inner { settings, source, memory: Mutex::default() }))
    }

    /// Starts a browser when a tool is first called, and another after one is lost.
    pub fn on_demand(settings: BrowserBuilder, backend: impl Backend) -> Self {
        let source = Source::OnDemand(Box::new(backend), Default::default());
        Self(Arc::new(Inner { settings, source, memory: Mutex::default() }))
    }

    /// Ends the browser, if there is one, and returns once its container is gone.
    pub async fn close(&self) {
        let browser = match &self.0.source {
            Source::Given(browser) => Some(browser.clone()),
            Source::OnDemand(_, latest) => lock(latest).clone(),
        };
        if let Some(browser) = browser {
            browser.close().await;
        }
    }

    pub(crate) fn settings(&self) -> &BrowserBuilder {
        &self.0.settings
    }

    /// Waits for the browser to be free.
    pub(crate) async fn turn<'a>(&'a self, context: &'a Context) -> Result<Turn<'a>, Error> {
        let mut memory = self.0.memory.lock().await;
        let (backend, latest) = match &self.0.source {
            Source::Given(browser) => return Ok(Turn::new(browser.clone(), context, memory)),
            Source::OnDemand(backend, latest) => (backend, latest),
        };
        let earlier = lock(latest).clone();
        if let Some(browser) = earlier.clone().filter(|browser| !browser.is_lost()) {
            return Ok(Turn::new(browser, context, memory));
        }
        let browser = self.0.settings.launch(&**backend).await?;
        if earlier.is_some() {
            let news = "The browser was lost, and this is a new one, with no tabs or logins";
            browser.inbox().notice(news);
        }
        (memory.blocked, *lock(latest)) = (None, Some(browser.clone()));
        Ok(Turn::new(browser, context, memory))
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").finish_non_exhaustive()
    }
}
