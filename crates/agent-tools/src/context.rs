//! What the parts of one run share: its approver, its standing approvals and its events.

use std::{
    collections::HashSet,
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use serde_json::Value;
use url::Origin;

use crate::{Approval, Approver, DenyAll, Event, Question, Refusal, lock};

pub(crate) type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// A tool's way to the run that called it. The default approves nothing, and reports to no one.
#[derive(Clone)]
pub struct Context(Arc<Inner>);

struct Inner {
    approver: Arc<dyn Approver>,
    listeners: Vec<Listener>,
    trusted: Mutex<HashSet<Origin>>,
    asking: AtomicUsize,
}

impl Context {
    pub(crate) fn new(approver: Arc<dyn Approver>, listeners: Vec<Listener>) -> Self {
        Self(Arc::new(Inner { approver, listeners, trusted: Mutex::default(), asking: 0.into() }))
    }

    /// Asks the run's [`Approver`], unless an earlier yes for the site covers the question.
    pub async fn approve(&self, question: Question) -> bool {
        let is_covered = question.is_covered_by(&lock(&self.0.trusted));
        let answer = if is_covered {
            Approval::Yes
        } else {
            self.0.asking.fetch_add(1, Relaxed);
            let answer = self.0.approver.approve(&question).await;
            self.0.asking.fetch_sub(1, Relaxed);
            answer
        };
        if answer == Approval::YesForSite {
            lock(&self.0.trusted).extend(question.site());
        }
        let approved = answer != Approval::No;
        self.emit(Event::Approval { question, approved });
        approved
    }

    /// Records that the allowlist refused a connection.
    pub fn blocked(&self, refusal: Refusal) {
        self.emit(Event::Blocked { refusal });
    }

    #[doc(hidden)]
    pub fn action(&self, action: Value, summary: String) {
        self.emit(Event::Action { action, summary });
    }

    #[doc(hidden)]
    pub fn screenshot(&self, url: String, png: &[u8]) {
        self.emit(Event::Screenshot { url, png: png.into() });
    }

    #[doc(hidden)]
    pub fn told_model(&self, name: &str, text: String, failed: bool) {
        self.emit(Event::ToolResult { name: name.into(), text, failed });
    }

    pub(crate) fn is_asking(&self) -> bool {
        self.0.asking.load(Relaxed) > 0
    }

    pub(crate) fn emit(&self, event: Event) {
        self.0.listeners.iter().for_each(|listener| listener(&event));
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::new(Arc::new(DenyAll), Vec::new())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}
