//! `run_python` and `reset_python` for a server, whose one process may serve many conversations.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    IS_CLEAN, LASTING_IN_WORKSPACE, Place, RESET, RESETS, RESETS_IN_WORKSPACE, RUN, RUNS_CODE,
    RunPython, RunPythonBuilder, kernel::Kernel,
};
use crate::{Context, Tool, ToolError, ToolOutput, Toolset, lock, outline::Outline};

const MAX_NAME_CHARS: usize = 100;
const NOT_YET_KNOWN: &str = "The first result names its packages, limits and files.";

impl Toolset {
    /// As [`python`](Self::python), but each tool also takes the name of a `session`, so that the
    /// conversations of an MCP client can keep apart. Calls that name none share one.
    pub fn python_with_sessions(python: RunPython) -> Self {
        let sessions = Arc::new(Sessions { python, named: Mutex::default() });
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
    named: Mutex<HashMap<String, Arc<Kernel>>>,
}

impl Sessions {
    fn find(&self, name: Option<String>) -> Result<Arc<Kernel>, ToolError> {
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            return Ok(self.python.0.kernel.clone());
        };
        if name.chars().count() > MAX_NAME_CHARS {
            return Err(format!("`session` is over {MAX_NAME_CHARS} characters; shorten it").into());
        }
        let start = |name: &String| match &self.python.0.place {
            Place::Sandbox(settings) => Kernel::new(name, settings.lasting_session()),
            Place::Workspace(workspace) => Kernel::new(name, Some(workspace.python("."))),
        };
        Ok(lock(&self.named).entry(name).or_insert_with_key(start).clone())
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

    async fn call(&self, arguments: RunArguments, _: &Context) -> Result<ToolOutput, ToolError> {
        let python = &self.0.python;
        let mut reply = python.run(arguments.code, self.0.find(arguments.session)?).await?;
        if !arguments.others.is_empty() {
            reply.notes.push(format!(
                "Arguments other than `code` and `session` are ignored. Every call may take {} s.",
                self.own_timeout().as_secs_f64()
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
        self.0.find(arguments.session)?.reset().await;
        Ok(IS_CLEAN.into())
    }
}
