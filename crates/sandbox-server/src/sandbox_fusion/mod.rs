//! SandboxFusion's `/run_code`, which is verl's one remote backend.
//!
//! verl scores any reply but a verdict as a failed test, and so too a silence of 30 s. It retries
//! only after 504, and only twice. So a request that has a place in the queue keeps it for as long
//! as it takes, and is sent white space meanwhile, which JSON allows and which restarts the client's
//! clock. One that can get no place is answered with 504, as late as is safe.

mod format;

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::{FromRequest, Request, State},
    http::{StatusCode, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::stream;
use sandbox_core::{Error, ErrorKind, RunResult};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::format::{Job, Reply, RunCode, has_no_verdict};
use crate::{
    http::{
        body::Parsed,
        parts::{Caller, Id},
    },
    problem::Problem,
    secret::Secret,
    state::{App, Shared},
};

const PREFIX: &str = "/sandbox-fusion";
/// The longest that a caller hears nothing once its request has a place. verl waits at least 10 s.
const HEARTBEAT: Duration = Duration::from_secs(5);
const KNOCK_EVERY: Duration = Duration::from_millis(250);
/// How often code is run in all, if its container is lost or it is never given its time.
const ATTEMPTS: usize = 3;

/// These clients send no token, so the path is the secret.
fn secret(shared: &Shared) -> Secret {
    shared.token.derive("sandbox-fusion")
}

pub(crate) fn path(shared: &Shared) -> String {
    format!("{PREFIX}/{}", secret(shared).reveal())
}

pub(crate) fn routes(shared: &Arc<Shared>) -> Router<Arc<Shared>> {
    Router::new()
        .route(&format!("{PREFIX}/{{secret}}/run_code"), post(run_code))
        .route(&format!("{PREFIX}/{{secret}}/v1/ping"), get(Json("pong")))
        .route_layer(from_fn_with_state(shared.clone(), has_secret))
}

async fn has_secret(State(shared): App, Id(offered): Id, request: Request, next: Next) -> Response {
    if secret(&shared).is(offered.as_bytes()) {
        return next.run(request).await;
    }
    let error = "the path is not this server's; use the endpoint that it printed";
    Problem::new(StatusCode::UNAUTHORIZED, error).into_response()
}

/// Makes any refusal that another try may mend into the one that verl tries again after.
fn retryable(problem: Problem) -> Problem {
    match problem.code {
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            tracing::warn!("a SandboxFusion request got 504; verl gives up at the third");
            Problem::new(StatusCode::GATEWAY_TIMEOUT, problem.error)
        }
        _ => problem,
    }
}

async fn run_code(
    State(shared): App,
    Caller(caller): Caller,
    request: Request,
) -> Result<Response, Problem> {
    let began = Instant::now();
    let kind = request.headers().get(header::CONTENT_TYPE);
    if !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json")) {
        let error = "send the header `Content-Type: application/json`";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }
    let under_way = shared.under_way.token();
    shared.refuse_if_draining().map_err(retryable)?;
    let Parsed::<RunCode>(asked, room) =
        Parsed::from_request(request, &shared).await.map_err(retryable)?;
    // verl waits for both timeouts and 10 s more. This and one heartbeat leave it 2 s to spare.
    let patience = Duration::try_from_secs_f64(asked.run_timeout + asked.compile_timeout + 3.0);
    let patience = patience.unwrap_or_default();
    let job = match asked.into_job(shared.images.for_runs().sandbox.limits(), &shared.ceilings) {
        Ok(job) => Arc::new(job),
        Err(error) => {
            return Ok(Json(Reply::sandbox_error(shared.problem(error).error)).into_response());
        }
    };
    let held = Arc::new((under_way, room));
    let start = || {
        let (shared, job, caller, held) =
            (shared.clone(), job.clone(), caller.clone(), held.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let _until_the_end = held;
            run(&shared, &job, &caller).await
        }))
    };
    loop {
        let mut running = start();
        let Ok(outcome) = timeout(HEARTBEAT, &mut running).await else {
            return Ok(with_heartbeats(async move {
                let _until_the_end = held;
                see_through(running, &shared, &job, &caller).await
            }));
        };
        match outcome.unwrap_or_else(|_| Err(cut_short())) {
            Ok(reply) => return Ok(Json(reply).into_response()),
            Err(error) if error.kind() == ErrorKind::Busy && began.elapsed() < patience => {
                sleep(KNOCK_EVERY).await;
            }
            Err(error) => return Err(retryable(shared.problem(error))),
        }
    }
}

fn cut_short() -> Error {
    Error::new(ErrorKind::Unavailable, "the run was cut short; send it again")
}

/// An error means that the queue is full, or that the engine or the image is at fault.
async fn run(shared: &Shared, job: &Job, caller: &str) -> Result<Reply, Error> {
    let pools = shared.images.for_runs();
    pools.warm_up_once().await?;
    let once = async || {
        let outcome = pools.sandbox.run(job.request.clone().caller(caller)).await;
        outcome.inspect(|run: &RunResult| shared.metrics.count_run(&pools.name, run))
    };
    let mut run = once().await?;
    for _ in 1..ATTEMPTS {
        if has_no_verdict(&run) {
            run = once().await?;
        }
    }
    Ok(Reply::new(run, job, shared.spelling))
}

/// The status has been sent, so a request that loses its place has to get another.
async fn see_through(
    running: AbortOnDropHandle<Result<Reply, Error>>,
    shared: &Shared,
    job: &Job,
    caller: &str,
) -> Reply {
    let mut outcome = running.await.unwrap_or_else(|_| Err(cut_short()));
    while outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Busy) {
        sleep(KNOCK_EVERY).await;
        outcome = run(shared, job, caller).await;
    }
    outcome.unwrap_or_else(|error| Reply::sandbox_error(shared.problem(error).error))
}

fn with_heartbeats(reply: impl Future<Output = Reply> + Send + 'static) -> Response {
    let pieces = stream::unfold(Some(Box::pin(reply)), async |reply| {
        let mut reply = reply?;
        let (piece, rest) = match timeout(HEARTBEAT, &mut reply).await {
            Ok(reply) => (serde_json::to_vec(&reply).unwrap_or_default(), None),
            Err(_) => (b" ".into(), Some(reply)),
        };
        Some((Ok::<_, Infallible>(piece), rest))
    });
    ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(pieces)).into_response()
}
