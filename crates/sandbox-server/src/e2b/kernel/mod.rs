//! A context, in Python or in bash: cells that share their variables.

mod bash;
mod marks;
mod printed;

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use sandbox_core::{
    Displayed, Error, Output, Request, RunResult, Session, Spelling, Status, Workspace,
};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::bash::Bash;
pub(super) use self::printed::Printed;
use super::{fault::Fault, streaming::OUR_VOICE};
use crate::{http::body::Room, secret::random_id};

/// Clients send no time limit, and hang up at their own.
const LONGEST: Duration = Duration::from_secs(86_400);
/// A notebook's `!command` may fail without a word.
const UNSAID_NOTES: [&str; 1] = ["command_failed"];

pub(super) type Variables = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    Python,
    Bash,
}

impl Language {
    pub(super) fn named(name: Option<&str>) -> Result<Self, Fault> {
        match name.unwrap_or_default().trim().to_lowercase().as_str() {
            "" | "python" => Ok(Self::Python),
            "bash" => Ok(Self::Bash),
            other => {
                let what = format!("language {:?}", format!("{other:.100}"));
                Err(Fault::unsupported(&what, "use python or bash, or run it as a command"))
            }
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Bash => "bash",
        }
    }
}

pub(super) struct Cell {
    pub(super) code: String,
    /// These last only as long as it does.
    pub(super) variables: Variables,
    pub(super) printed: Arc<Printed>,
    pub(super) max_output_chars: usize,
    pub(super) spelling: Spelling,
    /// What its code takes of the server's memory, while it waits for its turn.
    pub(super) _room: Room,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) displays: Vec<Displayed>,
    pub(super) failure: Option<Failure>,
}

pub(super) struct Failure {
    pub(super) name: String,
    pub(super) value: String,
    pub(super) traceback: String,
}

impl Failure {
    /// For an end that is no exception of the code's.
    pub(super) fn new(name: &str, value: impl Into<String>) -> Self {
        let value = value.into();
        Self { name: name.into(), traceback: format!("{name}: {value}\n"), value }
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self { displays: Vec::new(), failure: Some(failure) }
    }
}

enum Engine {
    Python(Session),
    Bash(Bash),
}

/// Nothing is started until its first cell.
pub(super) struct Kernel {
    pub(super) id: String,
    pub(super) language: Language,
    pub(super) folder: String,
    /// It takes the cells in its language that name no context.
    pub(super) is_default: bool,
    pub(super) cells: AtomicU64,
    /// It has been restarted or removed.
    pub(super) retired: CancellationToken,
    /// Cells wait for their turns at this lock.
    engine: Mutex<Engine>,
}

impl Kernel {
    pub(super) fn new(
        workspace: &Workspace,
        variables: &Variables,
        language: Language,
        folder: String,
    ) -> Result<Self, Error> {
        let engine = match language {
            Language::Python => Engine::Python(workspace.python_with(&folder, variables.clone())?),
            Language::Bash => Engine::Bash(Bash::new(workspace, &folder, variables)),
        };
        let (id, cells, retired) = (random_id()?, AtomicU64::new(0), CancellationToken::new());
        Ok(Self { id, language, folder, is_default: false, cells, retired, engine: engine.into() })
    }

    pub(super) fn into_default(self) -> Self {
        Self { is_default: true, ..self }
    }

    pub(super) fn in_place_of(self, old: &Self) -> Self {
        Self { id: old.id.clone(), is_default: old.is_default, ..self }
    }

    /// When `stop` completes the cell is interrupted, and the variables are kept. What `stop` gave
    /// is held until the code has stopped.
    pub(super) async fn run(
        &self,
        cell: Cell,
        stop: impl Future<Output: Send> + Send,
    ) -> Result<Outcome, Error> {
        let mut stop = pin!(stop);
        let mut engine = tokio::select! {
            biased;
            _ = &mut stop => return Ok(Outcome::default()),
            engine = self.engine.lock() => engine,
        };
        let session = match &mut *engine {
            Engine::Bash(bash) => return bash.run(&cell, stop).await,
            Engine::Python(session) => session,
        };
        let _held = tokio::select! {
            biased;
            held = stop => held,
            result = session.run(request(&cell)) => return outcome(result?, &cell),
        };
        // Any call waits for the step that was dropped, and this one changes nothing.
        let _ = session.read_file("no such file").await;
        Ok(Outcome::default())
    }
}

fn request(cell: &Cell) -> Request {
    let printed = cell.printed.clone();
    let mut request = Request::cell(&cell.code)
        .timeout(LONGEST)
        .max_output_chars(cell.max_output_chars)
        .on_output(move |output| printed.add(output));
    for (name, value) in &cell.variables {
        request = request.env(name, value);
    }
    request
}

fn outcome(result: RunResult, cell: &Cell) -> Result<Outcome, Error> {
    if let Some(refusal) = result.refusal() {
        return Err(refusal.clone());
    }
    let result = result.spelled(cell.spelling);
    let said = result.note_codes().zip(result.notes());
    let said = said.filter(|(code, _)| !UNSAID_NOTES.contains(code));
    let notes: String = said.map(|(_, note)| format!("{OUR_VOICE} {note}\n")).collect();
    let mut failure = match (result.exception(), result.status()) {
        (Some(exception), _) => Some(Failure {
            name: exception.type_name().into(),
            value: exception.message().into(),
            traceback: exception.traceback().into(),
        }),
        (None, Status::Oom) => Some(Failure::new("MemoryError", error_of(&result))),
        (None, Status::Timeout) => Some(Failure::new("TimeoutError", error_of(&result))),
        _ if result.state_lost() || !result.ok() => {
            Some(Failure::new("ContextLost", error_of(&result)))
        }
        _ => None,
    };
    if let Some(failure) = &mut failure {
        failure.traceback += &notes;
    }
    // A `NameError` that follows a loss would otherwise seem to be the code's own fault.
    if failure.is_none() || result.state_lost() {
        cell.printed.add(Output::Stderr(&notes));
    }
    Ok(Outcome { displays: result.displays().to_vec(), failure })
}

fn error_of(result: &RunResult) -> String {
    match (result.error(), result.state_lost()) {
        (Some(error), true) => format!("{error}; the context's variables are gone"),
        (Some(error), false) => error.into(),
        (None, _) if result.completed() => {
            "the cell ran, but the context had been restarted, and its variables are gone".into()
        }
        (None, _) => "the context's process ended, and its variables are gone".into(),
    }
}
