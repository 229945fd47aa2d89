//! Answers one run's calls of the host's functions. A call is a lane, with a line of JSON each way.

use std::{
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use serde_json::json;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::Semaphore,
    task::JoinSet,
    time::timeout,
};

use super::bounds::{MAX_CALL_BYTES, MAX_CALLS_AT_ONCE, MAX_RESULT_BYTES};
use crate::{
    Call, FunctionError, Functions,
    link::{connection::Acceptor, lane::Lane},
    text::{quoted, thousands},
};

/// An empty part that stops the code's clock until the answer comes.
const WAITING: u8 = b'w';
/// A quicker call goes without it, which saves waking the supervisor.
const QUICK: Duration = Duration::from_millis(10);

pub(super) struct Calls {
    functions: Functions,
    made: AtomicUsize,
    /// The guest keeps to the same number, if it is honest.
    places: Semaphore,
    has_stopped_clock: AtomicBool,
}

impl Calls {
    pub(super) fn new(functions: Functions) -> Arc<Self> {
        let places = Semaphore::new(MAX_CALLS_AT_ONCE);
        Arc::new(Self { functions, made: 0.into(), places, has_stopped_clock: false.into() })
    }

    /// How much longer than its limit the code may now take.
    pub(super) fn extra_time(&self) -> Duration {
        if self.has_stopped_clock.load(Relaxed) { self.functions.max_wait } else { Duration::ZERO }
    }

    /// Dropping the future drops every call that is under way.
    pub(super) async fn serve(self: Arc<Self>, mut acceptor: Acceptor) {
        let mut calls = JoinSet::new();
        while let Ok(lane) = acceptor.accept().await {
            while calls.try_join_next().is_some() {}
            let (this, given_up) = (self.clone(), lane.hung_up());
            calls.spawn(async move {
                tokio::select! {
                    biased;
                    () = given_up => {}
                    _ = this.answer(lane) => {}
                }
            });
        }
    }

    async fn answer(&self, mut lane: Lane) -> io::Result<()> {
        let _place = self.places.acquire().await;
        let mut line = Vec::new();
        BufReader::new(&mut lane).take(MAX_CALL_BYTES as u64).read_until(b'\n', &mut line).await?;
        let mut call = pin!(AssertUnwindSafe(self.call(line)).catch_unwind());
        let outcome = match timeout(QUICK, &mut call).await {
            Ok(outcome) => outcome,
            Err(_) => {
                self.has_stopped_clock.store(true, Relaxed);
                lane.send(WAITING, &[]).await?;
                call.await
            }
        };
        let reply = match outcome.unwrap_or_else(|_| Err("the function panicked".into())) {
            Ok(value) => [br#"{"value":"#, &value[..], b"}\n"].concat(),
            Err(error) => format!("{}\n", json!({"error": error})).into(),
        };
        lane.write_all(&reply).await?;
        lane.shutdown().await
    }

    async fn call(&self, line: Vec<u8>) -> Result<Vec<u8>, FunctionError> {
        let Functions { handlers, max_calls, .. } = &self.functions;
        if self.made.fetch_add(1, Relaxed) >= *max_calls {
            let most = thousands(*max_calls);
            return Err(format!("one run may call the host {most} times; make fewer calls").into());
        }
        let call = Call(serde_json::from_slice(&line).map_err(|_| "the call is malformed")?);
        drop(line);
        let Some((name, handler)) = handlers.iter().find(|(name, _)| *name == call.0.name) else {
            return Err(format!("this run does not offer {}", quoted(&call.0.name)).into());
        };
        tracing::debug!(name, "the code called the host");
        match handler(call).await? {
            value if value.len() > MAX_RESULT_BYTES => {
                let most = MAX_RESULT_BYTES >> 20;
                Err(format!("the value of {name}() is over {most} MiB as JSON; ask for less")
                    .into())
            }
            value => Ok(value),
        }
    }
}
