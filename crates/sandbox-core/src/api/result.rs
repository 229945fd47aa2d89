//! What a run comes to.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize, Serializer, ser::SerializeStruct as _};
use serde_json::value::RawValue;

use crate::{
    Displayed, Error, ErrorKind, Message, OutputFile, Remedy, Spelling,
    api::{file::Binary, output::Kept},
    text::shorten,
};

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The code exited with status 0.
    Ok,
    /// The code raised an exception that it did not catch.
    Exception,
    /// The code exited with a status other than 0.
    Exit,
    /// A signal killed the code.
    Signal,
    /// The code ran past its limit on wall time or on CPU time.
    Timeout,
    /// The kernel killed the code for exceeding the memory limit.
    Oom,
    /// The code succeeded, and its `result` cannot be sent.
    BadResult,
    /// The request is too large. The code did not run.
    InputTooLarge,
    /// The request is not acceptable. The code did not run.
    InvalidRequest,
    /// The container or the connection to it failed, so there is no verdict on the code.
    SandboxLost,
    /// The queue or the table of sessions is full. The code did not run; try again later.
    Busy,
}

/// The name that the status has in JSON.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An exception that the code did not catch. Each part is capped in length.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exception {
    #[serde(rename = "type")]
    pub(crate) type_name: String,
    pub(crate) message: String,
    pub(crate) line: Option<u32>,
    pub(crate) traceback: String,
}

impl Exception {
    /// The name of its class, such as `KeyError`.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// Its message.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The innermost line of the request's code that it passed through, counted from 1.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    /// The traceback as Python prints it.
    pub fn traceback(&self) -> &str {
        &self.traceback
    }
}

/// A picture that the code showed, or a matplotlib figure that it left open.
#[derive(Clone, PartialEq, Eq)]
pub struct Figure(pub(crate) Binary);

impl Figure {
    /// Its media type, which is `image/png`.
    pub fn mime(&self) -> &str {
        "image/png"
    }

    /// The image file.
    pub fn bytes(&self) -> &[u8] {
        &self.0.0
    }
}

impl fmt::Debug for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Figure({} bytes)", self.bytes().len())
    }
}

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Figure", 2)?;
        fields.serialize_field("mime", self.mime())?;
        fields.serialize_field("base64", &self.0)?;
        fields.end()
    }
}

/// The last expression's `repr`.
#[derive(Debug, Clone)]
pub(crate) struct Text {
    pub(crate) repr: String,
    pub(crate) is_of_answer: bool,
}

/// One of a result's notes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct WordedNote {
    pub(crate) code: &'static str,
    pub(crate) message: Message,
}

/// A result's notes, each with its text in one spelling.
#[derive(Debug, Clone, Default)]
pub(crate) struct Notes {
    notes: Vec<WordedNote>,
    texts: Vec<String>,
}

impl Notes {
    /// A note is given once, however often it applies.
    pub(crate) fn add(&mut self, note: WordedNote) {
        if !self.notes.contains(&note) {
            self.texts.push(note.message.to_string());
            self.notes.push(note);
        }
    }

    pub(crate) fn prepend(&mut self, note: WordedNote) {
        self.texts.insert(0, note.message.to_string());
        self.notes.insert(0, note);
    }

    pub(crate) fn spell(&mut self, spelling: Spelling) {
        self.texts = self.notes.iter().map(|note| note.message.spelled(spelling)).collect();
    }

