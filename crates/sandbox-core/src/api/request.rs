//! What a caller asks for.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::Serialize;

use super::{environment::Environment, output::Listener};
use crate::{Error, Functions, InputFile, Limits, Output, text::quoted};

/// How code is run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// With `INPUT`, an answer and figures, and with output that is not buffered. A Markdown fence
    /// around the whole, uniform indentation and top-level `await` are accepted.
    #[default]
    Answer,
    /// Exactly as `python main.py` with its output piped, and with none of those. For graders.
    Plain,
    /// As [`Answer`](Self::Answer), for a reader. The last expression comes back as
    /// [`text`](crate::RunResult::text), and is the answer only if it is plain data. `display()`
    /// and `!command` work, saved charts and PIL's images are figures, and tracebacks are short.
    Notebook,
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Answer => "answer",
            Self::Plain => "plain",
            Self::Notebook => "notebook",
        }
    }
}

/// Reads `answer`, `plain` or `notebook`.
impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let modes = [Self::Answer, Self::Plain, Self::Notebook];
        modes.into_iter().find(|mode| mode.name() == name).ok_or_else(|| {
            Error::invalid(format!("`mode` is {}; give answer, plain or notebook", quoted(name)))
        })
    }
}

/// Python code to run, with what it is given and any limits of its own.
///
/// Nothing is checked until the request is run. One that is not acceptable then gives a result
/// with [`Status::InvalidRequest`](crate::Status::InvalidRequest) or
/// [`Status::InputTooLarge`](crate::Status::InputTooLarge). Cloning is cheap.
#[derive(Clone)]
#[must_use]
pub struct Request {
    pub(crate) code: Arc<str>,
    pub(crate) input: Option<Result<Bytes, Error>>,
    pub(crate) stdin: Bytes,
    pub(crate) files: Vec<InputFile>,
    pub(crate) mode: Option<Mode>,
    pub(crate) environment: Environment,
    pub(crate) allow: Option<Vec<String>>,
    pub(crate) functions: Functions,
    pub(crate) caller: Option<Arc<str>>,
    pub(crate) is_patient: bool,
    pub(crate) is_cell: bool,
    pub(crate) capture: bool,
    pub(crate) file_contents: Option<bool>,
    /// The contents of files are a part of the result's JSON.
    pub(crate) fetch: bool,
    pub(crate) listener: Option<Listener>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) cpu_limit: Option<Duration>,
    pub(crate) memory_mb: Option<u64>,
    pub(crate) scratch_mb: Option<u64>,
    pub(crate) max_output_chars: Option<usize>,
}

impl Request {
    /// A request to run `code` as `python main.py` would, but for what its [`Mode`] adds.
    pub fn new(code: impl Into<String>) -> Self {
        Self {
            code: code.into().into(),
            input: None,
            stdin: Bytes::new(),
            files: Vec::new(),
            mode: None,
            environment: Environment::default(),
            allow: None,
            functions: Functions::new(),
            caller: None,
            is_patient: false,
            is_cell: false,
            capture: true,
            file_contents: None,
            fetch: false,
            listener: None,
            timeout: None,
            cpu_limit: None,
            memory_mb: None,
            scratch_mb: None,
            max_output_chars: None,
        }
    }

    /// A step of a session, to be run as a Jupyter kernel would run it.
    ///
    /// It is in [`Mode::Notebook`], but has no answer, text or figures: what it shows comes back as
    /// [`displays`](crate::RunResult::displays). Any exception, `SystemExit` too, has its whole
    /// message and is not printed. Its [`env`](Self::env) lasts only as long as it does, and it
    /// does not wait for its threads. Once interrupted, it has 20 s to stop.
    pub fn cell(code: impl Into<String>) -> Self {
        Self { is_cell: true, ..Self::new(code).mode(Mode::Notebook) }
    }

    /// Sets the code's `INPUT`. Pass a [`RawValue`](serde_json::value::RawValue) to keep the key
    /// order and exact integers of JSON text.
    pub fn input(mut self, input: impl Serialize) -> Self {
        let json = serde_json::to_vec(&input).map_err(|error| {
            Error::invalid(format!("the input cannot be made JSON: {error}")).with_source(error)
        });
        self.input = Some(json.map(Bytes::from));
        self
    }

