//! What a result says of the code's connections. A client often shows only that one failed.

use std::time::Duration;

use sandbox_core::{Message, Setting, gateway::Notify};

use crate::{Refusal, server::Failure};

#[derive(Clone)]
pub(super) struct Notes(pub(super) Notify);

impl Notes {
    pub(super) fn refused(&self, refusal: &Refusal) {
        let code = if refusal.is_unresolved() { "egress_failed" } else { "egress_refused" };
        self.add(code, refusal.explain().advise(".", [] as [Setting; 0]));
    }

    pub(super) fn failed(&self, target: &str, failure: &Failure) {
        self.add("egress_failed", format!("{target} cannot be reached: {}.", failure.why));
    }

    pub(super) fn unverified(&self, target: &str, why: &str, could_be_trusted: bool) {
        let mut text = Message::from(format!("{target} was sent nothing: {why}."));
        if could_be_trusted {
            text = text.advise(" If its authority is yours, name that with {}.", [Setting::TRUST]);
        }
        self.add("egress_certificate", text);
    }

    pub(super) fn not_trusted_by_client(&self, target: &str) {
        let text = format!(
            "{target} has a secret, so the proxy answers for it, and the client broke that off. It \
             must speak HTTP/1.1, and trust the file that SSL_CERT_FILE names."
        );
        self.add("egress_certificate", text);
    }

    pub(super) fn not_replaced(&self, name: &str, place: &str) {
        let text = format!(
            "{name} was sent {place}, where it stays a placeholder. It becomes the secret only in \
             a header, over HTTPS or to the user's own machine."
        );
        self.add("secret_not_sent", text);
    }

    pub(super) fn scrubbed(&self, name: &str) {
        let text = format!("A reply held the secret {name}. The code got the placeholder instead.");
        self.add("secret_scrubbed", text);
    }

    pub(super) fn over_transfer(&self, megabytes: u64) {
        let text = format!("All connections were cut, after the limit of {megabytes} MB.");
        let more = Setting::MAX_TRANSFER.to(megabytes.saturating_mul(2).max(1));
        self.add("egress_limit", Message::from(text).advise(" {} would allow more.", [more]));
    }

    pub(super) fn idle(&self, time: Duration) {
        self.add("egress_idle", format!("A connection was closed after {time:?} without a byte."));
    }

    pub(super) fn crowded(&self) {
        let text = "A connection had to wait, because other runs had so many open.";
        self.add("egress_connections", text);
    }

    fn add(&self, code: &'static str, message: impl Into<Message>) {
        (self.0)(code, message.into());
    }
}
