//! The JSON that `sandbox-core` reads and writes, for the document. Tests compare the fields here
//! with those of real requests and replies.
#![expect(dead_code, reason = "most of these are only described, and never made")]

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::functions::FunctionCall;
use crate::problem::Problem;

/// Text, or any bytes.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "give a string, or {\"base64\": ...}")]
pub(super) enum Contents {
    Text(String),
    Binary { base64: String },
}

/// A line of `batch`. What is left out is as the operator set it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"code": "sum(INPUT)", "input": [1, 2, 3]})))]
pub(super) struct Request {
    /// The program. It may be left out only with `close`.
    #[schema(required = false)]
    code: String,
    /// Any value, which the reply repeats.
    id: Option<Value>,
    /// The code's `INPUT`.
    input: Option<Value>,
    stdin: Option<Contents>,
    /// Files for the working directory, by relative path.
    files: Option<BTreeMap<String, Contents>>,
    /// Whether the result has the contents of the files that the code made.
    fetch: Option<bool>,
    mode: Option<Mode>,
    env: Option<BTreeMap<String, String>>,
    /// Which of the hosts that the server allows it may reach, each as `HOST` or `HOST:PORT`.
    allow: Option<Vec<String>>,
    /// With false, no answer and no figure is taken.
    capture: Option<bool>,
    /// Makes it a step of the session of this name, which starts when it is first named. Whoever
    /// has the name and the token can use the session, so choose a random one.
    session: Option<String>,
    /// Whether its session ends after it.
    close: Option<bool>,
    timeout_s: Option<f64>,
    cpu_limit_s: Option<f64>,
    mem_mb: Option<u64>,
    scratch_mb: Option<u64>,
    max_output_chars: Option<u64>,
    /// Makes it a submission to the judge. Limits then apply to each test.
    tests: Option<Vec<Test>>,
    compare: Option<Compare>,
    tolerance: Option<f64>,
    stop_on_failure: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Answer,
    Plain,
    Notebook,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Compare {
    Tokens,
    Lines,
    Exact,
}

/// The code runs as a program that should print `expect`, or else `call` should return it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Test {
    stdin: Option<Contents>,
    expect: Option<Value>,
    /// A function, such as `solve` or `Solution().add`.
    call: Option<String>,
    args: Option<Vec<Value>>,
    /// A Python literal, in place of `expect`, whose types must match too.
    expect_repr: Option<String>,
    compare: Option<Compare>,
    tolerance: Option<f64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
pub(super) enum Answer {
    Run(Box<RunResult>),
    Judged(Judgement),
}

/// How a run or a step ended, and all that it produced.
#[derive(Deserialize, ToSchema)]
pub(super) struct RunResult {
    id: Value,
    ok: bool,
    /// `ok`, `exception`, `exit`, `signal`, `timeout`, `oom`, `bad_result` or `sandbox_lost`.
    status: String,
    /// The variable `result`, or else the value of the last expression.
    result: Value,
    has_result: bool,
    /// In `notebook` mode, the `repr` of the last expression.
    text: Option<String>,
    stdout: String,
    stderr: String,
    stdout_omitted_bytes: u64,
    stderr_omitted_bytes: u64,
    error: Option<String>,
    exception: Option<Exception>,
    exit_code: Option<i32>,
    timed_out: bool,
    duration_s: f64,
    /// Whether the last top-level statement finished.
    completed: bool,
    cpu_s: f64,
    peak_memory_bytes: u64,
    /// Whether a session lost its variables, in this step or since the one before.
    state_lost: bool,
    notes: Vec<String>,
    /// A lasting name for each of the notes.
    note_codes: Vec<String>,
    images: Vec<Figure>,
    files: Vec<OutputFile>,
}

#[derive(Deserialize, ToSchema)]
struct Exception {
    r#type: String,
    message: String,
    line: Option<u32>,
    traceback: String,
}

#[derive(Deserialize, ToSchema)]
struct Figure {
    mime: String,
    base64: String,
}

#[derive(Deserialize, ToSchema)]
struct OutputFile {
    path: String,
    bytes: u64,
    /// Its contents, with `fetch`.
    base64: Option<String>,
}

/// The verdict on a submission: that of its first test that was not accepted.
#[derive(Deserialize, ToSchema)]
pub(super) struct Judgement {
    id: Value,
    ok: bool,
    verdict: String,
    passed: u64,
    total: u64,
    error: Option<String>,
    notes: Vec<String>,
    note_codes: Vec<String>,
    tests: Vec<TestResult>,
}

#[derive(Deserialize, ToSchema)]
struct TestResult {
    /// `accepted`, `wrong_answer`, `runtime_error`, `time_limit`, `memory_limit`, `output_limit`,
    /// `skipped`, or `no_verdict`, which is never the code's fault.
    verdict: String,
    cpu_s: f64,
    duration_s: f64,
    peak_memory_bytes: u64,
    error: Option<String>,
    /// If the test failed, the start of what the code gave.
    output: Option<String>,
}

/// One line of a run's stream.
#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
pub(super) enum RunEvent<'a> {
    Stdout(String),
    Stderr(String),
    Call(FunctionCall<'a>),
    Result(Answer),
    Problem(Problem),
}
