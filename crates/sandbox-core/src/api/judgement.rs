//! What the judge says of a submission.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize, Serializer, ser::SerializeStruct as _};

use super::result::Notes;
use crate::{Error, RunResult, Spelling};

/// How a test went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The code gave what was expected, and exited with status 0.
    Accepted,
    /// It gave something else.
    WrongAnswer,
    /// It raised an exception, failed, or exited before its function returned.
    RuntimeError,
    /// It ran past its limit on CPU time, or on wall time without waiting for a CPU.
    TimeLimit,
    /// It ran out of memory.
    MemoryLimit,
    /// It gave far more than was expected.
    OutputLimit,
    /// An earlier test failed, so this one was not run.
    Skipped,
    /// The test could not be run to its end. That is never the code's fault.
    NoVerdict,
}

/// The name that the verdict has in JSON.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The verdict on one test, and what the code used in it.
#[derive(Debug, Clone, Serialize)]
pub struct TestResult {
    pub(crate) verdict: Verdict,
    #[serde(rename = "cpu_s", serialize_with = "seconds")]
    pub(crate) cpu_time: Duration,
    #[serde(rename = "duration_s", serialize_with = "seconds")]
    pub(crate) duration: Duration,
    pub(crate) peak_memory_bytes: u64,
    pub(crate) error: Option<String>,
    pub(crate) output: Option<String>,
}

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

impl TestResult {
    pub(crate) fn not_run(verdict: Verdict, error: Option<String>) -> Self {
        let (cpu_time, duration, peak_memory_bytes, output) = Default::default();
        Self { verdict, cpu_time, duration, peak_memory_bytes, error, output }
    }

    /// How the test went.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The CPU time of all the code's processes.
    pub fn cpu_time(&self) -> Duration {
        self.cpu_time
    }

    /// The code's wall time, waits for a CPU included.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The largest resident size that any one of its processes reached.
    pub fn peak_memory_bytes(&self) -> u64 {
        self.peak_memory_bytes
    }

    /// One line on why the test failed. It never holds the expected answer.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// If the test failed, the start of what the code printed, or of the `repr` of what it returned.
    pub fn output(&self) -> Option<&str> {
        self.output.as_deref()
    }
}

/// The verdict on a submission, and on each of its tests. It serializes to the JSON of `batch`.
#[derive(Debug, Clone)]
pub struct Judgement {
    tests: Vec<TestResult>,
    notes: Notes,
    /// Stands in for the tests, if none was run.
    refused: Option<Box<RunResult>>,
}

impl Judgement {
    pub(crate) fn new(tests: Vec<TestResult>, notes: Notes) -> Self {
        Self { tests, notes, refused: None }
    }

    /// Whether every test was accepted.
    pub fn ok(&self) -> bool {
        self.verdict() == Verdict::Accepted
    }

    /// The first verdict that is not [`Verdict::Accepted`], if there is one.
    pub fn verdict(&self) -> Verdict {
        match self.first_failure() {
            Some(test) => test.verdict,
            None if self.refused.is_some() => Verdict::NoVerdict,
            None => Verdict::Accepted,
        }
    }

    /// How many tests were accepted.
    pub fn passed(&self) -> usize {
        self.tests.iter().filter(|test| test.verdict == Verdict::Accepted).count()
    }

    /// A result for each test, in order. There is none if the submission was refused.
    pub fn tests(&self) -> &[TestResult] {
        &self.tests
    }

    /// Why the submission was refused, or else why the first test that failed did.
    pub fn error(&self) -> Option<&str> {
        match &self.refused {
            Some(refused) => refused.error(),
            None => self.first_failure()?.error(),
        }
    }

    /// Why no test was run, if this was made from an [`Error`].
    pub fn refusal(&self) -> Option<&Error> {
        self.refused.as_ref()?.refusal()
    }

    /// The [notes](RunResult::notes) of all the tests, each once.
    pub fn notes(&self) -> &[String] {
        self.notes.texts()
    }

    /// A lasting name for each of the notes.
    pub fn note_codes(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().map(|note| note.code)
    }

    /// Words the error and the notes for one door.
    #[must_use]
    pub fn spelled(mut self, spelling: Spelling) -> Self {
        self.notes.spell(spelling);
        Self { refused: self.refused.map(|refused| refused.spelled(spelling).into()), ..self }
    }

    fn first_failure(&self) -> Option<&TestResult> {
        self.tests.iter().find(|test| test.verdict != Verdict::Accepted)
    }
}

/// The judgement on a submission that could not be run, for callers that owe each one a reply.
impl From<Error> for Judgement {
    fn from(error: Error) -> Self {
        Self { refused: Some(Box::new(error.into())), ..Self::new(Vec::new(), Notes::default()) }
    }
}

impl Serialize for Judgement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let count = 8 + usize::from(self.refused.is_some());
        let mut fields = serializer.serialize_struct("Judgement", count)?;
        fields.serialize_field("ok", &self.ok())?;
        fields.serialize_field("verdict", &self.verdict())?;
        if let Some(refused) = &self.refused {
            fields.serialize_field("status", &refused.status())?;
        }
        fields.serialize_field("passed", &self.passed())?;
        fields.serialize_field("total", &self.tests.len())?;
        fields.serialize_field("error", &self.error())?;
        fields.serialize_field("notes", self.notes())?;
        fields.serialize_field("note_codes", &self.note_codes().collect::<Vec<_>>())?;
        fields.serialize_field("tests", &self.tests)?;
        fields.end()
    }
}
