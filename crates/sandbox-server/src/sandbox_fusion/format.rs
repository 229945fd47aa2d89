//! SandboxFusion's request and reply, to and from ours.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use sandbox_core::{
    Error, ErrorKind, InputFile, Limits, Mode, Request, RunResult, Spelling, Status,
};
use serde::{Deserialize, Serialize};

use crate::Ceilings;

/// For a request that sets no limit. It is what verl asks for, so the two share warm containers.
const MEMORY_MB: u64 = 1024;
/// After one of these notes, a file that the run does not report may still have changed.
const FILES_LEFT_OUT: [&str; 4] =
    ["files_over_limit", "files_in_caches", "files_unlisted", "not_files"];
const SCRIPT: &str = ".run_code.sh";
/// Python ignores these signals, and `exec` would pass that on.
const TO_BASH: &str = "import os, signal
for number in signal.SIGPIPE, signal.SIGXFSZ: signal.signal(number, signal.SIG_DFL)
os.execvp('bash', ['bash', '.run_code.sh'])";

/// Fields that we do not know are ignored, as the original ignores them.
#[derive(Deserialize)]
pub(super) struct RunCode {
    code: String,
    language: String,
    stdin: Option<String>,
    #[serde(default = "ten_seconds")]
    pub(super) run_timeout: f64,
    #[serde(default = "ten_seconds")]
    pub(super) compile_timeout: f64,
    #[serde(rename = "memory_limit_MB")]
    memory_limit_mb: Option<f64>,
    files: Option<BTreeMap<String, Option<String>>>,
    fetch_files: Option<BTreeSet<String>>,
}

fn ten_seconds() -> f64 {
    10.0
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// Theirs may start at the working directory by name.
fn relative(path: &str) -> &str {
    path.strip_prefix("./").or(path.strip_prefix("/tmp/")).unwrap_or(path)
}

/// A run, and the paths of the files to send back.
pub(super) struct Job {
    pub(super) request: Request,
    fetched: BTreeSet<String>,
    /// Those of them that were sent, in case the code leaves them as they are.
    sent: BTreeMap<String, String>,
}

impl RunCode {
    pub(super) fn into_job(self, usual: Limits, ceilings: &Ceilings) -> Result<Job, Error> {
        let mut request = match self.language.as_str() {
            "python" => Request::new(self.code),
            "bash" => Request::new(TO_BASH).files([InputFile::new(SCRIPT, self.code)?]),
            other => {
                return Err(invalid(format!("`language` is \"{other:.40}\"; give python or bash")));
            }
        };
        let (fetched, mut sent) = (self.fetch_files.unwrap_or_default(), BTreeMap::new());
        let wanted: BTreeSet<_> = fetched.iter().map(|path| relative(path)).collect();
        for (path, contents) in self.files.unwrap_or_default() {
            let Some(contents) = contents else { continue };
            // The original's decoder passes over the line breaks that many encoders add.
            let contents = contents.replace(['\r', '\n'], "");
            let bytes = BASE64_STANDARD.decode(&contents);
            let bytes =
                bytes.map_err(|error| invalid(format!("{path:.200} is not base64: {error}")))?;
            request = request.files([InputFile::new(relative(&path), bytes)?]);
            if wanted.contains(relative(&path)) {
                sent.insert(relative(&path).to_owned(), contents);
            }
        }
        let timeout = Duration::try_from_secs_f64(self.run_timeout).map_err(|_| {
            invalid(format!("`run_timeout` is {:?}; give a time above 0", self.run_timeout))
        })?;
        let memory_mb = self.memory_limit_mb.filter(|&limit| limit > 0.0).map(|limit| limit as u64);
        let request = request
            .mode(Mode::Plain)
            .stdin(self.stdin.unwrap_or_default())
            .timeout(timeout)
            .patient(true)
            .memory_mb(memory_mb.unwrap_or(MEMORY_MB.min(ceilings.memory_mb)))
            // A caller compares all of stdout.
            .max_output_chars(ceilings.kept_chars())
            .file_contents(!fetched.is_empty());
        ceilings.check(request.limits(usual))?;
        Ok(Job { request, fetched, sent })
    }
}

#[derive(Serialize)]
pub(super) struct Reply {
    status: &'static str,
    message: String,
    compile_result: (),
    run_result: Option<Ran>,
    executor_pod_name: (),
    files: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Ran {
    status: &'static str,
    execution_time: f64,
    cpu_time: f64,
    return_code: Option<i32>,
    stdout: String,
    stderr: String,
}

/// Whether it tells nothing about the code, which another try may.
pub(super) fn has_no_verdict(run: &RunResult) -> bool {
    run.status() == Status::SandboxLost || run.note_codes().any(|code| code == "starved")
}

impl Reply {
    pub(super) fn sandbox_error(message: String) -> Self {
        Self {
            status: "SandboxError",
            message,
            compile_result: (),
            run_result: None,
            executor_pod_name: (),
            files: BTreeMap::new(),
        }
    }

    pub(super) fn new(run: RunResult, job: &Job, spelling: Spelling) -> Self {
        let run = run.spelled(spelling);
        let said = run.error().into_iter().chain(run.notes().iter().map(String::as_str));
        let mut message = said.collect::<Vec<_>>().join(" ");
        if run.refusal().is_some() || has_no_verdict(&run) {
            return Self::sandbox_error(message);
        }
        if run.stdout_omitted_bytes() > 0 {
            message += &format!(" {} bytes of stdout were left out.", run.stdout_omitted_bytes());
        }
        let is_all_listed = !run.note_codes().any(|code| FILES_LEFT_OUT.contains(&code));
        let contents = |path: &String| {
            let unchanged = || job.sent.get(relative(path)).filter(|_| is_all_listed).cloned();
            let made = run.files().iter().find(|file| file.path() == relative(path));
            let made = made.and_then(|file| Some(BASE64_STANDARD.encode(file.contents()?)));
            Some((path.clone(), made.or_else(unchanged)?))
        };
        Self {
            status: if run.ok() { "Success" } else { "Failed" },
            files: job.fetched.iter().filter_map(contents).collect(),
            run_result: Some(Ran {
                status: if run.timed_out() { "TimeLimitExceeded" } else { "Finished" },
                execution_time: run.duration().as_secs_f64(),
                cpu_time: run.cpu_time().as_secs_f64(),
                return_code: run.exit_code(),
                stdout: run.stdout().into(),
                stderr: run.stderr().into(),
            }),
            ..Self::sandbox_error(message.trim().into())
        }
    }
}
