//! Checks a whole submission before any of it runs, and makes each test's program.

use bytes::Bytes;

use super::{
    literal,
    output::{OutputCheck, SHOWN_CHARS},
};
use crate::{
    Compare, Error, ErrorKind, Limits, Mode, Request, Setting, Submission, Test,
    api::{
        limits::{MB, megabytes, within},
        submission::{Expectation, Task, check_count, in_test},
    },
    python::{
        bounds::MAX_RESULT_BYTES,
        executor::Settings,
        program::{Lifetime, Program, check_depth},
    },
    text::quoted,
};

/// A test may print this many times what is expected of it, and then an allowance more.
const OUTPUT_FACTOR: u64 = 4;
const OUTPUT_ALLOWANCE: u64 = 16 * MB;
const MAX_OUTPUT_ALLOWANCE: u64 = 1 << 40;
const MAX_CALL_BYTES: usize = 1000;

/// A test that is well formed.
pub(super) struct Planned {
    stdin: Bytes,
    pub(super) task: Task,
    compare: Compare,
    pub(super) tolerance: f64,
}

pub(super) struct Plan {
    /// What all the tests have in common.
    pub(super) program: Program,
    pub(super) tests: Vec<Planned>,
    pub(super) stop_on_failure: bool,
    output_allowance: u64,
}

impl Plan {
    pub(super) fn new(submission: Submission, settings: &Settings) -> Result<Self, Error> {
        let Submission { request, tests, stop_on_failure } = submission;
        check_count(tests.len())?;
        check_request(&request)?;
        // Here it bounds no memory of ours, and so may be larger than for a run.
        let output_allowance = request.max_output_chars.map_or(OUTPUT_ALLOWANCE, |n| n as u64);
        within(Setting::MAX_OUTPUT, output_allowance, 1..=MAX_OUTPUT_ALLOWANCE, "")?;
        let request = request.mode(Mode::Plain).max_output_chars(SHOWN_CHARS);
        let program = settings.program(request, settings.limits, Lifetime::Test)?;
        let size = program.size() + tests.iter().map(size_of_test).sum::<u64>();
        if size > Limits::MAX_REQUEST_BYTES {
            let (size, limit) = (megabytes(size), megabytes(Limits::MAX_REQUEST_BYTES));
            let message = format!(
                "the code and its `tests` are {size}, over the fixed limit of {limit}; split them up"
            );
            return Err(Error::new(ErrorKind::InputTooLarge, message));
        }
        let tests = tests.into_iter().enumerate();
        let tests = tests.map(|(at, test)| Planned::new(test).map_err(|error| in_test(at, &error)));
        let plan = Self {
            program,
            tests: tests.collect::<Result<_, _>>()?,
            stop_on_failure,
            output_allowance,
        };
        if let Some((at, test)) = plan.tests.iter().enumerate().max_by_key(|(_, test)| test.held())
        {
            plan.prepare(test).0.check_size().map_err(|error| in_test(at, &error))?;
        }
        Ok(plan)
    }

    /// Gives a test's program and, if what that prints is its answer, the check of it.
    pub(super) fn prepare(&self, test: &Planned) -> (Program, Option<OutputCheck>) {
        let program = Program { stdin: test.stdin.clone(), ..self.program.clone() };
        match &test.task {
            Task::Print { expected } => {
                let limit = OUTPUT_FACTOR * expected.len() as u64 + self.output_allowance;
                let check = OutputCheck::new(expected.clone(), test.compare, test.tolerance, limit);
                (Program { streamed_stdout: Some(limit), ..program }, Some(check))
            }
            Task::Call { name, args, .. } => {
                (Program { call: Some(name.clone()), input: args.clone(), ..program }, None)
            }
        }
    }
}

fn check_request(request: &Request) -> Result<(), Error> {
    let faults = [
        (
            request.mode.is_some_and(|mode| mode != Mode::Plain),
            "run in plain mode; leave out `mode`",
        ),
        (
            request.input.is_some(),
            "have no INPUT; leave out `input`, and give each `args` or `stdin`",
        ),
        (!request.stdin.is_empty(), "each have a `stdin` of their own; move it there"),
        (!request.functions.handlers.is_empty(), "cannot call the host; leave out `functions`"),
        (request.fetch, "return no files; leave out `fetch`"),
    ];
    match faults.into_iter().find(|&(holds, _)| holds) {
        Some((_, why)) => Err(Error::invalid(format!("`tests` {why}"))),
        None => Ok(()),
    }
}

fn size_of_test(test: &Test) -> u64 {
    let rest = match &test.task {
        Ok(Task::Print { expected }) => expected.len(),
        Ok(Task::Call {
            args,
            expected: Expectation::Json(text) | Expectation::Literal(text),
            ..
        }) => args.len() + text.len(),
        Err(_) => 0,
    };
    (test.stdin.len() + rest) as u64
}

impl Planned {
    fn new(Test { stdin, task, compare, tolerance }: Test) -> Result<Self, Error> {
        let task = task?;
        if !(0.0..f64::INFINITY).contains(&tolerance) {
            return Err(Error::invalid(format!("`tolerance` is {tolerance}; give 0 or more")));
        }
        match &task {
            Task::Print { .. } if compare == Compare::Exact && tolerance > 0.0 => {
                let why = "`compare` is exact, which allows no `tolerance`; use tokens or lines";
                return Err(Error::invalid(why));
            }
            Task::Print { .. } => {}
            Task::Call { name, args, expected } => {
                check_call(name, args)?;
                check_expectation(expected)?;
            }
        }
        Ok(Self { stdin, task, compare, tolerance })
    }

    /// The memory that the worker needs to load it, beside the code's.
    fn held(&self) -> usize {
        match &self.task {
            Task::Print { .. } => self.stdin.len(),
            Task::Call { args, .. } => self.stdin.len() + 2 * args.len(),
        }
    }
}

fn check_call(call: &str, args: &[u8]) -> Result<(), Error> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_numeric())
            && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    let is_path = call.split('.').all(|part| is_name(part.strip_suffix("()").unwrap_or(part)));
    if !is_path || call.ends_with("()") || call.len() > MAX_CALL_BYTES {
        return Err(Error::invalid(format!(
            "`call` is {}; name a function, as in solve or Solution().add, and put its arguments \
             in `args`",
            quoted(call)
        )));
    }
    if !args.starts_with(b"[") {
        return Err(Error::invalid("`args` must be an array, with an item for each argument"));
    }
    check_depth("`args`", args)
}

fn check_expectation(expected: &Expectation) -> Result<(), Error> {
    let (name, text) = match expected {
        Expectation::Json(text) => ("expect", text),
        Expectation::Literal(text) => ("expect_repr", text),
    };
    if text.len() > MAX_RESULT_BYTES {
        let most = megabytes(MAX_RESULT_BYTES as u64);
        let message =
            format!("`{name}` is over the {most} that a call can return; have it printed");
        return Err(Error::new(ErrorKind::InputTooLarge, message));
    }
    literal::expected(expected)
        .map(drop)
        .map_err(|fault| Error::invalid(format!("`{name}` {fault}")))
}
