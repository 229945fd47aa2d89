//! What the judge is given: code, and tests whose answers stay on the host.

use std::fmt;

use bytes::Bytes;
use serde::Serialize;

use crate::{Error, ErrorKind, Request, text::thousands};

const MAX_TESTS: usize = 10_000;

/// Code, and the tests to judge it by.
///
/// ```
/// use sandbox_core::{Request, Submission, Test};
///
/// let code = "def add(a, b): return a + b\nif __name__ == '__main__': print(add(*map(int, input().split())))";
/// let tests = [Test::prints("3").stdin("1 2\n"), Test::returns("add", [2, 2], 4)];
/// let submission = Submission::new(Request::new(code), tests).stop_on_failure(true);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Submission {
    pub(crate) request: Request,
    pub(crate) tests: Vec<Test>,
    pub(crate) stop_on_failure: bool,
}

impl Submission {
    /// The request's files, variables and limits are those of each test. Its mode is
    /// [`Plain`](crate::Mode::Plain), and it has no input or stdin of its own.
    pub fn new(request: Request, tests: impl IntoIterator<Item = Test>) -> Self {
        Self { request, tests: tests.into_iter().collect(), stop_on_failure: false }
    }

    /// Whether to skip the tests after the first that is not accepted.
    pub fn stop_on_failure(self, stop_on_failure: bool) -> Self {
        Self { stop_on_failure, ..self }
    }
}

/// How output is compared with what is expected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compare {
    /// The same words, with any white space between them.
    #[default]
    Tokens,
    /// The same lines, but for white space at the end of each, and blank lines after the last.
    Lines,
    /// The same bytes.
    Exact,
}

/// One run of the code, and what it should give. Nothing is checked until it is judged.
#[derive(Clone)]
#[must_use]
pub struct Test {
    pub(crate) stdin: Bytes,
    pub(crate) task: Result<Task, Error>,
    pub(crate) compare: Compare,
    pub(crate) tolerance: f64,
}

#[derive(Clone)]
pub(crate) enum Task {
    Print { expected: Bytes },
    Call { name: String, args: Bytes, expected: Expectation },
}

/// What a call should return.
#[derive(Clone)]
pub(crate) enum Expectation {
    Json(String),
    Literal(String),
}

impl Test {
    /// Runs the code as a program, which should print `expected`.
    pub fn prints(expected: impl Into<Vec<u8>>) -> Self {
        Self::new(Ok(Task::Print { expected: expected.into().into() }))
    }

    /// Loads the code as a module, and calls a function such as `solve` or `Solution().add`. `args`
    /// must serialize to an array. What is returned is compared with `expected` as JSON.
    pub fn returns(
        call: impl Into<String>,
        args: impl Serialize,
        expected: impl Serialize,
    ) -> Self {
        Self::calling(
            call.into(),
            json("args", args),
            json("expect", expected).map(Expectation::Json),
        )
    }

    /// As [`returns`](Self::returns), but the value must also have the types of a Python literal
    /// such as `(1, {2: 'x'})`.
    pub fn returns_repr(
        call: impl Into<String>,
        args: impl Serialize,
        literal: impl Into<String>,
    ) -> Self {
        Self::calling(call.into(), json("args", args), Ok(Expectation::Literal(literal.into())))
    }

    /// Sets what the code reads from standard input.
    pub fn stdin(self, stdin: impl Into<Vec<u8>>) -> Self {
        Self { stdin: stdin.into().into(), ..self }
    }

    /// Sets how output is compared.
    pub fn compare(self, compare: Compare) -> Self {
        Self { compare, ..self }
    }

    /// Accepts a number that is off by this much, or by this share of the expected one if that is
    /// more. The default is 0.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    fn new(task: Result<Task, Error>) -> Self {
        Self { stdin: Bytes::new(), task, compare: Compare::default(), tolerance: 0.0 }
    }

    pub(super) fn calling(
        name: String,
        args: Result<String, Error>,
        expected: Result<Expectation, Error>,
    ) -> Self {
        Self::new(
            args.and_then(|args| Ok(Task::Call { name, args: args.into(), expected: expected? })),
        )
    }
}

// Inputs and answers stay out of logs.
impl fmt::Debug for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Test").field("stdin_bytes", &self.stdin.len()).finish_non_exhaustive()
    }
}

fn json(name: &str, value: impl Serialize) -> Result<String, Error> {
    serde_json::to_string(&value).map_err(|error| {
        Error::invalid(format!("`{name}` cannot be made JSON: {error}")).with_source(error)
    })
}

pub(crate) fn check_count(count: usize) -> Result<(), Error> {
    match count {
        0 => Err(Error::invalid("`tests` is empty, so any code would pass; give at least one")),
        1..=MAX_TESTS => Ok(()),
        _ => {
            let (count, most) = (thousands(count), thousands(MAX_TESTS));
            let message = format!("`tests` has {count}, over the limit of {most}; split them up");
            Err(Error::new(ErrorKind::InputTooLarge, message))
        }
    }
}

/// Says which test an error is of, by its place in the array.
pub(crate) fn in_test(at: usize, error: &Error) -> Error {
    Error::from_message(error.kind(), error.message().clone().prefixed(format!("tests[{at}]: ")))
}
