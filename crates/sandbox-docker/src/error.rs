//! What can go wrong with the engine, each with its remedy.

use std::borrow::Cow;

use sandbox_core::{Error, ErrorKind, Message, Setting};

type Source = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(
        "cannot reach a Docker engine at {host}: {cause}; start Docker or Podman's socket, or set \
         DOCKER_HOST to an engine that is running"
    )]
    Unreachable { host: String, cause: String, source: Source },
    #[error(
        "the engine at {host} is slow: it did not {step} in time; give it less to do at once, or \
         more CPUs, and try again"
    )]
    Slow { host: String, step: &'static str },
    #[error(
        "permission denied on {host}; join the `docker` group (`sudo usermod -aG docker $USER`, \
         then log in again), or use a rootless Docker or Podman"
    )]
    Forbidden { host: String, source: Source },
    #[error("cannot use {what}: {cause}; {remedy}")]
    Endpoint { what: String, cause: String, remedy: &'static str },
    #[error("the engine failed to {step}: {message}; check `docker info`, and try again")]
    Refused { step: &'static str, status: u16, message: String, source: Source },
    #[error("the engine cannot give {what}, so nothing was run; {remedy}")]
    Unenforceable { what: String, remedy: &'static str },
    #[error("{0}")]
    Forbade(String),
    #[error("{0}")]
    Invalid(Message),
    #[error("the engine has no image `{0}`; fetch it with `docker pull {0}`")]
    NoImage(String),
    #[error("the image has no program `{0}` on its PATH; choose another image")]
    NoProgram(String),
    #[error("cannot {step}: {cause}\n{remedy}")]
    Build { step: String, cause: String, remedy: Cow<'static, str> },
    #[error("the sandbox was shut down; make a new one")]
    Withdrawn,
}

impl Fault {
    pub(crate) fn invalid(message: impl Into<Message>) -> Self {
        Self::Invalid(message.into())
    }

    pub(crate) fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let kind = match fault {
            Fault::Unreachable { .. }
            | Fault::Slow { .. }
            | Fault::Endpoint { .. }
            | Fault::Refused { .. } => ErrorKind::Unavailable,
            Fault::Withdrawn => ErrorKind::Closed,
            Fault::Forbidden { .. } => ErrorKind::PermissionDenied,
            Fault::Unenforceable { .. } | Fault::Forbade(_) => ErrorKind::Unconfined,
            Fault::Invalid(_) => ErrorKind::InvalidInput,
            Fault::NoImage(_) => ErrorKind::ImageMissing,
            Fault::NoProgram(_) => ErrorKind::ImageUnusable,
            Fault::Build { .. } => ErrorKind::ImageBuild,
        };
        let message = Message::from(fault.to_string());
        match fault {
            Fault::Invalid(message) => Self::from_message(kind, message),
            Fault::NoImage(_) => Self::from_message(
                kind,
                message.advise(", or use {}", [Setting::IMAGE.to("python")]),
            ),
            Fault::Unreachable { source, .. }
            | Fault::Forbidden { source, .. }
            | Fault::Refused { source, .. } => {
                Self::from_message(kind, message).with_source(source)
            }
            _ => Self::from_message(kind, message),
        }
    }
}
