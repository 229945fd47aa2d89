//! Starts commands, and speaks to those that are running.

use std::{sync::Arc, time::Duration};

use axum::{Json, body::Body, extract::State, http::HeaderMap, response::Response};
use base64::{Engine, engine::general_purpose::STANDARD};
use sandbox_core::workspace::Command;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{
    connect::{self, Messages, Only},
    events::{self, forget},
};
use crate::{
    e2b::{
        access::{Inside, Sent},
        fault::{Fault, Kind},
        process::{Config, Process},
        sandbox::{Sandbox, resolve},
    },
    lock,
    problem::ENOENT,
    state::App,
};

/// A workspace takes no longer time limit.
const LONGEST: Duration = Duration::from_secs(86_400);
const MAX_TAG_BYTES: usize = 1024;
const ESRCH: i32 = 3;

#[derive(Deserialize)]
pub(super) struct Start {
    process: Config,
    pty: Option<Pty>,
    tag: Option<String>,
    /// SDKs that do not say expect it open.
    stdin: Option<bool>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Pty {
    size: Size,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Size {
    cols: u16,
    rows: u16,
}

#[derive(Deserialize)]
struct Selector {
    pid: Option<u32>,
    tag: Option<String>,
}

/// A call on a running command, which has those of the other fields that it needs.
#[derive(Deserialize)]
pub(super) struct Call {
    process: Selector,
    signal: Option<String>,
    pty: Option<Pty>,
    #[serde(default)]
    input: Input,
}

/// Bytes, in base64.
#[derive(Default, Deserialize)]
struct Input {
    stdin: Option<String>,
    pty: Option<String>,
}

#[derive(Deserialize)]
struct Streamed {
    start: Option<Call>,
    data: Option<Data>,
}

#[derive(Deserialize)]
struct Data {
    #[serde(default)]
    input: Input,
}

fn no_such_command() -> Fault {
    Fault::new(Kind::NotFound, "there is no such command, or it has ended")
}

fn find(sandbox: &Sandbox, Selector { pid, tag }: &Selector) -> Result<Arc<Process>, Fault> {
    let is_meant =
        |it: &&Arc<Process>| *pid == Some(it.child.pid()) || (tag.is_some() && *tag == it.tag);
    lock(&sandbox.processes).values().find(is_meant).cloned().ok_or_else(no_such_command)
}

/// The call's deadline is the command's, even if the caller hangs up.
fn deadline(headers: &HeaderMap) -> Option<Duration> {
    let milliseconds = headers.get("connect-timeout-ms")?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_millis(milliseconds)).filter(|it| !it.is_zero() && *it <= LONGEST)
}

fn command(sandbox: &Sandbox, start: &Start, folder: &str) -> Command {
    let Config { cmd, args, envs, .. } = &start.process;
    // Under envd it leads nothing. If it did, `setsid PROGRAM` would return without waiting.
    let mut command =
        Command::new([cmd].into_iter().chain(args)).current_dir(folder).leads_session(false);
    for (name, value) in sandbox.open.environment.iter().chain(envs) {
        command = command.env(name, value);
    }
    match start.pty {
        Some(Pty { size }) => command.terminal(size.cols, size.rows),
        None if start.stdin == Some(false) => command,
        None => command.piped_stdin(),
    }
}

pub(super) async fn start(
    State(shared): App,
    sandbox: Inside,
    headers: HeaderMap,
    Only(start): Only<Start>,
) -> Result<Response, Fault> {
    if start.tag.as_ref().is_some_and(|tag| tag.len() > MAX_TAG_BYTES) {
        return Err(Fault::invalid(format!("the tag is over {MAX_TAG_BYTES} bytes; shorten it")));
    }
    let folder = resolve(start.process.cwd.as_deref().unwrap_or_default());
    let mut command = command(&sandbox, &start, &folder);
    if let Some(timeout) = deadline(&headers) {
        command = command.timeout(timeout);
    }
    let mut child = sandbox.workspace().spawn(command).await.map_err(|error| {
        if error.errno() == Some(ENOENT) {
            return Fault::invalid(format!("cwd {folder:?} does not exist; make it first"));
        }
        sandbox.fault(error)
    })?;
    let outputs = [child.take_stdout(), child.take_stderr()];
    let process = Arc::new(Process {
        stdin: child.take_stdin().into(),
        child,
        config: start.process,
        tag: start.tag,
        has_terminal: start.pty.is_some(),
        sent: Default::default(),
    });
    lock(&sandbox.processes).insert(process.child.pid(), process.clone());
    let watched = (sandbox.clone(), process.clone());
    tokio::spawn(async move {
        let (sandbox, process) = watched;
        let _ = process.child.wait().await;
        forget(&sandbox, &process);
    });
    Ok(events::respond(&shared, sandbox, process, outputs, &headers))
}

pub(super) async fn attach(
    State(shared): App,
    sandbox: Inside,
    headers: HeaderMap,
    Only(call): Only<Call>,
) -> Result<Response, Fault> {
    let process = find(&sandbox, &call.process)?;
    let mut attached = match sandbox.workspace().attach(process.child.pid()).await {
        Err(error) if error.errno() == Some(ESRCH) => return Err(no_such_command()),
        attached => attached.map_err(|error| sandbox.fault(error))?,
    };
    let outputs = [attached.take_stdout(), attached.take_stderr()];
    Ok(events::respond(&shared, sandbox, process, outputs, &headers))
}

pub(super) async fn list(sandbox: Inside, _: Sent<IgnoredAny>) -> Json<Value> {
    let mut processes: Vec<_> = lock(&sandbox.processes).values().cloned().collect();
    processes.sort_by_key(|process| process.child.pid());
    let described =
        |it: &Arc<Process>| json!({"pid": it.child.pid(), "tag": it.tag, "config": it.config});
    Json(json!({"processes": Vec::from_iter(processes.iter().map(described))}))
}

pub(super) async fn signal(
    sandbox: Inside,
    Sent(call, _room): Sent<Call>,
) -> Result<Json<Value>, Fault> {
    let process = find(&sandbox, &call.process)?;
    let sent = match call.signal.as_deref() {
        Some("SIGNAL_SIGTERM") => process.child.signal(15).await,
        // Callers expect it to be gone from the list that they ask for next.
        Some("SIGNAL_SIGKILL") => process.child.kill().await.map(|()| forget(&sandbox, &process)),
        _ => return Err(Fault::invalid("give the signal SIGNAL_SIGTERM or SIGNAL_SIGKILL")),
    };
    sent.map(|()| Json(json!({}))).map_err(|error| sandbox.fault(error))
}

pub(super) async fn resize(
    sandbox: Inside,
    Sent(call, _room): Sent<Call>,
) -> Result<Json<Value>, Fault> {
    let process = find(&sandbox, &call.process)?;
    if let Some(Pty { size }) = call.pty {
        process.child.resize(size.cols, size.rows).await.map_err(|error| sandbox.fault(error))?;
    }
    Ok(Json(json!({})))
}

/// Waits while the command is behind.
async fn write(sandbox: &Sandbox, process: &Process, input: Input) -> Result<(), Fault> {
    let bytes = STANDARD.decode(input.stdin.or(input.pty).unwrap_or_default());
    let bytes = bytes.map_err(|error| Fault::invalid(format!("the input is wrong: {error}")))?;
    let mut stdin = process.stdin.lock().await;
    let stdin = stdin.as_mut().ok_or_else(|| {
        Fault::invalid("the command's stdin is closed; start it with `stdin=True` to send it input")
    })?;
    tokio::select! {
        biased;
        fault = sandbox.stopped() => Err(fault),
        written = stdin.write_all(&bytes) => {
            written.map_err(|_| Fault::invalid("the command has stopped reading its input"))
        }
    }
}

pub(super) async fn send_input(
    sandbox: Inside,
    Sent(call, _room): Sent<Call>,
) -> Result<Json<Value>, Fault> {
    write(&sandbox, &*find(&sandbox, &call.process)?, call.input).await.map(|()| Json(json!({})))
}

pub(super) async fn stream_input(
    State(shared): App,
    sandbox: Inside,
    body: Body,
) -> Result<Response, Fault> {
    let (mut messages, mut process) = (Messages::new(body, shared.ceilings), None);
    while let Some(Streamed { start, data }) = messages.next().await? {
        if let Some(call) = start {
            process = Some(find(&sandbox, &call.process)?);
        }
        if let Some(Data { input }) = data {
            write(&sandbox, process.as_ref().ok_or_else(no_such_command)?, input).await?;
        }
    }
    Ok(connect::whole_stream([connect::frame(&json!({})), connect::last_frame(Ok(()))].concat()))
}

pub(super) async fn close_stdin(
    sandbox: Inside,
    Sent(call, _room): Sent<Call>,
) -> Result<Json<Value>, Fault> {
    let process = find(&sandbox, &call.process)?;
    if process.has_terminal {
        return Err(Fault::invalid("a terminal's input cannot be closed; send it Ctrl-D"));
    }
    if let Some(mut stdin) = process.stdin.lock().await.take() {
        // It fails only if the command has stopped reading.
        let _ = stdin.shutdown().await;
    }
    Ok(Json(json!({})))
}
