//! Why a request was not carried out, in the statuses and words that E2B's clients look for.

use std::fmt::Display;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use sandbox_core::{Error, ErrorKind, Spelling};
use serde_json::{Value, json};

use crate::problem::{ENOENT, Problem};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Invalid,
    Unauthenticated,
    NotFound,
    AlreadyExists,
    Busy,
    /// E2B has it, and we do not.
    Unsupported,
    /// The sandbox is not running.
    Gone,
    Unavailable,
    TimedOut,
    Full,
}

impl Kind {
    /// Its status in plain HTTP, and its code in the Connect protocol.
    fn names(self) -> (StatusCode, &'static str) {
        match self {
            Self::Invalid => (StatusCode::BAD_REQUEST, "invalid_argument"),
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, "unauthenticated"),
            Self::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Self::AlreadyExists => (StatusCode::CONFLICT, "already_exists"),
            Self::Busy => (StatusCode::TOO_MANY_REQUESTS, "resource_exhausted"),
            Self::Unsupported => (StatusCode::NOT_IMPLEMENTED, "unimplemented"),
            Self::Gone => (StatusCode::BAD_GATEWAY, "unavailable"),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            Self::TimedOut => (StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded"),
            // With `resource_exhausted` the SDK would advise waiting, which frees no room.
            Self::Full => (StatusCode::INSUFFICIENT_STORAGE, "failed_precondition"),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) message: String,
}

impl Fault {
    pub(super) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    pub(super) fn unsupported(what: &str, instead: &str) -> Self {
        Self::new(Kind::Unsupported, format!("atlas-sandbox has no {what}; {instead}"))
    }

    /// Without these words the SDK would blame the network.
    pub(super) fn gone(why: impl Display) -> Self {
        Self::new(Kind::Gone, format!("the sandbox was not found: {why}"))
    }

    /// For an error of a workspace that is open, which the engine can fail only by losing it.
    pub(super) fn in_workspace(error: &Error, spelling: Spelling) -> Self {
        let message = error.message().spelled(spelling);
        // Frameworks turn these words into Python's own errors.
        let (kind, words) = match (error.errno(), error.kind()) {
            (Some(ENOENT), _) => (Kind::NotFound, ""),
            (Some(1 | 13 | 30), _) => (Kind::Invalid, "permission denied: "),
            (Some(17), _) => (Kind::Invalid, "already exists: "),
            (Some(20), _) => (Kind::Invalid, "not a directory: "),
            (Some(21), _) => (Kind::Invalid, "is a directory: "),
            (Some(11 | 12 | 24 | 28), _) => (Kind::Full, ""),
            (None, ErrorKind::Unavailable) => return Self::gone(message),
            (None, ErrorKind::Closed) => return Self::gone("it was killed, or the server stopped"),
            _ => (Kind::Invalid, ""),
        };
        Self::new(kind, format!("{words}{message}"))
    }

    pub(super) fn for_connect(&self) -> Value {
        json!({"code": self.kind.names().1, "message": self.message})
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        let kind = match problem.code {
            StatusCode::TOO_MANY_REQUESTS => Kind::Busy,
            StatusCode::SERVICE_UNAVAILABLE => Kind::Unavailable,
            _ => Kind::Invalid,
        };
        Self::new(kind, problem.error)
    }
}

/// The reply carries the fault along, for a route whose protocol words it in another way.
impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let status = self.kind.names().0;
        let body = Json(json!({"code": status.as_u16(), "message": self.message}));
        let mut response = (status, body).into_response();
        response.extensions_mut().insert(self);
        response
    }
}
