//! Failures that are ours or the caller's, and not the code's.

/// Why something could not be done. The message names the cause and what to do about it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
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
    /// The queue, or the number of sessions, is at its bound.
    Busy,
    /// The sandbox was shut down.
    Closed,
    /// A run has no answer, or none of the type asked for.
    NoResult,
    /// A file on the host could not be written.
    Io,
}

impl Error {
    /// Makes an error. For use by backends.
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

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the sandbox was shut down; make a new one")
    }

    /// Whether the request is at fault, so that the caller gets a result rather than an error.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.kind, ErrorKind::InvalidInput | ErrorKind::InputTooLarge)
    }
}
