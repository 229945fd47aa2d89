//! Why a link or a lane is of no more use.

use std::io;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("the container ended or its connection dropped")]
    Disconnected,
    #[error("the container stopped answering and was killed")]
    Silent,
    #[error("the container sent {0} and was killed")]
    Lied(Violation),
    #[error("the sandbox was shut down")]
    ShutDown,
}

/// The guest broke the protocol. The text is ours, and quotes nothing of the guest's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Violation(pub(crate) &'static str);

impl From<Violation> for Cause {
    fn from(violation: Violation) -> Self {
        Self::Lied(violation)
    }
}

impl From<io::Error> for Cause {
    fn from(_: io::Error) -> Self {
        Self::Disconnected
    }
}

impl From<Cause> for io::Error {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Lied(_) => Self::new(io::ErrorKind::InvalidData, cause),
            _ => Self::new(io::ErrorKind::BrokenPipe, cause),
        }
    }
}
