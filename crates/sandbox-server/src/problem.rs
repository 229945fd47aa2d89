//! Why a request was not carried out, as a status and a JSON body.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use sandbox_core::{Error, ErrorKind, Spelling};
use serde::Serialize;
use utoipa::ToSchema;

pub(crate) const ENOENT: i32 = 2;

/// Why a request was not carried out. The refusal of a run has the rest of a result's fields too.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    #[serde(skip)]
    pub(crate) code: StatusCode,
    /// Always false.
    ok: bool,
    /// A lasting name for the cause: `invalid_request`, `input_too_large`, `busy`, `unauthorized`,
    /// `forbidden`, `not_found`, `os_error`, `workspace_lost` or `sandbox_lost`.
    status: &'static str,
    /// The cause and the remedy.
    pub(crate) error: String,
    /// For `os_error`, the number that Linux gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    errno: Option<i32>,
}

impl Problem {
    pub(crate) fn new(code: StatusCode, error: impl Into<String>) -> Self {
        let status = match code {
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::NOT_FOUND => "not_found",
            StatusCode::GONE => "workspace_lost",
            StatusCode::PAYLOAD_TOO_LARGE => "input_too_large",
            StatusCode::TOO_MANY_REQUESTS | StatusCode::GATEWAY_TIMEOUT => "busy",
            StatusCode::SERVICE_UNAVAILABLE => "sandbox_lost",
            _ => "invalid_request",
        };
        Self { code, ok: false, status, error: error.into(), errno: None }
    }

    pub(crate) fn invalid(error: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }

    pub(crate) fn of(error: &Error, spelling: Spelling) -> Self {
        let problem = Self::new(code_of(error), error.message().spelled(spelling));
        match error.errno() {
            Some(errno) => Self { status: "os_error", errno: Some(errno), ..problem },
            None => problem,
        }
    }
}

pub(crate) fn code_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::Io => StatusCode::BAD_REQUEST,
        ErrorKind::InputTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorKind::Busy => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Os if error.errno() == Some(ENOENT) => StatusCode::NOT_FOUND,
        ErrorKind::Os => StatusCode::CONFLICT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// JSON, with the headers that its status calls for.
pub(crate) fn reply(code: StatusCode, body: impl Serialize) -> Response {
    let mut response = (code, Json(body)).into_response();
    let (name, value) = match code {
        StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::GATEWAY_TIMEOUT => (header::RETRY_AFTER, "1"),
        _ => return response,
    };
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        reply(self.code, self)
    }
}
