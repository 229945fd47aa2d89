//! What the host tells the supervisor and the worker about a run.

use std::time::Duration;

use bytes::Bytes;

use crate::{
    api::output::bytes_to_keep,
    python::program::{Lifetime, Program},
};

/// How long the worker may take to read and parse its request, before the code's clock starts.
pub(crate) fn load_time(program: &Program) -> Duration {
    program.limits.slowed(Duration::from_secs(4) + Duration::from_micros(program.size() / 4))
}

/// The stream that the worker reads. The supervisor passes it on without looking.
pub(crate) fn for_worker(program: &Program) -> [Bytes; 4] {
    let Program { file_name, code, input, stdin, .. } = program;
    let header = format!(
        "{file_name} {} {} {} {} {} {}",
        word(program.lifetime),
        u8::from(program.capture),
        program.files.len(),
        code.len(),
        input.len(),
        stdin.len(),
    );
    let header = [&(header.len() as u16).to_be_bytes(), header.as_bytes()].concat();
    [header.into(), code.clone(), input.clone(), stdin.clone()]
}

/// The payload of the `Run` frame, which `Order` in `guest/_atlas/runner/watch.py` reads.
pub(crate) fn for_supervisor(program: &Program, worker_bytes: usize) -> String {
    let lifetime = word(program.lifetime);
    format!(
        "{lifetime} {} {} {} {} {worker_bytes} {} {} {}",
        program.file_name,
        program.limits.timeout().as_millis(),
        load_time(program).as_millis(),
        bytes_to_keep(program.limits.max_output_chars()),
        program.files.len(),
        program.room(),
        u8::from(program.file_contents),
    )
}

fn word(lifetime: Lifetime) -> &'static str {
    match lifetime {
        Lifetime::Once => "once",
        Lifetime::Step => "step",
        Lifetime::Reuse => "reuse",
    }
}
