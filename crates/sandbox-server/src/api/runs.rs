//! Runs, steps and submissions: a `batch` line in, and its result out.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode, response::Response};
use sandbox_core::{Answer, Error, ErrorKind, JsonRequest, Output, ReplyTo, Request};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::IntoParams;

use super::{functions, schemas};
use crate::{
    http::{
        body::Whole,
        events,
        parts::{Caller, Id, Params},
    },
    problem::{Problem, code_of, reply},
    state::{App, Shared, images::Pools},
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct RunParams {
    /// One of the server's images. A session belongs to its image.
    #[param(nullable = false, example = "python")]
    image: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct StreamParams {
    /// One of the server's images. A session belongs to its image.
    #[param(nullable = false, example = "python")]
    image: Option<String>,
    /// The names of the caller's functions that the code may call, with commas between them.
    #[serde(default)]
    #[param(required = false)]
    functions: String,
}

#[derive(Serialize)]
struct Reply {
    id: Option<Box<RawValue>>,
    #[serde(flatten)]
    answer: Answer,
}

/// Run code, take a step in a session, or judge a submission
///
/// Whatever the code does is in a reply of 200. Hanging up cancels it.
#[utoipa::path(post, path = "/v1/run", params(RunParams), request_body = schemas::Request, responses(
    (status = 200, description = "A judgement if there were `tests`, or else a result.", body = schemas::Answer),
))]
pub(crate) async fn run(
    State(shared): App,
    Caller(caller): Caller,
    Params(params): Params<RunParams>,
    body: Whole,
) -> Response {
    let (json, _room) = body.parse(parse).await;
    let answered = answer(&shared, params.image, json, |request| request.caller(caller)).await;
    reply(answered.answer.refusal().map_or(StatusCode::OK, code_of), answered)
}

/// Do the same, with output as it is printed and with host functions
///
/// Answer each `call` at `/v1/calls/{id}`. The last event is `result` or `problem`.
#[utoipa::path(post, path = "/v1/run/stream", params(StreamParams), request_body = schemas::Request, responses((
    status = 200, description = "An event a line.", body = schemas::RunEvent,
    content_type = "application/x-ndjson",
)))]
pub(crate) async fn run_streamed(
    State(shared): App,
    Caller(caller): Caller,
    Params(params): Params<StreamParams>,
    body: Whole,
) -> Result<Response, Problem> {
    let work = |events: events::Events| {
        let shared = Arc::clone(&shared);
        async move {
            let (json, _room) = body.parse(parse).await;
            let functions = functions::offered(&shared, &params.functions, &events);
            let listener = move |output: Output<'_>| match output {
                Output::Stderr(text) => events.push("stderr", text),
                Output::Stdout(text) => events.push("stdout", text),
                _ => {}
            };
            // A test's output is for the judge alone.
            let is_judged = json.is_submission();
            let adjust = |request: Request| match request.caller(caller).functions(functions) {
                request if is_judged => request,
                request => request.on_output(listener),
            };
            let answered = answer(&shared, params.image, json, adjust).await;
            match answered.answer.refusal() {
                Some(refusal) => Err(shared.problem(refusal.clone())),
                None => Ok(answered),
            }
        }
    };
    events::respond(&shared, work).await
}

/// End a session, without waiting in the queue
#[utoipa::path(delete, path = "/v1/sessions/{name}", params(("name" = String, Path), RunParams), responses(
    (status = 204, description = "There is now no such session."),
))]
pub(crate) async fn close_session(
    State(shared): App,
    Id(name): Id,
    Params(params): Params<RunParams>,
) -> Result<StatusCode, Problem> {
    let pools = params.image.map_or(Ok(shared.images.for_runs()), |it| shared.images.named(&it));
    pools.map_err(|error| shared.problem(error))?.sessions.close(&name).await;
    Ok(StatusCode::NO_CONTENT)
}

fn parse(bytes: &[u8]) -> JsonRequest {
    match str::from_utf8(bytes) {
        Ok(text) => JsonRequest::parse(text),
        Err(error) => {
            let message = format!("the body is not UTF-8, from byte {}", error.valid_up_to());
            JsonRequest::refused(ReplyTo::find(bytes), Error::new(ErrorKind::InvalidInput, message))
        }
    }
}

async fn answer(
    shared: &Shared,
    image: Option<String>,
    json: JsonRequest,
    adjust: impl FnOnce(Request) -> Request,
) -> Reply {
    let id = json.id().map(ToOwned::to_owned);
    let answer = match image.map_or(Ok(shared.images.for_runs()), |it| shared.images.named(&it)) {
        Ok(pools) => answer_in(shared, pools, json, adjust).await,
        // A session belongs to its image, so none of another's may hear of this.
        Err(error) if json.is_submission() => Answer::Judged(error.into()),
        Err(error) => Answer::Run(Box::new(error.into())),
    };
    Reply { id, answer: answer.spelled(shared.spelling) }
}

async fn answer_in(
    shared: &Shared,
    pools: &Pools,
    json: JsonRequest,
    adjust: impl FnOnce(Request) -> Request,
) -> Answer {
    let ready = pools.warm_up_once().await;
    // Whatever stops it becomes its own refusal, so that its session hears of it.
    let json = json.and_then(|request| {
        ready?;
        shared.ceilings.check(request.limits(pools.sandbox.limits()))?;
        Ok(adjust(request))
    });
    let answer = pools.sessions.answer(&json).await;
    shared.metrics.count_answer(&pools.name, &answer);
    if let Some(error) = answer.refusal().filter(|error| code_of(error).is_server_error()) {
        tracing::warn!(image = pools.name, %error, "a request could not be run");
    }
    answer
}
