//! Host functions that live in the caller. A call goes out as an event, and its reply comes back as
//! a request.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode};
use sandbox_core::{Call, FunctionError, Functions};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    http::{body::Parsed, events::Events, parts::Id},
    problem::Problem,
    state::{App, Shared, calls::Outcome},
};

/// The code has called one of the caller's functions. Its arguments are untrusted.
#[derive(Serialize, ToSchema)]
pub(super) struct FunctionCall<'a> {
    /// Where to reply.
    id: &'a str,
    name: &'a str,
    #[schema(value_type = Vec<Value>)]
    args: Box<RawValue>,
    #[schema(value_type = Object)]
    kwargs: Box<RawValue>,
}

/// `names` has commas between them.
pub(super) fn offered(shared: &Arc<Shared>, names: &str, events: &Events) -> Functions {
    let mut functions =
        Functions::new().max_wait(Functions::DEFAULT_MAX_WAIT.min(shared.ceilings.timeout));
    for name in names.split_terminator(',') {
        let parts = (shared.clone(), events.clone(), Arc::<str>::from(name));
        functions = functions.with(name, move |call| {
            let (shared, events, name) = parts.clone();
            async move { ask_caller(&shared, &events, &name, call).await }
        });
    }
    functions
}

async fn ask_caller(shared: &Shared, events: &Events, name: &str, call: Call) -> Outcome {
    let mut waiting = shared.calls.begin()?;
    let sent = FunctionCall { id: &waiting.id, name, args: call.args()?, kwargs: call.kwargs()? };
    events.send("call", sent).await;
    (&mut waiting.outcome).await?
}

/// What a function returned, or else what it raised.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FunctionReply {
    #[schema(value_type = Option<Value>)]
    value: Option<Box<RawValue>>,
    error: Option<Raised>,
}

/// An exception to raise in the code, which can read it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Raised {
    /// One of Python's built-in exceptions. Any other is raised as a `RuntimeError`.
    r#type: String,
    message: String,
}

/// Reply to a call of a host function
#[utoipa::path(post, path = "/v1/calls/{id}", params(("id" = String, Path)), request_body = FunctionReply,
    responses((status = 204, description = "The code has the reply.")),
)]
pub(crate) async fn reply_to_call(
    State(shared): App,
    Id(id): Id,
    Parsed(reply, _room): Parsed<FunctionReply>,
) -> Result<StatusCode, Problem> {
    let outcome = match reply.error {
        Some(raised) => Err(FunctionError::new(&raised.r#type, raised.message)),
        None => Ok(reply.value),
    };
    if shared.calls.finish(&id, outcome) {
        return Ok(StatusCode::NO_CONTENT);
    }
    let error = "no call of that id is waiting: it has its reply, or the code has stopped waiting";
    Err(Problem::new(StatusCode::NOT_FOUND, error))
}
