//! The `run_python` and `reset_python` tools.

mod builder;
mod kernel;
#[cfg(feature = "mcp")]
pub(crate) mod named;
mod offered;
mod reply;
mod saving;
mod signature;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use sandbox_core::{Functions, Limits, Mode, Request, Sandbox, Workspace};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::builder::RunPythonBuilder;
use self::{kernel::Kernel, offered::Offered, reply::Reply};
use crate::{Context, Error, Tool, ToolError, ToolOutput, Toolset, blocking, settings::FOR_MODEL};

const RUN: &str = "run_python";
const RESET: &str = "reset_python";

const RUNS_CODE: &str = "Runs Python code in a sandbox, as a notebook's cell. Returns what it \
    printed, its figures, and the value of its last expression: plain data as JSON in `result`, and \
    anything else as its repr in `text`. If the code assigns the variable `result`, that is \
    returned as `result`, and the last expression as `text`. `display()` and `!command` work.";
const LASTING: &str = "Variables, imports and files last from one call to the next.";
const LASTING_IN_WORKSPACE: &str = "Variables and imports last from one call to the next.";
const RESETS: &str = "Forgets every variable and import of the Python session, and the files that \
    its code made. The user's own files are there again.";
const RESETS_IN_WORKSPACE: &str = "Forgets every variable and import of run_python. Files stay.";
const IS_CLEAN: &str = "The session is clean.";

/// The tool `run_python`, which takes one argument, `code`, and runs it in [`Mode::Notebook`].
/// Clones share one session.
#[derive(Debug, Clone)]
pub struct RunPython(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    place: Place,
    kernel: Arc<Kernel>,
    /// Its description, up to the functions.
    outset: String,
    description: String,
    briefing: Option<String>,
    offered: Offered,
}

/// Where the code runs.
#[derive(Debug, Clone)]
enum Place {
    Sandbox(RunPythonBuilder),
    Workspace(Workspace),
}

impl RunPython {
    /// Starts to make the tool.
    pub fn builder(sandbox: Sandbox) -> RunPythonBuilder {
        RunPythonBuilder::new(sandbox)
    }

    /// Makes the tool with a Python context of a workspace, which shares that workspace's files.
    pub async fn in_workspace(workspace: &Workspace) -> Result<Self, Error> {
        let context = workspace.python(".");
        let description =
            format!("{RUNS_CODE} {LASTING_IN_WORKSPACE} {}", context.describe().await?);
        let kernel = Kernel::new("", Some(context), Arc::default());
        Ok(Self::new(Place::Workspace(workspace.clone()), kernel, description, None))
    }

    fn new(
        place: Place,
        kernel: Arc<Kernel>,
        description: String,
        briefing: Option<String>,
    ) -> Self {
        let (outset, offered) = (description.clone(), Offered::default());
        Self(Arc::new(Inner { place, kernel, outset, description, briefing, offered }))
    }

    /// Lets the code call these tools as Python functions, so that one program can chain many calls.
    /// Their signatures are added to the description, with `_` for any `-` in a name.
    ///
    /// A function returns the tool's text, without its images, and raises if the tool fails. Calls
    /// run one at a time, are in the events, and ask for approval as the model's own would. An error
    /// that ends a run still does. The code may wait 10 minutes more than the slowest tool's
    /// [own limit](Tool::own_timeout) for them, beside its time limit.
    pub fn with_functions(self, tools: Toolset) -> Result<Self, Error> {
        let Inner { place, kernel, outset, briefing, offered, .. } = &*self.0;
        let offered = Offered::new(offered.tools.clone().and(tools))?;
        Ok(Self(Arc::new(Inner {
            place: place.clone(),
            kernel: kernel.clone(),
            outset: outset.clone(),
            description: format!("{outset}{offered}"),
            briefing: briefing.clone(),
            offered,
        })))
    }

    /// Forgets the session's variables and files. Those given to the builder are there again. A
    /// workspace keeps its files.
    pub async fn reset(&self) {
        self.0.kernel.reset().await;
    }

    pub(crate) fn briefing(&self) -> Option<String> {
        self.0.briefing.clone()
    }

    fn limits(&self) -> Limits {
        match &self.0.place {
            Place::Sandbox(settings) => settings.sandbox.limits(),
            Place::Workspace(workspace) => workspace.limits(),
        }
    }

    fn describe_reset(&self) -> &'static str {
        match self.0.place {
            Place::Sandbox(_) => RESETS,
            Place::Workspace(_) => RESETS_IN_WORKSPACE,
        }
    }

    async fn run(
        &self,
        code: &str,
        functions: Functions,
        kernel: Arc<Kernel>,
    ) -> Result<Reply, sandbox_core::Error> {
        let request = Request::new(code).mode(Mode::Notebook).functions(functions);
        let (run, out) = match (&self.0.place, kernel.session.as_deref().map(|session| &session.0))
        {
            (Place::Sandbox(settings), session) => {
                (settings.run(request, session).await, settings.out.clone())
            }
            (Place::Workspace(_), Some(context)) => (context.run(request).await, None),
            (Place::Workspace(workspace), None) => (workspace.python(".").run(request).await, None),
        };
        let run = run?.spelled(FOR_MODEL);
        Ok(match out {
            Some(out) => blocking(move || kernel.keep_files(run, Some(&out))).await,
            None => kernel.keep_files(run, None),
        })
    }
}

/// The arguments of [`RunPython`].
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Code {
    /// The Python code to run.
    code: String,
}

#[async_trait]
impl Tool for RunPython {
    type Arguments = Code;

    fn name(&self) -> &str {
        RUN
    }

    fn description(&self) -> &str {
        &self.0.description
    }

    fn own_timeout(&self) -> Duration {
        self.limits().timeout() + self.0.offered.max_wait()
    }

    async fn call(&self, Code { code }: Code, context: &Context) -> Result<ToolOutput, ToolError> {
        let run = |functions| self.run(&code, functions, self.0.kernel.clone());
        let reply = self.0.offered.serve(context, run).await?.map_err(ToolError::fatal)?;
        Ok(reply.into_output(self.limits()).await)
    }
}

impl Toolset {
    /// `run_python`, and `reset_python` for its session.
    pub fn python(python: RunPython) -> Self {
        Self::new().tool(python.clone()).tool(ResetPython(python))
    }
}

struct ResetPython(RunPython);

#[derive(Deserialize, JsonSchema)]
struct NoArguments {}

#[async_trait]
impl Tool for ResetPython {
    type Arguments = NoArguments;

    fn name(&self) -> &str {
        RESET
    }

    fn description(&self) -> &str {
        self.0.describe_reset()
    }

    async fn call(&self, _: NoArguments, _: &Context) -> Result<ToolOutput, ToolError> {
        self.0.reset().await;
        Ok(IS_CLEAN.into())
    }
}
