//! The `run_python` tool.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use sandbox_core::{InputFile, Request, RunResult, Sandbox, Session, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Context, Error, Tool, ToolError, ToolOutput, analyst, view};

const MAX_FIGURES: usize = 4;
const MAX_FIGURE_BYTES: usize = 3 << 20;

type Observer = Arc<dyn Fn(&RunResult) + Send + Sync>;

/// The tool `run_python`, which takes one argument, `code`. Clones share one session.
#[derive(Debug, Clone)]
pub struct RunPython(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    settings: RunPythonBuilder,
    session: Option<Session>,
    description: String,
    briefing: Option<String>,
}

impl RunPython {
    /// Starts to make the tool.
    pub fn builder(sandbox: Sandbox) -> RunPythonBuilder {
        RunPythonBuilder {
            sandbox,
            files: Vec::new(),
            input: None,
            keeps_state: true,
            observer: None,
        }
    }

    /// Forgets the session's variables and files. Those given to the builder are there again.
    pub async fn reset(&self) {
        if let Some(session) = &self.0.session {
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
}

impl RunPythonBuilder {
    /// Adds files to the working directory.
    pub fn files(mut self, files: impl IntoIterator<Item = InputFile>) -> Self {
        self.files.extend(files);
        self
    }

    /// Sets the code's `INPUT`.
    pub fn input(self, input: impl Serialize) -> Self {
        let json = serde_json::value::to_raw_value(&input)
            .map_err(|error| Error::invalid(format!("the input cannot be made JSON: {error}")));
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

    /// Loads the data into a sandbox, and asks that what it has. So data that does not fit is
    /// refused now, and not after a model has been paid to write code for it.
    pub async fn build(self) -> Result<RunPython, Error> {
        let input = self.input.clone().transpose()?;
        let session = self.sandbox.session().files(self.files.clone());
        let session = input.as_deref().into_iter().fold(session, Session::input);
        let loaded = session.run(Request::new("")).await?;
        if let Some(error) = loaded.error() {
            let kind = match loaded.status() {
                Status::InputTooLarge => sandbox_core::ErrorKind::InputTooLarge,
                Status::InvalidRequest => sandbox_core::ErrorKind::InvalidInput,
                _ => sandbox_core::ErrorKind::Unavailable,
            };
            return Err(sandbox_core::Error::new(kind, error).into());
        }
        let description = format!(
            "Runs Python code in a sandbox. Returns what it printed, and the value of its last \
             expression or of the variable `result`. {} {}{}",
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
        Ok(RunPython(Arc::new(Inner {
            briefing: analyst::briefing(input.as_deref().map(RawValue::get), &self.files)?,
            session: self.keeps_state.then_some(session),
            settings: self,
            description,
        })))
    }
}

impl fmt::Debug for RunPythonBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunPythonBuilder").field("files", &self.files).finish_non_exhaustive()
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[doc(hidden)]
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

    async fn call(&self, Code { code }: Code, _: &Context) -> Result<ToolOutput, ToolError> {
        let Inner { settings, session, .. } = &*self.0;
        let request = Request::new(code).file_contents(settings.observer.is_some());
        let run = match session {
            Some(session) => session.run(request).await,
            None => {
                let input = settings.input.iter().flatten().map(|json| &**json);
                settings
                    .sandbox
                    .run(input.fold(request, Request::input).files(settings.files.clone()))
                    .await
            }
        };
        let run = run.map_err(ToolError::fatal)?;
        if let Some(observer) = &settings.observer {
            observer(&run);
        }
        let figures = run
            .images()
            .iter()
            .map(|figure| figure.bytes())
            .filter(|png| png.len() <= MAX_FIGURE_BYTES);
        let images: Vec<_> = figures.take(MAX_FIGURES).map(Vec::from).collect();
        Ok(ToolOutput { text: view::compact(&run, images.len()), images, failed: !run.ok() })
    }
}