    pub(crate) fn texts(&self) -> &[String] {
        &self.texts
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &WordedNote> {
        self.notes.iter()
    }
}

/// The verdict on a run, and all that it produced. It serializes to the JSON of the command line.
///
/// Time, memory, and whether a limit was reached, are observed from outside the code. Code that sets
/// out to cheat can choose its exit status, its answer, its exception and
/// [`completed`](Self::completed). To grade such code, use [`Sandbox::judge`](crate::Sandbox::judge).
#[derive(Debug, Clone)]
pub struct RunResult {
    pub(crate) status: Status,
    pub(crate) result: Option<Box<RawValue>>,
    pub(crate) text: Option<Text>,
    pub(crate) stdout: Kept,
    pub(crate) stderr: Kept,
    pub(crate) error: Option<String>,
    pub(crate) refusal: Option<Error>,
    pub(crate) exception: Option<Exception>,
    pub(crate) exit_code: Option<i32>,
    pub(crate) duration: Duration,
    pub(crate) completed: bool,
    pub(crate) cpu_time: Duration,
    pub(crate) peak_memory_bytes: u64,
    pub(crate) state_lost: bool,
    pub(crate) notes: Notes,
    pub(crate) images: Vec<Figure>,
    pub(crate) displays: Vec<Displayed>,
    pub(crate) files: Vec<OutputFile>,
}

impl RunResult {
    pub(crate) fn new(status: Status) -> Self {
        Self {
            status,
            result: None,
            text: None,
            stdout: Kept::default(),
            stderr: Kept::default(),
            error: None,
            refusal: None,
            exception: None,
            exit_code: None,
            duration: Duration::ZERO,
            completed: false,
            cpu_time: Duration::ZERO,
            peak_memory_bytes: 0,
            state_lost: false,
            notes: Notes::default(),
            images: Vec::new(),
            displays: Vec::new(),
            files: Vec::new(),
        }
    }

    /// Whether the status is [`Status::Ok`]. A grader also tests [`completed`](Self::completed).
    pub fn ok(&self) -> bool {
        self.status == Status::Ok
    }

    /// How the run ended.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The answer as a `T`: the variable `result`, or else the value of the last expression.
    ///
    /// This fails if the code failed, gave no answer, or gave one that is not a `T`.
    pub fn result<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        let fail = |message: String| Error::new(ErrorKind::NoResult, message);
        match (&self.result, &self.error) {
            (Some(json), _) => serde_json::from_str(json.get()).map_err(|error| {
                fail(format!("the answer is not of the type asked for: {error}")).with_source(error)
            }),
            (None, Some(error)) => Err(fail(error.clone())),
            (None, None) => Err(fail("the code gave no answer; assign it to `result`".into())),
        }
    }

    /// The answer as JSON text, with its key order and exact integers, if there is an answer.
    pub fn result_json(&self) -> Option<&str> {
        self.result.as_deref().map(RawValue::get)
    }

    /// In [`Mode::Notebook`](crate::Mode::Notebook), the `repr` of the last expression, unless that
    /// is `None`. A data frame's ends with its shape.
    pub fn text(&self) -> Option<&str> {
        self.text.as_ref().map(|text| text.repr.as_str())
    }

    /// The [`text`](Self::text), unless the answer is the same value.
    pub fn text_beside_result(&self) -> Option<&str> {
        self.text.as_ref().filter(|text| !text.is_of_answer).map(|text| text.repr.as_str())
    }

    /// Standard output: exact, or past the limit its head and tail around a mark.
    pub fn stdout(&self) -> &str {
        &self.stdout.text
    }

    /// Standard error, kept as standard output is.
    pub fn stderr(&self) -> &str {
        &self.stderr.text
    }

    /// How much of standard output the limit left out.
    pub fn stdout_omitted_bytes(&self) -> u64 {
        self.stdout.omitted_bytes
    }

    /// How much of standard error the limit left out.
    pub fn stderr_omitted_bytes(&self) -> u64 {
        self.stderr.omitted_bytes
    }

    /// One short message, unless the run is [`ok`](Self::ok).
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// The exception, when the status is [`Status::Exception`].
    pub fn exception(&self) -> Option<&Exception> {
        self.exception.as_ref()
    }