    /// Sets what the code reads from standard input.
    pub fn stdin(mut self, stdin: impl Into<Vec<u8>>) -> Self {
        self.stdin = stdin.into().into();
        self
    }

    /// Puts files in the working directory.
    pub fn files(mut self, files: impl IntoIterator<Item = InputFile>) -> Self {
        self.files.extend(files);
        self
    }

    /// Overrides the sandbox's mode.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Sets a variable for the code. One that Python reads as it starts, such as `PYTHONHASHSEED`,
    /// is refused here: give it to [`SandboxBuilder::env`](crate::SandboxBuilder::env).
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.environment.set(name.into(), value.into());
        self
    }

    /// Lets this run reach only these of the hosts that the sandbox's
    /// [`egress`](crate::SandboxBuilder::egress) allows, each as `HOST` or `HOST:PORT`. One that the
    /// sandbox does not allow is refused.
    pub fn allow(mut self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allow.get_or_insert_default().extend(hosts.into_iter().map(Into::into));
        self
    }

    /// Sets the host's functions that the code may call, for this run or step.
    pub fn functions(mut self, functions: Functions) -> Self {
        self.functions = functions;
        self
    }

    /// Says whose request it is. Callers get equal shares of the turns and of the queue, so a large
    /// batch does not starve a small caller. Requests that name none count as one caller's.
    pub fn caller(mut self, name: impl Into<String>) -> Self {
        self.caller = Some(name.into().into());
        self
    }

    /// With `false`, takes no answer and draws no open figure, so neither can affect the verdict.
    pub fn capture(mut self, capture: bool) -> Self {
        self.capture = capture;
        self
    }

    /// Whether the result holds the contents of the files that it lists. By default a run's does,
    /// since its container is then gone, and a session step's does not.
    pub fn file_contents(mut self, wanted: bool) -> Self {
        self.file_contents = Some(wanted);
        self
    }

    /// Calls `listener` with output as it is printed. It must not block.
    ///
    /// Past the output limit, the rest is held back until the run ends, and then only its tail is
    /// passed on, after a mark.
    pub fn on_output(mut self, listener: impl Fn(Output<'_>) + Send + Sync + 'static) -> Self {
        self.listener = Some(Arc::new(listener));
        self
    }

    /// Overrides the sandbox's time limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// With `true`, time spent waiting for a CPU does not count towards the time limit, as in a test
    /// of the judge. A timeout then has the note `starved` only if the code never got its time. This
    /// does not apply to a request with host functions.
    pub fn patient(mut self, is_patient: bool) -> Self {
        self.is_patient = is_patient;
        self
    }

    /// Overrides the sandbox's limit on CPU time.
    pub fn cpu_limit(mut self, cpu_limit: Duration) -> Self {
        self.cpu_limit = Some(cpu_limit);
        self
    }

    /// Overrides the sandbox's memory limit.
    pub fn memory_mb(mut self, memory_mb: u64) -> Self {
        self.memory_mb = Some(memory_mb);
        self
    }

    /// Overrides the sandbox's scratch size.
    pub fn scratch_mb(mut self, scratch_mb: u64) -> Self {
        self.scratch_mb = Some(scratch_mb);
        self
    }

    /// Overrides the sandbox's output limit.
    pub fn max_output_chars(mut self, max_output_chars: usize) -> Self {
        self.max_output_chars = Some(max_output_chars);
        self
    }

    /// Its limits, in a sandbox whose own are `base`.
    pub fn limits(&self, base: Limits) -> Limits {
        let base = self.cpu_limit.map_or(base, |limit| base.with_cpu_limit(limit));
        base.with_timeout(self.timeout.unwrap_or(base.timeout()))
            .with_memory_mb(self.memory_mb.unwrap_or(base.memory_mb()))
            .with_scratch_mb(self.scratch_mb.unwrap_or(base.scratch_mb()))
            .with_max_output_chars(self.max_output_chars.unwrap_or(base.max_output_chars()))
    }
}

// The code and its input stay out of logs.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("code_bytes", &self.code.len())
            .field("files", &self.files)
            .finish_non_exhaustive()
    }
}
