//! Failures that end a run without an outcome.

/// Why an agent could not go on. The message names the cause and what to do about it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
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
        Self { kind, message: message.into() }
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }
}

impl From<sandbox_core::Error> for Error {
    fn from(error: sandbox_core::Error) -> Self {
        Self::new(ErrorKind::Sandbox(error.kind()), error.to_string())
    }
}
