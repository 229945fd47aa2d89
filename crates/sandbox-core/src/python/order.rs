//! What the host sends to a runner. `guest/_atlas/runner/protocol.py` reads it.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use super::program::{Lifetime, Program};
use crate::{api::output::bytes_to_keep, link::connection::to_json};

/// A [`FileHeader`], which that many bytes of [`FILE_DATA`] follow.
pub(crate) const FILE: u8 = b'F';
pub(crate) const FILE_DATA: u8 = b'D';
/// Bytes for the worker, which the supervisor passes on unread.
pub(crate) const FOR_WORKER: u8 = b'Q';
/// Stops a step, or keeps it from starting.
pub(crate) const INTERRUPT: u8 = b'I';

/// The header of a lane. Each request has a lane of its own.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Order<'a> {
    Run {
        lifetime: Lifetime,
        program: &'a str,
        timeout_ms: u128,
        load_ms: u128,
        /// How much to keep of each end of each output stream.
        keep_bytes: usize,
        worker_bytes: usize,
        files: usize,
        /// The room that those take in scratch.
        file_bytes: u64,
        with_contents: bool,
    },
    Read {
        path: &'a str,
    },
    List,
    Describe,
}

impl<'a> Order<'a> {
    pub(crate) fn run(program: &'a Program, worker_bytes: usize) -> Self {
        Self::Run {
            lifetime: program.lifetime,
            program: &program.file_name,
            timeout_ms: program.limits.timeout().as_millis(),
            load_ms: load_time(program).as_millis(),
            keep_bytes: bytes_to_keep(program.limits.max_output_chars()),
            worker_bytes,
            files: program.files.len(),
            file_bytes: program.room(),
            with_contents: program.file_contents,
        }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct FileHeader<'a> {
    pub(crate) path: &'a str,
    pub(crate) bytes: u64,
}

#[derive(Debug, Serialize)]
struct WorkerHeader<'a> {
    program: &'a str,
    lifetime: Lifetime,
    capture: bool,
    has_files: bool,
    code_bytes: usize,
    input_bytes: usize,
    stdin_bytes: usize,
}

/// How long the worker may take to read and parse its request, before the code's clock starts.
pub(crate) fn load_time(program: &Program) -> Duration {
    program.limits.slowed(Duration::from_secs(4) + Duration::from_micros(program.size() / 4))
}

/// What the worker reads: a header after its 16-bit length, the code, the input, and stdin.
pub(crate) fn for_worker(program: &Program) -> [Bytes; 4] {
    let Program { code, input, stdin, .. } = program;
    let header = to_json(&WorkerHeader {
        program: &program.file_name,
        lifetime: program.lifetime,
        capture: program.capture,
        has_files: !program.files.is_empty(),
        code_bytes: code.len(),
        input_bytes: input.len(),
        stdin_bytes: stdin.len(),
    });
    let header = [&(header.len() as u16).to_be_bytes()[..], &header].concat();
    [header.into(), code.clone(), input.clone(), stdin.clone()]
}
