//! The program builder: from a request to what the guest receives, within the size limits.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Serialize;

use crate::{
    Error, ErrorKind, Functions, InputFile, Limits, Message, Mode, Request, Setting,
    api::environment::Environment,
    api::limits::{MB, megabytes},
    api::output::Listener,
    gateway::access::Access,
    python::json,
    python::preload,
    python::source,
};

/// Python's JSON reader recurses, and gives up not far past this.
const MAX_INPUT_DEPTH: usize = 500;
/// What the supervisor and an idle worker need.
const RESERVED_MEMORY: u64 = 16 * MB;
const PAGE: u64 = 4096;
/// Code up to this size comes out of the scratch that was asked for, so that ordinary requests
/// all fit the same warm container.
const SMALL_CODE: u64 = 256 * 1024;

/// How long the container and the process last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lifetime {
    /// Both end with the run.
    Once,
    /// Both go on to the session's next step.
    Step,
    /// The process ends, and the container is wiped for another.
    Reuse,
    /// As for reuse, whatever the code did. No files come back.
    Test,
    /// The program is ours, and both go on as if it had not run.
    Rehearsal,
}

#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) lifetime: Lifetime,
    /// The request's limits, with scratch grown to hold its files.
    pub(crate) limits: Limits,
    pub(crate) file_name: String,
    pub(crate) code: Bytes,
    pub(crate) imports: Vec<&'static str>,
    pub(crate) input: Bytes,
    pub(crate) stdin: Bytes,
    pub(crate) files: Vec<(InputFile, u64)>,
    pub(crate) mode: Mode,
    pub(crate) environment: Environment,
    /// Waiting for a CPU does not count towards its time limit.
    pub(crate) is_patient: bool,
    pub(crate) is_cell: bool,
    pub(crate) capture: bool,
    pub(crate) file_contents: bool,
    pub(crate) fetch: bool,
    /// The function that a test calls, with the input as its arguments.
    pub(crate) call: Option<String>,
    /// If the host takes all of stdout as it comes, how much it will take before it interrupts.
    pub(crate) streamed_stdout: Option<u64>,
    pub(crate) listener: Option<Listener>,
    pub(crate) functions: Functions,
    pub(crate) access: Option<Access>,
    pub(crate) is_context: bool,
}

impl Program {
    pub(crate) fn build(request: Request, base: Limits, lifetime: Lifetime) -> Result<Self, Error> {
        let limits = request.limits(base);
        limits.validate()?;
        request.environment.validate()?;
        request.functions.validate()?;
        let mode = request.mode.unwrap_or_default();
        check_mode(mode, &request, lifetime)?;
        let input = request.input.transpose()?.unwrap_or_default();
        let file_name = program_name(&by_name(&request.files)?, lifetime);
        let files = request.files.into_iter().map(|file| Ok((file.clone(), file.size()?)));
        let mut program = Self {
            lifetime,
            limits,
            file_name,
            code: match mode {
                Mode::Answer | Mode::Notebook => source::normalize(&request.code).into(),
                Mode::Plain => request.code.to_string().into(),
            },
            imports: match lifetime {
                Lifetime::Reuse | Lifetime::Test => preload::named_in(&request.code),
                _ => Vec::new(),
            },
            input,
            stdin: request.stdin,
            files: files.collect::<Result<_, Error>>()?,
            mode,
            environment: request.environment,
            is_patient: lifetime == Lifetime::Test
                || (request.is_patient && request.functions.handlers.is_empty()),
            is_cell: request.is_cell,
            capture: request.capture && mode != Mode::Plain,
            file_contents: request.file_contents.unwrap_or(lifetime != Lifetime::Step),
            fetch: request.fetch,
            call: None,
            streamed_stdout: None,
            listener: request.listener,
            functions: request.functions,
            access: None,
            is_context: false,
        };
        program.check_size()?;
        check_depth("the input", &program.input)?;
        program.grow_scratch();
        Ok(program)
    }

    /// The room that the files take in scratch.
    pub(crate) fn room(&self) -> u64 {
        self.files.iter().map(|(_, size)| size.max(&1).next_multiple_of(PAGE)).sum()
    }

    pub(crate) fn size(&self) -> u64 {
        self.parts().map(|(_, size)| size).fold(0, u64::saturating_add)
    }

    /// Refuses the request, naming its largest part, with that size and the whole's.
    pub(crate) fn too_large(&self, why: impl Into<Message>) -> Error {
        let (name, size) = self.parts().max_by_key(|&(_, size)| size).unwrap_or_default();
        let (part, whole) = (megabytes(size), megabytes(self.size()));
        let sizes = if part == whole {
            format!("{name:.300} is {part}, ")
        } else {
            format!("{name:.300} is {part} and the whole request {whole}, ")
        };
        Error::from_message(ErrorKind::InputTooLarge, why.into().prefixed(sizes))
    }

    fn parts(&self) -> impl Iterator<Item = (&str, u64)> {
        [("the code", &self.code), ("the input", &self.input), ("stdin", &self.stdin)]
            .into_iter()
            .map(|(name, bytes)| (name, bytes.len() as u64))
            .chain(self.files.iter().map(|(file, size)| (file.name(), *size)))
    }

