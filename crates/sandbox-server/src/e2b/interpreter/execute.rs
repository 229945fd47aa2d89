//! Runs one cell, and tells its caller what happens meanwhile.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{extract::State, response::Response};
use sandbox_core::Error;
use serde::Deserialize;
use tokio::{
    task::JoinHandle,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{default_for, lines, named};
use crate::{
    e2b::{
        access::{Inside, Sent},
        fault::{Fault, Kind},
        kernel::{Cell, Failure, Kernel, Language, Outcome, Printed, Variables},
        streaming::{self, Pieces},
    },
    state::App,
};

/// Output is gathered for this long, as a Jupyter kernel gathers it.
const GATHER: Duration = Duration::from_millis(100);
const KEEP_ALIVE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
pub(super) struct Execute {
    code: String,
    context_id: Option<String>,
    language: Option<String>,
    env_vars: Option<Variables>,
}

pub(super) async fn execute(
    State(shared): App,
    sandbox: Inside,
    Sent(asked, room): Sent<Execute>,
) -> Result<Response, Fault> {
    let kernel = match (&asked.context_id, &asked.language) {
        (Some(_), Some(_)) => return Err(Fault::invalid("give a context or a language, not both")),
        (Some(id), None) => named(&sandbox, id)?,
        (None, language) => default_for(&sandbox, Language::named(language.as_deref())?)?,
    };
    let printed = Arc::new(Printed::default());
    let cell = Cell {
        code: asked.code,
        variables: asked.env_vars.unwrap_or_default(),
        printed: printed.clone(),
        max_output_chars: shared.ceilings.kept_chars(),
        spelling: shared.spelling,
        _room: room,
    };
    let count = kernel.cells.fetch_add(1, Relaxed) + 1;
    let unwanted = CancellationToken::new();
    let running = tokio::spawn(run(sandbox.clone(), kernel.clone(), cell, unwanted.clone()));
    let wanted = unwanted.drop_guard();
    Ok(streaming::respond(&shared, "application/x-ndjson", async move |pieces| {
        let _wanted = wanted;
        pieces.send(lines::count(count)).await;
        let outcome = tokio::select! {
            biased;
            fault = sandbox.stopped() => Err(fault),
            () = kernel.retired.cancelled() => {
                Ok(Failure::new("ContextLost", "the context was restarted or removed").into())
            }
            outcome = attend(&sandbox, running, &printed, &pieces) => outcome,
        };
        pieces.send(lines::output(printed.take_all())).await;
        // A body that ends cleanly would be taken for a success.
        let Ok(Outcome { displays, failure }) = outcome else { return pieces.break_off().await };
        for displayed in displays {
            pieces.send(lines::result(&displayed)).await;
        }
        if let Some(failure) = failure {
            pieces.send(lines::error(&failure)).await;
        }
        pieces.send(lines::bare("end_of_execution")).await;
    }))
}

/// It is a task of its own, so that an interrupt is seen through after its caller has left.
async fn run(
    sandbox: Inside,
    kernel: Arc<Kernel>,
    cell: Cell,
    unwanted: CancellationToken,
) -> Result<Outcome, Error> {
    let stop = async {
        unwanted.cancelled().await;
        // Frozen code cannot answer an interrupt, and would be killed for that.
        sandbox.life.hold_awake().await
    };
    kernel.run(cell, stop).await
}

async fn attend(
    sandbox: &Inside,
    mut running: JoinHandle<Result<Outcome, Error>>,
    printed: &Printed,
    pieces: &Pieces,
) -> Result<Outcome, Fault> {
    let mut spoke_at = Instant::now();
    let ended = loop {
        if let Ok(ended) = timeout(GATHER, &mut running).await {
            break ended.map_err(|_| Fault::gone("the cell's task failed"))?;
        }
        let mut news = lines::output(printed.take_lines());
        if news.is_empty() && spoke_at.elapsed() >= KEEP_ALIVE {
            news = lines::bare("keepalive");
        }
        if !news.is_empty() {
            pieces.send(news).await;
            spoke_at = Instant::now();
        }
    };
    ended.or_else(|error| {
        let fault = sandbox.fault(error.clone());
        let name = if fault.kind == Kind::Gone { "ContextLost" } else { "InvalidRequest" };
        Ok(Failure::new(name, error.message().spelled(sandbox.spelling)).into())
    })
}
