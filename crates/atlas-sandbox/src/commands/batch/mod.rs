//! `batch`: a request a line in, a result a line out.

mod line;
mod schedule;
mod streams;

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
    rc::Rc,
    time::{Duration, Instant},
};

use clap::Args;
use futures_util::{StreamExt, stream::FuturesUnordered};
use indicatif::{ProgressBar, ProgressStyle};
use sandbox_core::{Error, ErrorKind, RunResult, Sandbox, Session, Status};
use serde::Serialize;
use serde_json::value::RawValue;

use self::{line::Line, schedule::Schedule};
use crate::{
    args::{SandboxArgs, seconds},
    context::Context,
    failure::{Failure, Outcome},
    terminal, text,
};

/// Run many programs: read a JSON request a line, and write a JSON result a line
///
/// A line is an object with `code`, and optionally `id`, `input`, `stdin`, `files`, `capture`,
/// `session`, `close`, `timeout_s`, `mem_mb`, `scratch_mb` and `max_output_chars`. Each result is
/// written as soon as it can be, so a program can hold the pipe open and use this as a server.
#[derive(Debug, Args)]
#[command(after_help = "Example:  echo '{\"id\": 1, \"code\": \"6 * 7\"}' | atlas-sandbox batch")]
pub(crate) struct Batch {
    /// The requests' file, or - for standard input
    #[arg(value_name = "FILE", default_value = "-")]
    requests: PathBuf,

    /// Lines to run at once [default: the engine's CPUs divided by --cpus, and at least 2]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,

    /// Give each line a new process in a wiped container. Much faster; only for code of one owner
    #[arg(long)]
    reuse: bool,

    /// Retire a reused container after this many runs
    #[arg(long, value_name = "N", default_value_t = 1000)]
    reuse_limit: usize,

    /// Write results as they finish, so that a slow line holds up no other
    #[arg(long)]
    unordered: bool,

    /// Sessions that may be open at once
    #[arg(long, value_name = "N", default_value_t = 16)]
    max_sessions: usize,

    /// Expire a session that goes unused for this long
    #[arg(long, value_name = "SECONDS", default_value = "900", value_parser = seconds)]
    session_idle: Duration,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

#[derive(Serialize)]
struct Reply<'a> {
    id: &'a Option<Box<RawValue>>,
    #[serde(flatten)]
    result: &'a RunResult,
}

impl Batch {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (source, size) = text::open(&self.requests)?;
        let sandbox = context
            .sandbox(&self.sandbox, |builder| {
                let builder = builder.reuse(self.reuse).runs_per_container(self.reuse_limit);
                let builder =
                    builder.max_sessions(self.max_sessions).session_idle(self.session_idle);
                self.jobs.into_iter().fold(builder, |builder, jobs| builder.concurrency(jobs))
            })
            .await?;
        sandbox.warm_up().await?;

        let mut tally = Tally::new(size);
        let mut lines = streams::read(source, self.requests.clone());
        let output = streams::Writer::start(context);
        let mut schedule = Schedule::new(sandbox.concurrency(), self.max_sessions, !self.unordered);
        let mut sessions: HashMap<String, Rc<Session>> = HashMap::new();
        let mut running = FuturesUnordered::new();
        let mut input_ended = None;
        while input_ended.is_none() || !schedule.is_empty() {
            while let Some((place, line)) = schedule.start_next() {
                let session = line.session.clone().map(|name| {
                    sessions.entry(name).or_insert_with(|| Rc::new(sandbox.session())).clone()
                });
                running.push(answer(&sandbox, session, place, line));
            }
            tokio::select! {
                biased;
                error = output.failure() => return Err(error.into()),
                Some((place, line, result)) = running.next() => {
                    if let Some(name) = line.session.as_ref().filter(|_| line.close) {
                        sessions.remove(name);
                    }
                    tally.count(&line, result.status());
                    let reply = terminal::json_line(&Reply { id: &line.id, result: &result })?;
                    schedule.finish(place, &line, reply);
                }
                Some(room) = output.room(), if schedule.has_reply() => room.send(schedule.take_reply()),
                line = lines.recv(), if input_ended.is_none() && schedule.wants_more() => match line {
                    Some(Ok(line)) => schedule.add(line),
                    end => input_ended = Some(end.transpose()),
                },
            }
        }
        output.finish().await?;
        input_ended.transpose().map_err(Failure::from).map(|_| ExitCode::SUCCESS)
    }
}

async fn answer(
    sandbox: &Sandbox,
    session: Option<Rc<Session>>,
    place: u64,
    mut line: Line,
) -> (u64, Line, RunResult) {
    let outcome = match (line.take_request(), &session) {
        (Ok(request), Some(session)) => session.run(request).await,
        (Ok(request), None) => sandbox.run(request).await,
        (Err(error), _) => Err(error),
    };
    if let Some(session) = session.filter(|_| line.close) {
        session.reset().await;
    }
    let result = outcome.unwrap_or_else(RunResult::from);
    let kind = match result.status() {
        _ if result.state_lost() => return (place, line, result),
        Status::InvalidRequest => ErrorKind::InvalidInput,
        Status::InputTooLarge => ErrorKind::InputTooLarge,
        _ => return (place, line, result),
    };
    let (_, cause) = result.error().and_then(|error| error.split_once(": ")).unwrap_or_default();
    let result = Error::new(kind, format!("line {}: {cause}", line.number)).into();
    (place, line, result)
}

/// The progress bar, and the count by status that is printed however the batch ends.
struct Tally {
    bar: ProgressBar,
    counts: BTreeMap<Status, u64>,
    began: Instant,
}

impl Tally {
    fn new(input_bytes: u64) -> Self {
        // Results on the same terminal are their own progress.
        let bar = if io::stdout().is_terminal() {
            ProgressBar::hidden()
        } else {
            ProgressBar::new(input_bytes)
        };
        let template = if input_bytes > 0 {
            "{bar:30} {percent}% {msg}, {eta} left"
        } else {
            "{spinner} {msg}"
        };
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style()));
        Self { bar, counts: BTreeMap::new(), began: Instant::now() }
    }

    fn count(&mut self, line: &Line, status: Status) {
        *self.counts.entry(status).or_default() += 1;
        if !self.bar.is_hidden() {
            self.bar.set_message(self.by_status());
            self.bar.inc(line.bytes as u64);
        }
    }

    fn by_status(&self) -> String {
        let counts = self.counts.iter().map(|(status, count)| format!("{count} {status}"));
        counts.collect::<Vec<_>>().join(", ")
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        let (total, seconds) =
            (self.counts.values().sum::<u64>(), self.began.elapsed().as_secs_f64());
        let summary = format!("{total} run in {seconds:.1} s: {}", self.by_status());
        terminal::say(summary.trim_end_matches([':', ' ']));
    }
}
