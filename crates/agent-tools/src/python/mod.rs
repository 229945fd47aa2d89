//! The `run_python` and `reset_python` tools.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use sandbox_core::{InputFile, Request, RunResult, Sandbox, Session, Workspace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Context, Error, Tool, ToolError, ToolOutput, Toolset, briefing::briefing, settings::FOR_MODEL,
    view,
};

const MAX_FIGURES: usize = 4;
pub(crate) const MAX_FIGURE_BYTES: usize = 3 << 20;

type Observer = Arc<dyn Fn(&RunResult) + Send + Sync>;

/// The tool `run_python`, which takes one argument, `code`. Clones share one session.
#[derive(Debug, Clone)]
pub struct RunPython(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    place: Place,
    description: String,
    briefing: Option<String>,
}

/// Where the code runs.
#[derive(Debug)]
enum Place {
    /// Without a session, each call has a new container.
    Sandbox(RunPythonBuilder, Option<Session>),
    Workspace(Workspace, Session),
}

const RUNS_CODE: &str = "Runs Python code in a sandbox. Returns what it printed, and the value of \
    its last expression or of the variable `result`.";

impl RunPython {
    /// Starts to make the tool.
    pub fn builder(sandbox: Sandbox) -> RunPythonBuilder {
        RunPythonBuilder {
            sandbox,
            files: Vec::new(),
            input: None,
            keeps_state: true,
            observer: None,
            #[cfg(feature = "mcp")]
            spelling: Default::default(),
        }
    }

    /// Makes the tool with a Python context of a workspace, which shares that workspace's files.
    pub async fn in_workspace(workspace: &Workspace) -> Result<Self, Error> {
        let context = workspace.python(".");
        let description = format!(
            "{RUNS_CODE} Variables and imports last from one call to the next. {}",
            context.describe().await?
        );
        let place = Place::Workspace(workspace.clone(), context);
        Ok(Self(Arc::new(Inner { place, description, briefing: None })))
    }

    /// Forgets the session's variables and files. Those given to the builder are there again. A
    /// workspace keeps its files.
    pub async fn reset(&self) {
        if let Place::Sandbox(_, Some(session)) | Place::Workspace(_, session) = &self.0.place {
            session.reset().await;
        }
    }

    pub(crate) fn briefing(&self) -> Option<String> {
        self.0.briefing.clone()
    }
}

/// Settings for a [`RunPython`].
#[derive(Clone)]
#[must_use]
pub struct RunPythonBuilder {
    sandbox: Sandbox,
    files: Vec<InputFile>,
    input: Option<Result<Arc<RawValue>, Error>>,
    keeps_state: bool,
    observer: Option<Observer>,
    #[cfg(feature = "mcp")]
    pub(crate) spelling: sandbox_core::Spelling,
}

impl RunPythonBuilder {
    /// Adds files to the working directory.
    pub fn files(mut self, files: impl IntoIterator<Item = InputFile>) -> Self {
        self.files.extend(files);
        self
    }

    /// Sets the code's `INPUT`.
    pub fn input(self, input: impl Serialize) -> Self {
        let json = serde_json::value::to_raw_value(&input).map_err(|error| {
            Error::invalid(format!("the input cannot be made JSON: {error}")).with_source(error)
        });
        Self { input: Some(json.map(Arc::from)), ..self }
    }

    /// By default calls share a session. With `false`, each gets a new container.
    pub fn session(self, keeps_state: bool) -> Self {
        Self { keeps_state, ..self }
    }

    /// Calls `observer` with each whole result, the contents of its files included.
    pub fn on_result(self, observer: impl Fn(&RunResult) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Sets how settings are named to the user of an MCP client, if the tool cannot be built.
    #[cfg(feature = "mcp")]
    pub fn spelling(self, spelling: sandbox_core::Spelling) -> Self {
        Self { spelling, ..self }
    }

    /// Loads the data into a sandbox, and asks that what it has. So data that does not fit is
    /// refused now, and not after a model has been paid to write code for it.
    pub async fn build(self) -> Result<RunPython, Error> {
        let input = self.input.clone().transpose()?;
        let mut session = self.sandbox.session().files(self.files.clone());
        if let Some(input) = &input {
            session = session.input(&**input);
        }
        let loaded = session.run(Request::new("")).await?;
        if let Some(refusal) = loaded.refusal() {
            let message = refusal.message().clone().prefixed(format!("{}: ", loaded.status()));
            return Err(sandbox_core::Error::from_message(refusal.kind(), message).into());
        } else if let Some(error) = loaded.error() {
            return Err(
                sandbox_core::Error::new(sandbox_core::ErrorKind::Unavailable, error).into()
            );
        }
        let description = format!(
            "{RUNS_CODE} {} {}{}",
            match self.keeps_state {
                true => "Variables, imports and files last from one call to the next.",
                false => "Each call starts afresh: nothing lasts to the next.",
            },
            session.describe().await?,
            if input.is_some() {
                " The variable `INPUT` holds the data, already parsed."
            } else {
                ""
            },
        );
        let briefing = briefing(input.as_deref().map(RawValue::get), &self.files)?;
        let session = self.keeps_state.then_some(session);
        Ok(RunPython(Arc::new(Inner {
            place: Place::Sandbox(self, session),
            description,
            briefing,
        })))
    }

    async fn run(
        &self,
        code: String,
        session: Option<&Session>,
    ) -> Result<RunResult, sandbox_core::Error> {
        let mut request = Request::new(code).file_contents(self.observer.is_some());
        let run = match session {
            Some(session) => session.run(request).await?,
            None => {
                if let Some(Ok(input)) = &self.input {
                    request = request.input(&**input);
                }
                self.sandbox.run(request.files(self.files.clone())).await?
            }
        };
        if let Some(observer) = &self.observer {
            observer(&run);
        }
        Ok(run)
    }
}

impl fmt::Debug for RunPythonBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunPythonBuilder").field("files", &self.files).finish_non_exhaustive()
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
        "run_python"
    }

    fn description(&self) -> &str {
        &self.0.description
    }

    fn own_timeout(&self) -> Duration {
        match &self.0.place {
            Place::Sandbox(settings, _) => settings.sandbox.limits().timeout(),
            Place::Workspace(workspace, _) => workspace.limits().timeout(),
        }
    }

    async fn call(&self, Code { code }: Code, _: &Context) -> Result<ToolOutput, ToolError> {
        let run = match &self.0.place {
            Place::Sandbox(settings, session) => settings.run(code, session.as_ref()).await,
            Place::Workspace(_, context) => context.run(Request::new(code)).await,
        };
        let run = run.map_err(ToolError::fatal)?.spelled(FOR_MODEL);
        let figures = run
            .images()
            .iter()
            .map(|figure| figure.bytes())
            .filter(|png| png.len() <= MAX_FIGURE_BYTES);
        let images: Vec<_> = figures.take(MAX_FIGURES).map(Vec::from).collect();
        Ok(ToolOutput { text: view::compact(&run, images.len()), images, failed: !run.ok() })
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
        "reset_python"
    }

    fn description(&self) -> &str {
        match self.0.0.place {
            Place::Sandbox(..) => {
                "Forgets every variable, import and file of the Python session, and starts clean."
            }
            Place::Workspace(..) => "Forgets every variable and import of run_python. Files stay.",
        }
    }

    async fn call(&self, _: NoArguments, _: &Context) -> Result<ToolOutput, ToolError> {
        self.0.reset().await;
        Ok("The session is clean.".into())
    }
}
