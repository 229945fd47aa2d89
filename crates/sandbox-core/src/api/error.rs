//! Failures that are ours or the caller's, and not the code's.

use std::{error::Error as StdError, fmt, panic::AssertUnwindSafe, sync::Arc};

use crate::Message;

/// Why something could not be done. The message names the cause and what to do about it.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: Message,
    errno: Option<i32>,
    /// Nothing changes it, so no panic can leave it half changed.
    source: Option<Arc<AssertUnwindSafe<Box<dyn StdError + Send + Sync>>>>,
}

/// What a caller can tell apart in an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The engine cannot be reached, or failed. Trying again later may work.
    Unavailable,
    /// This user may not use the engine.
    PermissionDenied,
    /// The engine does not have the image.
    ImageMissing,
    /// The image could not be built.
    ImageBuild,
    /// The image lacks the program to run, or a version of it that works.
    ImageUnusable,
    /// The engine cannot enforce a part of the confinement, so nothing was run.
    Unconfined,
    /// A limit, name, file or value from the caller is not acceptable.
    InvalidInput,
    /// What the caller sent is over a size limit.
    InputTooLarge,
    /// The queue, or the number of sessions or workspaces, is at its bound.
    Busy,
    /// The sandbox was shut down.
    Closed,
    /// A run has no answer, or none of the type asked for.
    NoResult,
    /// A file on the host could not be written.
    Io,
    /// A call failed inside a workspace, which still works. [`Error::errno`] says why.
    Os,
}

impl Error {
    /// Makes an error. For use by backends.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::from_message(kind, Message::from(message.into()))
    }

    /// Makes an error whose message may point at settings.
    pub fn from_message(kind: ErrorKind, message: Message) -> Self {
        Self { kind, message, errno: None, source: None }
    }

    /// Keeps the error that this one was caused by, as its [`source`](StdError::source).
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(source.into()))), ..self }
    }

    /// The cause and its remedies, for a caller that names settings in a way of its own.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// For [`ErrorKind::Os`], the error's number as Linux has it, such as 2 for a missing file.
    pub fn errno(&self) -> Option<i32> {
        self.errno
    }

    pub(crate) fn os(errno: i32, message: Message) -> Self {
        Self { errno: Some(errno), ..Self::from_message(ErrorKind::Os, message) }
    }

    pub(crate) fn invalid(message: impl Into<Message>) -> Self {
        Self::from_message(ErrorKind::InvalidInput, message.into())
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the sandbox was shut down; make a new one")
    }

    /// Whether the request is at fault, so that the caller gets a result rather than an error.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.kind, ErrorKind::InvalidInput | ErrorKind::InputTooLarge)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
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
        Some(&*self.source.as_ref()?.0)
    }
}
