//! Why a connection was not made.

use std::fmt;

use sandbox_core::{Message, Setting};
use serde::Serialize;

/// A connection that the allowlist refused.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Refusal {
    pub(crate) target: String,
    pub(crate) reason: String,
    pub(crate) allow: Option<String>,
    #[serde(skip)]
    pub(crate) is_unresolved: bool,
}

impl Refusal {
    pub(crate) fn new(
        target: impl Into<String>,
        reason: impl Into<String>,
        allow: Option<String>,
    ) -> Self {
        Self { target: target.into(), reason: reason.into(), allow, is_unresolved: false }
    }

    /// Whether the host is allowed, and only the look-up of its name failed.
    pub fn is_unresolved(&self) -> bool {
        self.is_unresolved
    }

    /// The host and port, or the URL if it has none that could be allowed.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Why it was refused.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The pattern that would admit it, if any would.
    pub fn allow(&self) -> Option<&str> {
        self.allow.as_deref()
    }

    /// Says what was refused and why, with the remedy if there is one.
    pub fn explain(&self) -> Message {
        let message = Message::from(self.statement());
        match self.allow() {
            Some(pattern) => message.advise("; {} would admit it", [Setting::ALLOW.to(pattern)]),
            None => message,
        }
    }

    fn statement(&self) -> String {
        let verdict = if self.is_unresolved { "cannot be reached" } else { "is refused" };
        format!("{} {verdict}: {}", self.target, self.reason)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.statement())?;
        match &self.allow {
            Some(pattern) => write!(f, "; allowing {pattern} would admit it"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Refusal {}
