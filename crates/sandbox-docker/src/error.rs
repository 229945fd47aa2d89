//! What can go wrong with the engine, each with its remedy.

use sandbox_core::{Error, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(
        "cannot reach a Docker engine at {host}: {cause}; start Docker, or set DOCKER_HOST to an \
         engine that is running"
    )]
    Unreachable { host: String, cause: String },
    #[error(
        "permission denied on {host}; join the `docker` group (`sudo usermod -aG docker $USER`, \
         then log in again), or use rootless Docker"
    )]
    Forbidden { host: String },
    #[error("cannot use {what}: {cause}; {remedy}")]
    Endpoint { what: String, cause: String, remedy: &'static str },
    #[error("the engine failed to {step}: {message}; check `docker info`, and try again")]
    Refused { step: &'static str, status: u16, message: String },
    #[error(
        "the engine cannot enforce {0}, so nothing was run; use an engine that can (a rootless \
             one needs cgroup v2 with cpu, memory and pids delegated)"
    )]
    Unenforceable(String),
    #[error("{0}")]
    Invalid(String),
    #[error(
        "the engine has no image `{0}`; fetch it with `docker pull {0}`, or use --image python"
    )]
    NoImage(String),
    #[error("the image has no program `{0}` on its PATH; choose another image")]
    NoProgram(String),
    #[error("cannot {step}: {cause}\n{remedy}")]
    Build { step: String, cause: String, remedy: &'static str },
    #[error("the sandbox was shut down; make a new one")]
    Withdrawn,
}

impl Fault {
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
            Fault::Unreachable { .. } | Fault::Endpoint { .. } | Fault::Refused { .. } => {
                ErrorKind::Unavailable
            }
            Fault::Withdrawn => ErrorKind::Closed,
            Fault::Forbidden { .. } => ErrorKind::PermissionDenied,
            Fault::Unenforceable(_) => ErrorKind::Unconfined,
            Fault::Invalid(_) => ErrorKind::InvalidInput,
            Fault::NoImage(_) => ErrorKind::ImageMissing,
            Fault::NoProgram(_) => ErrorKind::ImageUnusable,
            Fault::Build { .. } => ErrorKind::ImageBuild,
        };
        Self::new(kind, fault.to_string())
    }
}
