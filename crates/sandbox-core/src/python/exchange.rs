//! One request's conversation with a guest, under the host's own deadline.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::{io::AsyncReadExt, time::Instant};

use crate::{
    Error, ErrorKind, InputFile, Output, OutputFile, RunResult,
    api::file::{Contents, unreadable},
    link::frame::{FromGuest, MAX_PAYLOAD, ToGuest},
    python::{
        classify::{Cause, Loss, Observation, classify},
        mail::Mail,
        order,
        program::Program,
        reply::{End, Reply},
    },
    schedule::guest::{Guest, PATIENCE},
};

/// What is left of a guest after a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aftermath {
    /// It cannot be spoken to again.
    Lost,
    /// It answered, and a session can go on in it.
    Answered,
    /// It also wiped itself, and found no residue.
    Reusable,
}

enum SendError {
    Guest(Cause),
    Host(Error),
}

impl From<Cause> for SendError {
    fn from(cause: Cause) -> Self {
        Self::Guest(cause)
    }
}

/// Runs a program. When `interrupt` completes, a session's step is told to stop.
pub(crate) async fn run(
    guest: &mut Guest,
    program: &Program,
    interrupt: impl Future<Output = ()>,
) -> (RunResult, Aftermath) {
    let began = Instant::now();
    let mut reply = Reply::new(&program.limits, program.file_contents);
    let (sent, ending) = match send(guest, program).await {
        Ok(()) => (true, follow(guest, program, &mut reply, interrupt).await),
        Err(SendError::Guest(cause)) => (false, Err(cause)),
        Err(SendError::Host(error)) => return (error.into(), Aftermath::Lost),
    };
    let ending = match ending {
        Ok(end) => Ok(end),
        Err(cause) => {
            let after = began.elapsed();
            Err(Loss { cause, out_of_memory: guest.ending().await.out_of_memory, sent, after })
        }
    };
    let (aftermath, dropped) = match &ending {
        Ok(end) if end.reusable => (Aftermath::Reusable, [end.stdout_omitted, end.stderr_omitted]),
        Ok(end) => (Aftermath::Answered, [end.stdout_omitted, end.stderr_omitted]),
        Err(_) => (Aftermath::Lost, [0, 0]),
    };
    if program.listener.is_some() {
        show(program, Output::Stdout(&reply.stdout.unshown(dropped[0])));
        show(program, Output::Stderr(&reply.stderr.unshown(dropped[1])));
    }
    let seen = Observation {
        ending,
        stdout: reply.stdout.kept(dropped[0]),
        stderr: reply.stderr.kept(dropped[1]),
        mail: Mail::parse(&reply.mail),
        files: reply.files,
        left_out: reply.left_out,
    };
    (classify(program, seen), aftermath)
}

async fn send(guest: &mut Guest, program: &Program) -> Result<(), SendError> {
    let for_worker = order::for_worker(program);
    let size = for_worker.iter().map(Bytes::len).sum();
    guest.queue(ToGuest::Run, order::for_supervisor(program, size).as_bytes());
    for (file, size) in &program.files {
        send_file(guest, file, *size).await?;
    }
    if size <= MAX_PAYLOAD {
        // In one frame it reaches the worker in one write, and wakes it once.
        guest.queue(ToGuest::Request, &for_worker.concat());
    } else {
        for part in &for_worker {
            send_bytes(guest, ToGuest::Request, part).await?;
        }
    }
    Ok(guest.flush().await?)
}

async fn send_bytes(guest: &mut Guest, kind: ToGuest, bytes: &[u8]) -> Result<(), Cause> {
    for chunk in bytes.chunks(MAX_PAYLOAD) {
        guest.queue(kind, chunk);
        guest.flush_if_full().await?;
    }
    Ok(())
}

/// A file that has grown since it was measured, as a log does, is sent up to that size.
async fn send_file(guest: &mut Guest, file: &InputFile, size: u64) -> Result<(), SendError> {
    guest.queue(ToGuest::File, &[&size.to_be_bytes(), file.name().as_bytes()].concat());
    let path = match &file.contents {
        Contents::Bytes(bytes) => return Ok(send_bytes(guest, ToGuest::Data, bytes).await?),
        Contents::Host(path) => path,
    };
    let failed = |error| SendError::Host(unreadable(path, &error));
    let mut source = tokio::fs::File::open(path).await.map_err(failed)?;
    let mut left = size as usize;
    let mut buffer = vec![0; left.min(16 * MAX_PAYLOAD)];
    while left > 0 {
        let piece = &mut buffer[..left.min(16 * MAX_PAYLOAD)];
        left -= source.read_exact(piece).await.map_err(failed)?;
        send_bytes(guest, ToGuest::Data, piece).await?;
    }
    Ok(())
}

async fn follow(
    guest: &mut Guest,
    program: &Program,
    reply: &mut Reply,
    interrupt: impl Future<Output = ()>,
) -> Result<End, Cause> {
    let limits = &program.limits;
    let allowed = limits.timeout() + order::load_time(program) + limits.slowed(PATIENCE);
    let mut deadline = Instant::now() + allowed;
    let mut interrupt = pin!(interrupt.fuse());
    loop {
        let frame = tokio::select! {
            frame = guest.next(deadline) => frame?,
            () = &mut interrupt => {
                guest.queue(ToGuest::Interrupt, &[]);
                guest.flush().await?;
                deadline = deadline.min(Instant::now() + limits.slowed(2 * PATIENCE));
                continue;
            }
        };
        let kind = frame.kind;
        deadline += time_to_carry(&frame.payload);
        if let Some(end) = reply.accept(frame).map_err(Cause::Lied)? {
            return Ok(end);
        }
        match kind {
            _ if program.listener.is_none() => {}
            FromGuest::Stdout => show(program, Output::Stdout(&reply.stdout.take_new())),
            FromGuest::Stderr => show(program, Output::Stderr(&reply.stderr.take_new())),
            _ => {}
        }
    }
}

/// A slow link earns a second for each megabyte. The reply's byte budget bounds the total.
fn time_to_carry(payload: &[u8]) -> Duration {
    Duration::from_micros(payload.len() as u64)
}

fn show(program: &Program, output: Output<'_>) {
    if let Some(listener) = &program.listener
        && !matches!(output, Output::Stdout("") | Output::Stderr(""))
    {
        listener(output);
    }
}

/// Reads one of a session's files or, given no name, lists them all.
pub(crate) async fn fetch(guest: &mut Guest, name: Option<&str>) -> Result<Vec<OutputFile>, Error> {
    let mut reply = Reply::new(&guest.limits, name.is_some());
    guest.queue(ToGuest::Fetch, name.unwrap_or_default().as_bytes());
    let mut deadline = Instant::now() + guest.limits.slowed(2 * PATIENCE);
    let fetched: Result<(), Cause> = async {
        guest.flush().await?;
        loop {
            let frame = guest.next(deadline).await?;
            deadline += time_to_carry(&frame.payload);
            if reply.accept(frame).map_err(Cause::Lied)?.is_some() {
                return Ok(());
            }
        }
    }
    .await;
    let message = "the session's container was lost, and its files with it";
    fetched.map(|()| reply.files).map_err(|_| Error::new(ErrorKind::Unavailable, message))
}
