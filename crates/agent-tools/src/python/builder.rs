//! The settings of `run_python` in a sandbox, and the sessions that are made from them.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use sandbox_core::{InputFile, OutDir, Request, RunResult, Sandbox, Session};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    LASTING, Place, RUNS_CODE, RunPython,
    kernel::Kernel,
    saving::{Destination, Saved},
};
use crate::{Error, blocking, briefing::briefing, lock};

type Observer = Arc<dyn Fn(&RunResult) + Send + Sync>;
type Lister = Arc<dyn Fn() -> Vec<Result<InputFile, sandbox_core::Error>> + Send + Sync>;

/// Settings for a [`RunPython`].
#[derive(Clone)]
#[must_use]
pub struct RunPythonBuilder {
    pub(super) sandbox: Sandbox,
    files: Vec<InputFile>,
    lister: Option<Lister>,
    pub(super) out: Option<Destination>,
    input: Option<Result<Arc<RawValue>, Error>>,
    keeps_state: bool,
    observer: Option<Observer>,
    #[cfg(feature = "mcp")]
    pub(crate) spelling: sandbox_core::Spelling,
}

impl RunPythonBuilder {
    pub(super) fn new(sandbox: Sandbox) -> Self {
        Self {
            sandbox,
            files: Vec::new(),
            lister: None,
            out: None,
            input: None,
            keeps_state: true,
            observer: None,
            #[cfg(feature = "mcp")]
            spelling: Default::default(),
        }
    }

    /// Adds files to the working directory.
    pub fn files(mut self, files: impl IntoIterator<Item = InputFile>) -> Self {
        self.files.extend(files);
        self
    }

    /// Adds the files that `list` gives before each call, as [`Session::files_from`] does.
    pub fn files_from(
        self,
        list: impl Fn() -> Vec<Result<InputFile, sandbox_core::Error>> + Send + Sync + 'static,
    ) -> Self {
        Self { lister: Some(Arc::new(list)), ..self }
    }

    /// Saves the files of each call there, and tells the model their paths. A file that a session
    /// writes again replaces its earlier copy, unless that has been changed. Nothing else is
    /// overwritten. Hidden files are not saved, nor more than 4 GiB in all.
    pub fn out(self, out: OutDir) -> Self {
        Self { out: Some(out.into()), ..self }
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
        let saved = Arc::<Mutex<Saved>>::default();
        let session = self.new_session(saved.clone());
        let mut loaded = session.run(Request::new("")).await?;
        if loaded.note_codes().any(|code| code == "files_not_loaded") {
            // A session goes on without them. A single run says why it cannot.
            loaded = self.run_once(Request::new("")).await?;
        }
        if let Some(refusal) = loaded.refusal() {
            let message = refusal.message().clone().prefixed(format!("{}: ", loaded.status()));
            return Err(sandbox_core::Error::from_message(refusal.kind(), message).into());
        } else if let Some(error) = loaded.error() {
            return Err(
                sandbox_core::Error::new(sandbox_core::ErrorKind::Unavailable, error).into()
            );
        }
        let description = self.description(&session.describe().await?.to_string());
        let briefing = briefing(input.as_deref().map(RawValue::get), &self.all_files().await?)?;
        let kernel = Kernel::new("", self.keeps_state.then_some(session), saved);
        Ok(RunPython::new(Place::Sandbox(self), kernel, description, briefing))
    }

    /// `of_sandbox` says what the sandbox has.
    pub(super) fn description(&self, of_sandbox: &str) -> String {
        let lasting = if self.keeps_state {
            LASTING
        } else {
            "Each call starts afresh: nothing lasts to the next."
        };
        let mut text = format!("{RUNS_CODE} {lasting} {of_sandbox}");
        if self.input.is_some() {
            text += " The variable `INPUT` holds the data, already parsed.";
        }
        if self.out.is_some() {
            text += " The user receives each file that the code writes in the working directory, \
                     at the path on their own machine that is given in `saved`.";
        }
        text
    }

    fn new_session(&self, saved: Arc<Mutex<Saved>>) -> Session {
        let mut session = self.sandbox.session().files(self.files.clone());
        if let Some(list) = self.lister.clone() {
            session = session.files_from(move || {
                let (mut listing, saved) = (list(), lock(&saved));
                listing.retain(|entry| !entry.as_ref().is_ok_and(|file| saved.has(file)));
                listing
            });
        }
        match &self.input {
            Some(Ok(input)) => session.input(&**input),
            _ => session,
        }
    }

    #[cfg(feature = "mcp")]
    pub(super) fn kernel(&self, name: &str) -> Arc<Kernel> {
        let saved = Arc::<Mutex<Saved>>::default();
        Kernel::new(name, self.keeps_state.then(|| self.new_session(saved.clone())), saved)
    }

    async fn all_files(&self) -> Result<Vec<InputFile>, sandbox_core::Error> {
        let listed = match self.lister.clone() {
            Some(list) => blocking(move || list()).await,
            None => Vec::new(),
        };
        self.files.iter().cloned().map(Ok).chain(listed).collect()
    }

    async fn run_once(&self, mut request: Request) -> Result<RunResult, sandbox_core::Error> {
        if let Some(Ok(input)) = &self.input {
            request = request.input(&**input);
        }
        self.sandbox.run(request.files(self.all_files().await?)).await
    }

    pub(super) async fn run(
        &self,
        request: Request,
        session: Option<&Session>,
    ) -> Result<RunResult, sandbox_core::Error> {
        let request = request.file_contents(self.observer.is_some() || self.out.is_some());
        let run = match session {
            Some(session) => session.run(request).await?,
            None => self.run_once(request).await?,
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
