//! `run_python` and `reset_python` for a server, whose one process may serve many conversations.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use sandbox_core::{ErrorKind, Functions};
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    IS_CLEAN, LASTING_IN_WORKSPACE, Place, RESET, RESETS, RESETS_IN_WORKSPACE, RUN, RUNS_CODE,
    RunPython, RunPythonBuilder, kernel::Kernel, reply::Reply,
};
use crate::{Context, Tool, ToolError, ToolOutput, Toolset, lock, outline::Outline};

const MAX_NAME_CHARS: usize = 100;
const WAS_CLOSED: &str = "This session was closed to make room for newer ones. This call started \
    clean, without earlier variables or files.";
const NOT_YET_KNOWN: &str = "The first result names its packages, limits and files.";

impl Toolset {
    /// As [`python`](Self::python), but each tool also takes the name of a `session`, so that the
    /// conversations of an MCP client can keep apart. Calls that name none share one. When the
    /// sandbox has no room for another, the one that has gone unused for longest is closed.
    pub fn python_with_sessions(python: RunPython) -> Self {
        let shared = HashMap::from([(String::new(), python.0.kernel.clone().into())]);
        let sessions = Arc::new(Sessions { python, named: Mutex::new(shared) });
        Self::new().tool(Run(sessions.clone())).tool(Reset(sessions))
    }
}

/// Without settings, the tools are those of a workspace.
pub(crate) fn outline(settings: Option<&RunPythonBuilder>) -> Toolset {
    let (runs, resets) = match settings {
        Some(settings) => (settings.description(NOT_YET_KNOWN), RESETS),
        None => {
            (format!("{RUNS_CODE} {LASTING_IN_WORKSPACE} {NOT_YET_KNOWN}"), RESETS_IN_WORKSPACE)
        }
    };
    Toolset::new()
        .tool(Outline::<RunArguments>::new(RUN, runs))
        .tool(Outline::<ResetArguments>::new(RESET, resets))
}

struct Sessions {
    python: RunPython,
    /// A session stays here when it has no container, so that its next step is told of the loss.
    /// The name of the one that calls share is empty.
    named: Mutex<HashMap<String, Named>>,
}

struct Named {
    kernel: Arc<Kernel>,
    /// There is none while it is known to have no container.
    last_used: Option<Instant>,
    /// Its calls hold a clone.
    in_use: Arc<()>,
    was_closed: bool,
}

impl From<Arc<Kernel>> for Named {
    fn from(kernel: Arc<Kernel>) -> Self {
        Self { kernel, last_used: Some(Instant::now()), in_use: Arc::new(()), was_closed: false }
    }
}

impl Sessions {
    fn with<T>(&self, name: &str, work: impl FnOnce(&mut Named) -> T) -> T {
        let start = || match &self.python.0.place {
            Place::Sandbox(settings) => settings.kernel(name),
            Place::Workspace(workspace) => {
                Kernel::new(name, Some(workspace.python(".")), Arc::default())
            }
        };
        work(lock(&self.named).entry(name.into()).or_insert_with(|| start().into()))
    }

    async fn run(
        &self,
        code: &str,
        functions: Functions,
        name: &str,
    ) -> Result<Reply, sandbox_core::Error> {
        let (kernel, _in_use) = self.with(name, |named| {
            named.last_used = Some(Instant::now());
            (named.kernel.clone(), named.in_use.clone())
        });
        let mut reply = loop {
            match self.python.run(code, functions.clone(), kernel.clone()).await {
                Err(error) if error.kind() == ErrorKind::Busy && self.close_idlest().await => {}
                outcome => break outcome?,
            }
        };
        if self.with(name, |named| std::mem::take(&mut named.was_closed)) {
            reply.notes.insert(0, WAS_CLOSED.into());
        }
        Ok(reply)
    }

    /// No client says when a conversation is over. Returns false if every session is at work.
    async fn close_idlest(&self) -> bool {
        let is_idle =
            |named: &&mut Named| named.last_used.is_some() && Arc::strong_count(&named.in_use) == 1;
        let close = |named: &mut Named| {
            (named.last_used, named.was_closed) = (None, true);
            named.kernel.clone()
        };
        let idlest =
            lock(&self.named).values_mut().filter(is_idle).min_by_key(|it| it.last_used).map(close);
        let Some(kernel) = idlest else { return false };
        kernel.reset().await;
        true
    }
}

fn checked(name: Option<String>) -> Result<String, ToolError> {
    match name.unwrap_or_default() {
        name if name.chars().count() <= MAX_NAME_CHARS => Ok(name),
        _ => Err(format!("`session` is over {MAX_NAME_CHARS} characters; shorten it").into()),
    }
}

struct Run(Arc<Sessions>);

#[derive(Deserialize, JsonSchema)]
struct RunArguments {
    /// The Python code to run.
    code: String,
    /// A name that you make up for this conversation, and send with each of its calls. Calls
    /// without one share their variables with every other conversation.
    session: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    others: BTreeMap<String, IgnoredAny>,
}

#[async_trait]
impl Tool for Run {
    type Arguments = RunArguments;

    fn name(&self) -> &str {
        RUN
    }

    fn description(&self) -> &str {
        self.0.python.description()
    }

    fn own_timeout(&self) -> Duration {
        self.0.python.own_timeout()
    }

    async fn call(
        &self,
        arguments: RunArguments,
        context: &Context,
    ) -> Result<ToolOutput, ToolError> {
        let python = &self.0.python;
        let name = checked(arguments.session)?;
        let run = |functions| self.0.run(&arguments.code, functions, &name);
        let mut reply = python.0.offered.serve(context, run).await?.map_err(ToolError::fatal)?;
        if !arguments.others.is_empty() {
            reply.notes.push(format!(
                "Arguments other than `code` and `session` are ignored. Every call may take {} s.",
                python.limits().timeout().as_secs_f64()
            ));
        }
        Ok(reply.into_output(python.limits()).await)
    }
}

struct Reset(Arc<Sessions>);

#[derive(Deserialize, JsonSchema)]
struct ResetArguments {
    /// The name that you gave to run_python, if you gave one.
    session: Option<String>,
}

#[async_trait]
impl Tool for Reset {
    type Arguments = ResetArguments;

    fn name(&self) -> &str {
        RESET
    }

    fn description(&self) -> &str {
        self.0.python.describe_reset()
    }

    async fn call(&self, arguments: ResetArguments, _: &Context) -> Result<ToolOutput, ToolError> {
        let kernel = self.0.with(&checked(arguments.session)?, |named| {
            named.was_closed = false;
            named.kernel.clone()
        });
        kernel.reset().await;
        Ok(IS_CLEAN.into())
    }
}
