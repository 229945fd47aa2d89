//! What the parts of one run share: its approver, its standing approvals and its events.

use std::{
    collections::HashSet,
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use sandbox_core::{Message, Spelling};
use serde_json::Value;
use url::Origin;

use crate::{Approval, Approver, Decider, DenyAll, Event, Question, Refusal, lock};

pub(crate) type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// A tool's way to the run that called it. The default approves nothing, and reports to no one.
#[derive(Clone)]
pub struct Context(Arc<Inner>);

struct Inner {
    approver: Arc<dyn Approver>,
    listeners: Vec<Listener>,
    spelling: Spelling,
    trusted: Mutex<HashSet<Origin>>,
    hosts_asked: Mutex<HashSet<String>>,
    asking: AtomicUsize,
}

impl Context {
    pub(crate) fn new(
        approver: Arc<dyn Approver>,
        listeners: Vec<Listener>,
        spelling: Spelling,
    ) -> Self {
        Self(Arc::new(Inner {
            approver,
            listeners,
            spelling,
            trusted: Mutex::default(),
            hosts_asked: Mutex::default(),
            asking: 0.into(),
        }))
    }

    /// Asks the run's [`Approver`], unless an earlier yes for the site covers the question.
    pub async fn approve(&self, question: Question) -> bool {
        self.ask(question).await.0.is_yes()
    }

    /// As [`approve`](Self::approve), but gives the answer itself, and who gave it.
    pub async fn ask(&self, question: Question) -> (Approval, Decider) {
        let is_covered = question.is_covered_by(&lock(&self.0.trusted));
        let (answer, by) = if is_covered {
            (Approval::Yes, Decider::EarlierYes)
        } else {
            let _asking = Asking::new(&self.0.asking);
            let is_person = self.0.approver.asks_a_person(&question);
            let by = if is_person { Decider::Person } else { Decider::Policy };
            (self.0.approver.approve(&question).await, by)
        };
        if answer == Approval::YesForSite {
            lock(&self.0.trusted).extend(question.site());
        }
        let at = format!("{:.0}", jiff::Timestamp::now());
        self.emit(Event::Approval { question, approved: answer.is_yes(), by, at });
        (answer, by)
    }

    /// Asks whether to allow what the page at `url` was refused, and if so gives the pattern to
    /// allow. Only an approver that [decides hosts](Approver::decides_hosts) is asked, once for each.
    pub async fn ask_to_allow<'a>(&self, refusal: &'a Refusal, url: &str) -> Option<&'a str> {
        let pattern = refusal.allow().filter(|_| self.0.approver.decides_hosts())?;
        if !lock(&self.0.hosts_asked).insert(pattern.into()) {
            return None;
        }
        let why = format!("{} is refused: {}", refusal.target(), refusal.reason());
        self.approve(Question::to_allow(pattern, url).with_element(why)).await.then_some(pattern)
    }

    /// Records that the allowlist refused a connection.
    pub fn blocked(&self, refusal: Refusal) {
        self.emit(Event::Blocked { refusal });
    }

    /// Tells the user of something that happened out of sight.
    pub fn notice(&self, message: &Message) {
        self.emit(Event::Notice { text: self.spell(message) });
    }

    /// Records an action that is about to run: as the model sent it, and in words.
    pub fn action(&self, action: Value, summary: String) {
        self.emit(Event::Action { action, summary });
    }

    /// Records that the model is shown the page at `url`.
    pub fn screenshot(&self, url: String, png: &[u8]) {
        self.emit(Event::Screenshot { url, png: png.into() });
    }

    /// Records text that goes back to the model from the tool `name`.
    pub fn told_model(&self, name: &str, text: String, failed: bool) {
        self.emit(Event::ToolResult { name: name.into(), text, failed });
    }

    /// Records a call of `name`. The record `withholds` arguments that may be secret.
    pub(crate) fn called(&self, name: &str, arguments: &str, withholds: bool) {
        let arguments = if withholds { "{}" } else { arguments };
        self.emit(Event::ToolCall { name: name.into(), arguments: arguments.into() });
    }

    /// Words a message for the person who reads the events.
    pub(crate) fn spell(&self, message: &Message) -> String {
        message.spelled(self.0.spelling)
    }

    pub(crate) fn is_asking(&self) -> bool {
        self.0.asking.load(Relaxed) > 0
    }

    pub(crate) fn emit(&self, event: Event) {
        self.0.listeners.iter().for_each(|listener| listener(&event));
    }
}

/// Counts a question for as long as it is open, even if its future is dropped.
struct Asking<'a>(&'a AtomicUsize);

impl<'a> Asking<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::new(Arc::new(DenyAll), Vec::new(), Spelling::default())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}