    /// The exit status: 128 + n after signal n, and none after a timeout or if nothing ran.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code
    }

    /// Whether the status is [`Status::Timeout`].
    pub fn timed_out(&self) -> bool {
        self.status == Status::Timeout
    }

    /// The code's wall time, without time in the queue or starting a container.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Whether the last top-level statement finished, or itself raised `SystemExit`.
    pub fn completed(&self) -> bool {
        self.completed
    }

    /// The CPU time of all the code's processes.
    pub fn cpu_time(&self) -> Duration {
        self.cpu_time
    }

    /// The largest resident size that any one process of the run reached.
    pub fn peak_memory_bytes(&self) -> u64 {
        self.peak_memory_bytes
    }

    /// Whether a session lost its variables, in this step or since the one before.
    pub fn state_lost(&self) -> bool {
        self.state_lost
    }

    /// Plain sentences on anything that a reader would otherwise misread. The host words them.
    pub fn notes(&self) -> &[String] {
        self.notes.texts()
    }

    /// A name for each of the [`notes`](Self::notes), such as `no_network`. These do not change.
    pub fn note_codes(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().map(|note| note.code)
    }

    /// Why the code was not run, if this result was made from an [`Error`].
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.as_ref()
    }

    /// The changes that the error and the notes advise.
    pub fn remedies(&self) -> impl Iterator<Item = &Remedy> {
        let notes = self.notes.iter().map(|note| &note.message);
        self.refusal.iter().map(Error::message).chain(notes).flat_map(Message::remedies)
    }

    /// Words the error and the notes for one door.
    #[must_use]
    pub fn spelled(mut self, spelling: Spelling) -> Self {
        if let Some(refusal) = &self.refusal {
            let cause = refusal.message().spelled(spelling);
            self.error = Some(shorten(&format!("{}: {cause}", self.status), 1900));
        }
        self.notes.spell(spelling);
        self
    }

    /// The figures, in the order shown.
    pub fn images(&self) -> &[Figure] {
        &self.images
    }

    /// What a [cell](crate::Request::cell) showed, in order. These are not in the result's JSON.
    pub fn displays(&self) -> &[Displayed] {
        &self.displays
    }

    /// The files that the run made or changed.
    pub fn files(&self) -> &[OutputFile] {
        &self.files
    }
}

/// The result of a request that could not be run, for callers that owe every request a result.
impl From<Error> for RunResult {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidInput => Status::InvalidRequest,
            ErrorKind::Busy => Status::Busy,
            ErrorKind::InputTooLarge => Status::InputTooLarge,
            _ => Status::SandboxLost,
        };
        Self { refusal: Some(error), ..Self::new(status) }.spelled(Spelling::default())
    }
}

impl Serialize for RunResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("RunResult", 22)?;
        fields.serialize_field("ok", &self.ok())?;
        fields.serialize_field("status", &self.status)?;
        fields.serialize_field("result", &self.result)?;
        fields.serialize_field("has_result", &self.result.is_some())?;
        fields.serialize_field("text", &self.text())?;
        fields.serialize_field("stdout", self.stdout())?;
        fields.serialize_field("stderr", self.stderr())?;
        fields.serialize_field("stdout_omitted_bytes", &self.stdout.omitted_bytes)?;
        fields.serialize_field("stderr_omitted_bytes", &self.stderr.omitted_bytes)?;
        fields.serialize_field("error", &self.error)?;
        fields.serialize_field("exception", &self.exception)?;
        fields.serialize_field("exit_code", &self.exit_code)?;
        fields.serialize_field("timed_out", &self.timed_out())?;
        fields.serialize_field("duration_s", &self.duration.as_secs_f64())?;
        fields.serialize_field("completed", &self.completed)?;
        fields.serialize_field("cpu_s", &self.cpu_time.as_secs_f64())?;
        fields.serialize_field("peak_memory_bytes", &self.peak_memory_bytes)?;
        fields.serialize_field("state_lost", &self.state_lost)?;
        fields.serialize_field("notes", self.notes())?;
        fields.serialize_field("note_codes", &self.note_codes().collect::<Vec<_>>())?;
        fields.serialize_field("images", &self.images)?;
        fields.serialize_field("files", &self.files)?;
        fields.end()
    }
}
