//! What pages ask for and what befalls them, kept until the next look at the screen.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use agent_tools::Credentials;
use playwright_rs::{Page, protocol::Dialog};
use sandbox_core::{Message, Setting};
use sandbox_egress::Proxy;
use sandbox_egress::Secrets;
use tokio::sync::Notify;
use url::Url;

use crate::{lock, secrecy};

const MAX_NOTICES: usize = 20;
const MAX_NUMBERS: usize = 100;

/// An element, for as long as its document lasts.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Node {
    pub(crate) id: i64,
    pub(crate) frame: String,
}

/// What a browser's window would put to its user. Unlike a dialog, it does not stop its page.
#[derive(Clone)]
pub(crate) enum Want {
    SignIn(Url),
    Files { input: Node, takes_many: bool },
}

pub(crate) struct Inbox {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) secrets: Secrets,
    dialogs: Mutex<VecDeque<Dialog>>,
    dialog_opened: Notify,
    /// Only the latest, so that a page cannot pile them up.
    pub(crate) want: Mutex<Option<(Page, Want)>>,
    /// When a page last opened a tab that has not yet appeared.
    pub(crate) tab_opened: Mutex<Option<Instant>>,
    notices: Mutex<Vec<Message>>,
    /// Once any text has been masked, the long numbers in such text. A form may show them again.
    pub(crate) masked_numbers: Mutex<Option<Vec<String>>>,
}

impl Inbox {
    pub(crate) fn new(proxy: Arc<Proxy>, secrets: Secrets) -> Self {
        let (dialogs, dialog_opened, want, tab_opened, notices, masked_numbers) =
            Default::default();
        Self { proxy, secrets, dialogs, dialog_opened, want, tab_opened, notices, masked_numbers }
    }

    pub(crate) fn add_dialog(&self, dialog: Dialog) {
        lock(&self.dialogs).push_back(dialog);
        self.dialog_opened.notify_waiters();
    }

    pub(crate) fn dialog(&self) -> Option<Dialog> {
        lock(&self.dialogs).front().cloned()
    }

    pub(crate) fn take_dialog(&self) -> Option<Dialog> {
        lock(&self.dialogs).pop_front()
    }

    /// Gives `None` as soon as a dialog is open, since that stops its page.
    pub(crate) async fn until_dialog<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let opened = pin!(self.dialog_opened.notified());
        if self.dialog().is_some() {
            return None;
        }
        tokio::select! {
            done = work => Some(done),
            () = opened => None,
        }
    }

    pub(crate) fn awaits_tab(&self, patience: Duration) -> bool {
        lock(&self.tab_opened).is_some_and(|when| when.elapsed() < patience)
    }

    pub(crate) fn notice(&self, message: impl Into<Message>) {
        let (message, mut notices) = (message.into(), lock(&self.notices));
        if notices.len() < MAX_NOTICES && !notices.contains(&message) {
            notices.push(message);
        } else if notices.len() == MAX_NOTICES {
            notices.push("More happened than can be told".into());
        }
    }

    pub(crate) fn take_notices(&self) -> Vec<Message> {
        std::mem::take(&mut lock(&self.notices))
    }

    /// For a caller that has had the same as an error.
    pub(crate) fn forget_failed_loads(&self) {
        lock(&self.notices).retain(|notice| !notice.to_string().starts_with("cannot open"));
    }

    pub(crate) fn note_masked(&self, text: &str) {
        let mut numbers = lock(&self.masked_numbers);
        let numbers = numbers.get_or_insert_default();
        numbers.splice(0..0, secrecy::long_numbers(text));
        numbers.truncate(MAX_NUMBERS);
    }

    pub(crate) fn shown(&self, text: &str, most_chars: usize) -> String {
        secrecy::shown(text, most_chars, &self.secrets)
    }

    pub(crate) fn shown_url(&self, url: &str, most_chars: usize) -> String {
        let parsed = Url::parse(url).map(|url| Credentials::removed_from(&url));
        self.shown(parsed.as_ref().map_or(url, Url::as_str), most_chars)
    }

    /// The driver's messages go on to a log of its calls.
    pub(crate) fn first_line(&self, error: &playwright_rs::Error) -> String {
        self.shown(error.to_string().lines().next().unwrap_or_default(), 300)
    }

    /// Says why a page did not open. `error` is Chromium's, or holds it.
    pub(crate) fn cannot_open(&self, url: &Url, error: &str) -> Message {
        let code = error.split(' ').find(|word| word.starts_with("net::")).unwrap_or(error);
        let code = self.shown(code, 300);
        let why = match self.proxy.failure(url) {
            Some(why) => self.shown(&why, 500).into(),
            None if code.contains("CERT_AUTHORITY_INVALID") => {
                Message::from(format!("its certificate is from an unknown authority ({code})"))
                    .advise("; {} names one to trust", [Setting::TRUST])
            }
            None if code.contains("CERT") => {
                format!("its certificate is not valid for this host and date ({code})").into()
            }
            None if code.contains("CACHE_MISS") => {
                "it was the answer to a form, and a reload would send that form again".into()
            }
            None if code.contains("SSL") => {
                format!("no secure connection was made ({code}); check that it speaks https").into()
            }
            None if code.contains("REDIRECT")
                || code.contains("UNSAFE")
                || code.contains("BLOCK") =>
            {
                format!("the browser would not go there ({code})").into()
            }
            None => Message::from(format!("{code}; check that the site is up")),
        };
        why.prefixed(format!("cannot open {}: ", self.shown_url(url.as_str(), 200)))
    }
}
