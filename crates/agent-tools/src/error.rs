//! Failures that end a run without an outcome.

use std::{error::Error as StdError, fmt};

use sandbox_core::Message;

/// Why an agent could not go on. The message names the cause and what to do about it.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    /// Holds the message and the source. Its own kind means nothing here.
    inner: sandbox_core::Error,
    pub(crate) unsupported: Option<Unsupported>,
}

/// What a request was refused for, and can do without.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Unsupported {
    EncryptedReasoning,
    Storing,
}

/// What a caller can tell apart in an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, a tool's definition or an argument is not acceptable.
    InvalidInput,
    /// The model's service cannot be reached, failed, or sent something that is not a response.
    ModelUnavailable,
    /// The model's service refused the request, as it does a wrong key. Retrying will not help.
    ModelRejected,
    /// A container could not be had.
    Sandbox(sandbox_core::ErrorKind),
    /// The browser crashed or stopped answering.
    BrowserLost,
    /// The browser could not do what was asked, and still works.
    Page,
    /// An MCP client has closed the stream that carries our replies.
    ClientGone,
}

impl Error {
    /// Makes an error. For use by a [`Model`](crate::Model) of your own.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::from_message(kind, Message::from(message.into()))
    }

    /// Makes an error whose message may point at settings.
    pub fn from_message(kind: ErrorKind, message: Message) -> Self {
        let inner =
            sandbox_core::Error::from_message(sandbox_core::ErrorKind::Unavailable, message);
        Self { kind, inner, unsupported: None }
    }

    /// Keeps the error that this one was caused by, as its [`source`](StdError::source).
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self { inner: self.inner.with_source(source), ..self }
    }

    /// The cause and its remedies, for a caller that names settings in a way of its own.
    pub fn message(&self) -> &Message {
        self.inner.message()
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn because_of(self, feature: Unsupported) -> Self {
        Self { unsupported: Some(feature), ..self }
    }

    pub(crate) fn invalid(message: impl Into<Message>) -> Self {
        Self::from_message(ErrorKind::InvalidInput, message.into())
    }
}

impl From<sandbox_core::Error> for Error {
    fn from(error: sandbox_core::Error) -> Self {
        Self { kind: ErrorKind::Sandbox(error.kind()), inner: error, unsupported: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind)
            .field("message", &self.to_string())
            .finish()
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.inner.source()
    }
}