    pub(crate) fn check_size(&self) -> Result<(), Error> {
        if self.size() > Limits::MAX_REQUEST_BYTES {
            let limit = megabytes(Limits::MAX_REQUEST_BYTES);
            return Err(
                self.too_large(format!("over the fixed limit of {limit}; split or compress it"))
            );
        }
        // Text is held twice while it is decoded. What the input takes once parsed cannot be known.
        let text = 2 * (self.code.len() + self.input.len()) + self.stdin.len();
        let needed = RESERVED_MEMORY + self.room() + text as u64;
        if needed > self.limits.memory_mb() * MB {
            let why = format!("too much for the memory limit of {} MB", self.limits.memory_mb());
            let enough = Setting::MEMORY.to((2 * needed.div_ceil(MB)).next_power_of_two());
            return Err(self.too_large(Message::from(why).advise("; raise it with {}", [enough])));
        }
        Ok(())
    }

    /// Grows it by a power of two, so that requests with similar files share warm containers.
    fn grow_scratch(&mut self) {
        let code = self.code.len() as u64;
        let room = self.room() + if code > SMALL_CODE { code } else { 0 };
        if room > 0 {
            let extra = room.div_ceil(MB).next_power_of_two().max(4);
            self.limits = self.limits.with_scratch_mb(self.limits.scratch_mb() + extra);
        }
    }
}

pub(crate) fn check_depth(name: &str, json: &[u8]) -> Result<(), Error> {
    if json::depth(json) > MAX_INPUT_DEPTH {
        return Err(Error::invalid(format!(
            "{name} is nested over {MAX_INPUT_DEPTH} deep; flatten it"
        )));
    }
    Ok(())
}

fn check_mode(mode: Mode, request: &Request, lifetime: Lifetime) -> Result<(), Error> {
    if request.is_cell && (lifetime != Lifetime::Step || mode != Mode::Notebook) {
        return Err(Error::invalid("a cell is a step in the notebook mode; run it in a session"));
    }
    let why = match mode {
        Mode::Plain if lifetime == Lifetime::Step => "which runs a whole program, and not a step",
        Mode::Plain if request.input.is_some() => "which has no INPUT to put `input` in",
        Mode::Plain if !request.functions.handlers.is_empty() => "which has no host functions",
        _ => return Ok(()),
    };
    let message = Message::about(Setting::MODE, format!("is plain, {why}"));
    Err(Error::invalid(message.advise("; use {}", [Setting::MODE.to("answer")])))
}

fn by_name(files: &[InputFile]) -> Result<BTreeMap<&str, &InputFile>, Error> {
    let clash = |a: &InputFile, b: &InputFile, name: &str| {
        let message =
            Message::from(format!("{a:?} and {b:?} both need the name {name}; rename one"));
        Error::invalid(message.advise(", or pass its folder to {}", [Setting::FILES]))
    };
    let mut names = BTreeMap::new();
    for file in files {
        if let Some(other) = names.insert(file.name(), file) {
            return Err(clash(other, file, file.name()));
        }
    }
    for file in files {
        for folder in file.name().match_indices('/').map(|(at, _)| &file.name()[..at]) {
            if let Some(other) = names.get(folder) {
                return Err(clash(other, file, folder));
            }
        }
    }
    Ok(names)
}

/// The program's own file gives way to the caller's. A session's is hidden, because a step may
/// well write a `main.py` for the next step to use.
fn program_name(files: &BTreeMap<&str, &InputFile>, lifetime: Lifetime) -> String {
    let mut name = String::from(if lifetime == Lifetime::Step { ".step.py" } else { "main.py" });
    while files.keys().any(|taken| taken.split('/').next() == Some(&name)) {
        name.insert(0, '_');
    }
    name
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn build(request: Request) -> Result<Program, Error> {
        Program::build(request, Limits::default(), Lifetime::Once)
    }

    fn with_files(names: &[&str]) -> Request {
        Request::new("").files(names.iter().map(|name| InputFile::new(name, "x").unwrap()))
    }

    #[test]
    fn the_program_gives_way_to_files_of_its_name() {
        assert_eq!(build(with_files(&["a.py"])).unwrap().file_name, "main.py");
        assert_eq!(build(with_files(&["main.py", "_main.py/a"])).unwrap().file_name, "__main.py");
    }

    #[test]
    fn refusals_name_the_part_and_the_remedy() {
        let log = InputFile::new("app.log", vec![0; 40 << 20]).unwrap();
        let deep = "[".repeat(501) + &"]".repeat(501);
        let refusals = [
            with_files(&["a.csv", "a.csv"]),
            with_files(&["a/b", "a"]),
            Request::new("").files([log]).stdin(vec![0; 1 << 20]).memory_mb(48),
            Request::new("").stdin(vec![0; 257 << 20]),
            Request::new("").input(serde_json::value::RawValue::from_string(deep).unwrap()),
            Request::new("").input(BTreeMap::from([((1, 2), 3)])),
        ]
        .map(|request| build(request).err().map(|error| format!("{:?}: {error}", error.kind())));
        insta::assert_snapshot!(refusals.map(Option::unwrap).join("\n"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn scratch_stays_free_beside_the_files(sizes in prop::collection::vec(0..3_usize << 20, 0..5), scratch in 1..64_u64) {
            let files = sizes.iter().enumerate().map(|(n, &size)| InputFile::new(&n.to_string(), vec![0; size]).unwrap());
            let program = build(Request::new("").files(files).scratch_mb(scratch)).unwrap();
            prop_assert!(program.room() >= sizes.iter().sum::<usize>() as u64);
            prop_assert!(program.limits.scratch_mb() * MB >= scratch * MB + program.room());
        }
    }
}
