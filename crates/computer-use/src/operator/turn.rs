//! One tool call's use of the browser.

use std::sync::{Arc, Mutex};

use agent_tools::{
    Approval, Context, Credentials, Decider, Error, ErrorKind, Question, Refusal, quoted,
    settings::FOR_MODEL,
};
use tokio::sync::MutexGuard;
use url::Url;

use super::{
    Memory,
    plan::{Deed, Work},
};
use crate::{Browser, browser::Upload, lock};

/// A page can ask for many hosts, and neither a person nor a model can bear to hear of all at once.
const MAX_HOSTS_A_TURN: usize = 5;

/// Why something was not done.
pub(crate) enum Stop {
    /// This was declined, and the run is to end.
    Declined(String),
    /// The model is told why, and can go on.
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

fn not_done(why: impl Into<String>) -> Stop {
    Stop::Failed(Error::new(ErrorKind::Page, why))
}

#[derive(Default)]
pub(super) struct Blocked {
    /// That of the latest turn, since pages go on between turns.
    context: Context,
    untold: Vec<Refusal>,
}

pub(crate) struct Turn<'a> {
    pub(crate) browser: Browser,
    pub(crate) context: &'a Context,
    memory: MutexGuard<'a, Memory>,
    news: Vec<String>,
}

impl<'a> Turn<'a> {
    pub(super) fn new(
        browser: Browser,
        context: &'a Context,
        memory: MutexGuard<'a, Memory>,
    ) -> Self {
        let mut turn = Self { browser, context, memory, news: Vec::new() };
        match &turn.memory.blocked {
            Some(blocked) => lock(blocked).context = context.clone(),
            None => turn.listen(),
        }
        turn
    }

    /// Has the proxy tell this run of each destination that it refuses, once.
    fn listen(&mut self) {
        let blocked =
            Arc::new(Mutex::new(Blocked { context: self.context.clone(), untold: Vec::new() }));
        let (inbox, heard) = (self.browser.inbox(), Arc::downgrade(&blocked));
        let secrets = inbox.secrets.clone();
        inbox.proxy.on_refusal(move |refusal| {
            if let Some(blocked) = heard.upgrade() {
                let (mut blocked, refusal) = (lock(&blocked), secrets.hide_in(refusal));
                blocked.context.blocked(refusal.clone());
                blocked.untold.push(refusal);
            }
        });
        self.memory.blocked = Some(blocked);
    }

    /// Opens a run's first page.
    pub(crate) async fn begin(&mut self, start: &Url) -> Result<(), Error> {
        self.memory.declined = Default::default();
        self.listen();
        self.open(start).await
    }

    /// Nobody is asked, since the allowlist has said where a model may go.
    pub(crate) async fn navigate(&mut self, url: &Url) -> Result<(), Stop> {
        if Credentials::of(url).is_some() {
            return Err(not_done(
                "leave the user name and password out; the site will ask for them",
            ));
        }
        if self.memory.declined.contains(url) {
            return Err(not_done("the user declined going there"));
        }
        let shown = self.browser.inbox().shown_url(url.as_str(), 2000);
        let record = serde_json::json!({"type": "navigate", "url": shown});
        self.context.action(record, format!("open {shown:.200}"));
        Ok(self.open(url).await?)
    }

    async fn open(&mut self, url: &Url) -> Result<(), Error> {
        loop {
            let Err(error) = self.browser.goto(url).await else { return Ok(()) };
            self.browser.inbox().forget_failed_loads();
            if error.kind() != ErrorKind::Page || !self.decide_hosts(url.as_str()).await {
                return Err(error);
            }
        }
    }

    /// Gives the id of the element that it was done to, if that had a reference.
    pub(crate) async fn carry_out(&mut self, deed: &Deed) -> Result<Option<i64>, Stop> {
        let mut plan = deed.plan(&self.browser).await?;
        // While a person thinks, a page can put something else under the pointer.
        for attempts_left in (0..3).rev() {
            let Some(question) = plan.question.clone() else { break };
            let by = self.approve(question.clone()).await.inspect_err(|_| {
                if let Some(link) = plan.link.as_ref().and_then(|link| link.parse().ok()) {
                    self.memory.declined.insert(&link);
                }
            })?;
            if by != Decider::Person {
                break;
            }
            plan = deed.plan(&self.browser).await?;
            if plan.question.as_ref() == Some(&question) {
                break;
            } else if attempts_left == 0 {
                return Err(Stop::Declined(format!(
                    "{}, whose target kept changing",
                    question.action()
                )));
            }
        }
        self.context.action(plan.record, plan.summary);
        let upload = match plan.work {
            Work::Act(action) => self.browser.act_up_to_upload(&action).await?,
            Work::Fill { reference, text, submits } => {
                self.browser.fill(reference, text, submits).await?
            }
            Work::Choose { reference, options } => {
                self.browser.choose(reference, options).await.map(|()| None)?
            }
        };
        if let Some(upload) = upload {
            self.upload(upload).await?;
        }
        Ok(plan.element_id)
    }

    async fn approve(&self, question: Question) -> Result<Decider, Stop> {
        let action = question.action().to_owned();
        match self.context.ask(question).await {
            (answer, by) if answer.is_yes() => Ok(by),
            (Approval::Skip, _) => Err(not_done(format!(
                "the user declined this: {action}. Do not try it again; go on another way, or stop"
            ))),
            _ => Err(Stop::Declined(action)),
        }
    }

    async fn upload(&self, upload: Upload) -> Result<(), Stop> {
        let names: Vec<_> = upload.files.iter().map(|file| quoted(file.name())).collect();
        let (url, field) = self.browser.destination(&upload).await?;
        let question = Question::new(format!("upload {}", names.join(", ")), url);
        self.approve(question.with_element(field)).await?;
        Ok(self.browser.upload(upload).await?)
    }

    /// Tells whether any of the hosts that were refused is now allowed.
    async fn decide_hosts(&mut self, url: &str) -> bool {
        let Some(blocked) = &self.memory.blocked else { return false };
        let refusals: Vec<_> = {
            let untold = &mut lock(blocked).untold;
            // The page itself matters more than what earlier pages wanted.
            untold.sort_by_key(|refusal| !refusal.allow().is_some_and(|host| url.contains(host)));
            untold.drain(..untold.len().min(MAX_HOSTS_A_TURN)).collect()
        };
        let (inbox, mut is_any_allowed) = (self.browser.inbox(), false);
        for refusal in &refusals {
            let pattern = self.context.ask_to_allow(refusal, &inbox.shown_url(url, 2000)).await;
            match pattern.filter(|pattern| inbox.proxy.allow(pattern).is_ok()) {
                Some(pattern) => {
                    is_any_allowed = true;
                    self.news
                        .push(format!("The user now allows {pattern}; load again what needed it"));
                }
                None => self.news.push(refusal.explain().spelled(FOR_MODEL)),
            }
        }
        is_any_allowed
    }

    /// What the screen does not show, for the model. The user is told too.
    pub(crate) async fn news(&mut self) -> Result<Vec<String>, Error> {
        for notice in self.browser.notices().await {
            self.context.notice(&notice);
            self.news.push(notice.spelled(FOR_MODEL));
        }
        let url = self.browser.url().await?;
        self.decide_hosts(&url).await;
        Ok(std::mem::take(&mut self.news))
    }

    pub(crate) async fn screenshot(&self) -> Result<Vec<u8>, Error> {
        let png = self.browser.screenshot().await?;
        self.context.screenshot(self.browser.url().await?, &png);
        Ok(png)
    }
}
