//! What the host sends to a runner. `guest/_atlas/runner/protocol.py` reads it.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use super::program::{Lifetime, Program};
use crate::{
    api::{environment::Environment, output::bytes_to_keep},
    gateway::access::TRUST_FILE,
    link::connection::to_json,
};

/// A [`file_header`], which that many bytes of [`FILE_DATA`] follow.
pub(crate) const FILE: u8 = b'F';
pub(crate) const FILE_DATA: u8 = b'D';
/// Bytes for the worker, which the supervisor passes on unread.
pub(crate) const FOR_WORKER: u8 = b'Q';
/// Stops a step or a test, or keeps it from starting.
pub(crate) const INTERRUPT: u8 = b'I';

/// Patient code that waits for a CPU may take this many times its timeout, and then a little more.
const PATIENCE_FACTOR: u32 = 10;
const PATIENCE_BEYOND: Duration = Duration::from_secs(5);
const CELL_GRACE: Duration = Duration::from_secs(20);

/// The header of a lane. Each request has a lane of its own.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Order<'a> {
    Run {
        lifetime: Lifetime,
        program: &'a str,
        /// Modules for the supervisor to import first, for this run and those after it.
        imports: &'a [&'a str],
        timeout_ms: u128,
        longest_ms: u128,
        cpu_limit_us: Option<u128>,
        load_ms: u128,
        grace_ms: u128,
        /// How much to keep of each end of each output stream.
        keep_bytes: usize,
        streams_stdout: bool,
        worker_bytes: usize,
        files: usize,
        /// The room that those take in scratch.
        file_bytes: u64,
        with_contents: bool,
        services: Option<&'a Services>,
    },
    Read {
        path: &'a str,
    },
    List,
    Describe,
}

/// Where the code may reach the host during a run.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Services {
    pub(crate) proxy: Option<Door>,
    pub(crate) proxy_port: u16,
    pub(crate) calls: Option<Door>,
    pub(crate) max_wait_ms: u128,
}

/// The number that each connection's lane is to name, and how many may be open.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Door {
    pub(crate) listener: u64,
    pub(crate) most: usize,
}

impl<'a> Order<'a> {
    pub(crate) fn run(
        program: &'a Program,
        worker_bytes: usize,
        services: Option<&'a Services>,
    ) -> Self {
        Self::Run {
            lifetime: program.lifetime,
            program: &program.file_name,
            imports: &program.imports,
            timeout_ms: program.limits.timeout().as_millis(),
            longest_ms: longest(program).as_millis(),
            cpu_limit_us: program.limits.cpu_limit().map(|limit| limit.as_micros()),
            load_ms: load_time(program).as_millis(),
            grace_ms: grace(program).as_millis(),
            keep_bytes: bytes_to_keep(program.limits.max_output_chars()),
            streams_stdout: program.streamed_stdout.is_some(),
            worker_bytes,
            files: program.files.len(),
            file_bytes: program.room(),
            with_contents: program.file_contents,
            services,
        }
    }
}

/// A size in 64 bits, and a path. It is not JSON, so that the supervisor need never read the path.
pub(crate) fn file_header(path: &str, size: u64) -> Vec<u8> {
    [&size.to_be_bytes(), path.as_bytes()].concat()
}

#[derive(Debug, Serialize)]
struct WorkerHeader<'a> {
    program: &'a str,
    lifetime: Lifetime,
    mode: &'static str,
    is_cell: bool,
    capture: bool,
    env: &'a Environment,
    call: Option<&'a str>,
    functions: Vec<&'a str>,
    code_bytes: usize,
    trust: Option<Trust>,
    input_bytes: usize,
    stdin_bytes: usize,
}

/// Where to save the certificate authorities, and their size.
#[derive(Debug, Serialize)]
struct Trust {
    path: &'static str,
    size: usize,
}

/// The most wall time that the code can be given.
pub(crate) fn longest(program: &Program) -> Duration {
    match program.is_patient {
        true => PATIENCE_FACTOR * program.limits.timeout() + PATIENCE_BEYOND,
        false => program.limits.timeout(),
    }
}

/// How much longer than others a step has to stop, once it is interrupted. Native code hears that
/// only when it returns, and a cell's reader would rather wait than lose the variables.
pub(crate) fn grace(program: &Program) -> Duration {
    if program.is_cell { CELL_GRACE } else { Duration::ZERO }
}

/// Whether code that timed out after waiting so long for a CPU had less than its time.
pub(crate) fn was_denied_its_time(program: &Program, waited: Duration) -> bool {
    program.limits.timeout() + waited > longest(program)
}

/// How long the worker may take to read and parse its request, before the code's clock starts.
pub(crate) fn load_time(program: &Program) -> Duration {
    program.limits.slowed(Duration::from_secs(4) + Duration::from_micros(program.size() / 4))
}

/// What the worker reads: a header after its 32-bit length, the code, the certificate authorities,
/// the input, and stdin.
pub(crate) fn for_worker(program: &Program, authorities: Option<&str>) -> [Bytes; 5] {
    let Program { code, input, stdin, .. } = program;
    let header = to_json(&WorkerHeader {
        program: &program.file_name,
        lifetime: program.lifetime,
        mode: program.mode.name(),
        is_cell: program.is_cell,
        capture: program.capture,
        env: &program.environment,
        call: program.call.as_deref(),
        functions: program.functions.names().collect(),
        code_bytes: code.len(),
        trust: authorities.map(|pem| Trust { path: TRUST_FILE, size: pem.len() }),
        input_bytes: input.len(),
        stdin_bytes: stdin.len(),
    });
    let header = [&(header.len() as u32).to_be_bytes()[..], &header].concat();
    let authorities = authorities.unwrap_or_default().to_owned();
    [header.into(), code.clone(), authorities.into(), input.clone(), stdin.clone()]
}
