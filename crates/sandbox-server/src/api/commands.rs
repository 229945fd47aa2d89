//! Commands in a workspace.

use std::collections::BTreeMap;

use axum::{Json, response::Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use sandbox_core::{
    Error, ErrorKind,
    workspace::{ChildOutput, Command, Exit},
};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use utoipa::ToSchema;

use super::{
    schemas::Contents,
    workspaces::{Named, timeout},
};
use crate::{
    http::{
        body::Parsed,
        events::{self, Events},
    },
    problem::Problem,
};

/// A script for `bash`, or else a program and its arguments, which no shell reads.
#[derive(Deserialize, ToSchema)]
#[serde(
    untagged,
    expecting = "give a script as a string, or a program and its arguments as a list"
)]
enum Program {
    Script(String),
    Words(Vec<String>),
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CommandRequest {
    command: Program,
    /// The working directory. The default is `/workspace`, where a relative path starts too.
    cwd: Option<String>,
    env: Option<BTreeMap<String, String>>,
    stdin: Option<Contents>,
    /// At this wall time it is killed, with what it has started.
    timeout_s: Option<f64>,
}

impl CommandRequest {
    fn into_command(self, named: &Named) -> Result<Command, Error> {
        let mut command = match self.command {
            Program::Script(script) => Command::shell(script),
            Program::Words(words) => Command::new(words),
        };
        if let Some(folder) = self.cwd {
            command = command.current_dir(folder);
        }
        let variables = named.open.environment.clone().into_iter();
        for (name, value) in variables.chain(self.env.unwrap_or_default()) {
            command = command.env(name, value);
        }
        if let Some(time) = self.timeout_s.map(timeout).transpose()? {
            named.shared.ceilings.check(named.open.workspace.limits().with_timeout(time))?;
            command = command.timeout(time);
        }
        Ok(match self.stdin {
            None => command,
            Some(Contents::Text(text)) => command.stdin(text),
            Some(Contents::Binary { base64 }) => {
                command.stdin(BASE64_STANDARD.decode(base64).map_err(|error| {
                    Error::new(ErrorKind::InvalidInput, format!("`stdin` is not base64: {error}"))
                })?)
            }
        })
    }
}

/// How a command ended. In its output, bytes that are not UTF-8 are replaced by U+FFFD.
#[derive(Serialize, ToSchema)]
pub(crate) struct CommandResult {
    /// Whether it exited with 0.
    ok: bool,
    /// As a shell gives it: 127 for a missing program, and 128 more than a signal's number.
    exit_code: i32,
    timed_out: bool,
    /// Whether a process of the workspace was killed for want of memory meanwhile.
    out_of_memory: bool,
    duration_s: f64,
    /// Past the workspace's limit, the head and the tail around a mark. Empty if it was streamed.
    stdout: String,
    stderr: String,
    /// How much is missing from the two.
    omitted_bytes: u64,
    /// A sentence on each limit that was reached, and each connection that was refused.
    notes: Vec<String>,
}

impl CommandResult {
    fn new(exit: &Exit, named: &Named) -> Self {
        Self {
            ok: exit.ok(),
            exit_code: exit.code(),
            timed_out: exit.timed_out(),
            out_of_memory: exit.out_of_memory(),
            duration_s: exit.duration().as_secs_f64(),
            stdout: String::new(),
            stderr: String::new(),
            omitted_bytes: 0,
            notes: exit.notes().iter().map(|note| note.spelled(named.shared.spelling)).collect(),
        }
    }
}

/// Run a command until it exits
///
/// What it leaves running goes on. Hanging up kills it.
#[utoipa::path(post, path = "/v1/workspaces/{id}/exec", params(("id" = String, Path)),
    request_body = CommandRequest,
    responses((status = 200, description = "How it ended, well or not.", body = CommandResult)),
)]
pub(crate) async fn exec(
    named: Named,
    Parsed(request, _room): Parsed<CommandRequest>,
) -> Result<Json<CommandResult>, Problem> {
    let output = async { named.open.workspace.exec(request.into_command(&named)?).await };
    let output = output.await.map_err(|error| named.problem(error))?;
    Ok(Json(CommandResult {
        stdout: String::from_utf8_lossy(output.stdout()).into(),
        stderr: String::from_utf8_lossy(output.stderr()).into(),
        omitted_bytes: output.omitted_bytes(),
        ..CommandResult::new(output.exit(), &named)
    }))
}

/// One line of a command's stream.
#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
#[expect(dead_code, reason = "it is for the document")]
enum CommandEvent {
    Stdout(String),
    Stderr(String),
    Result(CommandResult),
    Problem(Problem),
}

/// Do the same, with all of its output as it is printed
///
/// The command waits while its output is not read. The last event is `result` or `problem`.
#[utoipa::path(post, path = "/v1/workspaces/{id}/exec/stream", params(("id" = String, Path)),
    request_body = CommandRequest,
    responses((
        status = 200, description = "An event a line.", body = CommandEvent,
        content_type = "application/x-ndjson",
    )),
)]
pub(crate) async fn exec_streamed(
    named: Named,
    Parsed(request, room): Parsed<CommandRequest>,
) -> Result<Response, Problem> {
    let shared = named.shared.clone();
    let work = async move |events| {
        let _room = room;
        let exit = stream(&named, request, &events).await.map_err(|error| named.problem(error))?;
        Ok(CommandResult::new(&exit, &named))
    };
    events::respond(&shared, work).await
}

async fn stream(named: &Named, request: CommandRequest, events: &Events) -> Result<Exit, Error> {
    let mut child = named.open.workspace.spawn(request.into_command(named)?.foreground()).await?;
    let stdout = pass_on("stdout", child.take_stdout(), events);
    let stderr = pass_on("stderr", child.take_stderr(), events);
    Ok(tokio::try_join!(child.wait(), stdout, stderr)?.0)
}

/// Each event ends on a whole character.
async fn pass_on(name: &str, output: Option<ChildOutput>, events: &Events) -> Result<(), Error> {
    let Some(mut output) = output else { return Ok(()) };
    let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
    let mut piece = vec![0; 64 * 1024];
    loop {
        let count = output.read(&mut piece).await.map_err(|error| {
            Error::new(ErrorKind::Unavailable, format!("the workspace was lost: {error}"))
        })?;
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(count).unwrap_or(0));
        let _ = decoder.decode_to_string(&piece[..count], &mut text, count == 0);
        if !text.is_empty() {
            events.send(name, text).await;
        }
        if count == 0 {
            return Ok(());
        }
    }
}
