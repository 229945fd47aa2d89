//! A command's events, as one caller follows them: its start, its output and its end.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{http::HeaderMap, response::Response};
use base64::{Engine, engine::general_purpose::STANDARD};
use sandbox_core::workspace::{ChildOutput, Exit};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::connect;
use crate::{
    e2b::{
        access::Inside,
        fault::{Fault, Kind},
        output::{self, PIECE},
        process::Process,
        sandbox::Sandbox,
        streaming::{self, OUR_VOICE, Pieces},
    },
    lock,
    state::Shared,
};

const KEEP_ALIVE_S: u64 = 50;

/// Its number may have been given to another since.
pub(super) fn forget(sandbox: &Sandbox, process: &Arc<Process>) {
    lock(&sandbox.processes).retain(|_, other| !Arc::ptr_eq(other, process));
}

struct Events {
    sandbox: Inside,
    process: Arc<Process>,
    pieces: Pieces,
}

pub(super) fn respond(
    shared: &Shared,
    sandbox: Inside,
    process: Arc<Process>,
    outputs: [Option<ChildOutput>; 2],
    headers: &HeaderMap,
) -> Response {
    let asked =
        headers.get("keepalive-ping-interval").and_then(|it| it.to_str().ok()?.parse().ok());
    let interval = Duration::from_secs(asked.unwrap_or(KEEP_ALIVE_S).clamp(1, KEEP_ALIVE_S));
    streaming::respond(shared, connect::STREAM, async move |pieces| {
        let events = Events { sandbox, process, pieces };
        events.send(json!({"start": {"pid": events.process.child.pid()}})).await;
        let outcome = tokio::select! {
            biased;
            fault = events.sandbox.stopped() => Err(fault),
            outcome = events.follow(outputs) => outcome,
            never = events.keep_alive(interval) => never,
        };
        events.pieces.send(connect::last_frame(outcome)).await;
    })
}

impl Events {
    async fn send(&self, event: Value) {
        self.pieces.send(connect::frame(&json!({"event": event}))).await;
    }

    async fn send_output(&self, stream: usize, bytes: &[u8]) {
        let name = if self.process.has_terminal { "pty" } else { ["stdout", "stderr"][stream] };
        self.send(json!({"data": {name: STANDARD.encode(bytes)}})).await;
    }

    async fn keep_alive(&self, interval: Duration) -> Result<(), Fault> {
        loop {
            sleep(interval).await;
            self.send(json!({"keepalive": {}})).await;
        }
    }

    async fn follow(&self, [stdout, stderr]: [Option<ChildOutput>; 2]) -> Result<(), Fault> {
        let (exit, (), ()) =
            tokio::join!(self.process.child.wait(), self.relay(0, stdout), self.relay(1, stderr));
        forget(&self.sandbox, &self.process);
        let exit = exit.map_err(|error| self.sandbox.fault(error))?;
        if exit.timed_out() {
            return Err(Fault::new(Kind::TimedOut, "the command was killed at its timeout"));
        }
        self.end(&exit).await;
        Ok(())
    }

    /// Passes on what no earlier caller has been sent.
    async fn relay(&self, stream: usize, output: Option<ChildOutput>) {
        let Some(mut output) = output else { return };
        let sent = &self.process.sent[stream];
        let (known, mut buffer) = (sent.load(Relaxed), vec![0; PIECE]);
        loop {
            let position = output.position();
            let size = output::read(&self.process.child, stream, &mut output, &mut buffer).await;
            if size == 0 {
                return;
            }
            let skipped = known.saturating_sub(position).min(size as u64) as usize;
            if skipped < size {
                self.send_output(stream, &buffer[skipped..size]).await;
                sent.fetch_max(output.position(), Relaxed);
            }
        }
    }

    /// The SDK's exception shows only stderr, so that is where a limit or a refused host is told of.
    async fn end(&self, exit: &Exit) {
        if !exit.ok() && !self.process.has_terminal {
            for note in exit.notes() {
                let line = format!("{OUR_VOICE} {}\n", note.spelled(self.sandbox.spelling));
                self.send_output(1, line.as_bytes()).await;
            }
        }
        let (code, status) = match exit.signal() {
            Some(9) => (-1, "signal: killed".into()),
            Some(15) => (-1, "signal: terminated".into()),
            Some(number) => (-1, format!("signal: {number}")),
            None => (exit.code(), format!("exit status {}", exit.code())),
        };
        let error = (!exit.ok()).then_some(&status);
        let exited = exit.signal().is_none();
        let end = json!({"exitCode": code, "exited": exited, "status": status, "error": error});
        self.send(json!({"end": end})).await;
    }
}
