//! Gathers the parts that answer one request, refusing any that are out of place or over budget.

use std::time::Duration;

use serde::Deserialize;

use super::{
    bounds::{MAX_FILES, MAX_RECORD_BYTES},
    program::Program,
};
use crate::{
    Limits, OutputFile,
    api::{
        file::{GuestPath, MAX_PATH_BYTES},
        output::{Stream, bytes_to_keep},
    },
    link::{cause::Violation, frame::HEADER},
};

const OUT_OF_ORDER: Violation = Violation("a frame out of order");
const TOO_MUCH: Violation = Violation("too much data");
/// More than a window and a pipe hold, and so more than can follow an interrupt.
const IN_FLIGHT_BYTES: u64 = 8 << 20;

/// What a part of a reply is. `guest/_atlas/runner/protocol.py` writes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Stdout,
    Stderr,
    /// Bytes of the worker's mailbox.
    Mail,
    /// A file's path and size. Its contents follow, if they were asked for.
    Entry,
    Content,
    /// The file that was being sent could not be read to its end.
    Abandoned,
    LeftOut,
    End,
}

impl Part {
    pub(crate) fn from_letter(letter: u8) -> Result<Self, Violation> {
        Ok(match letter {
            b'o' => Self::Stdout,
            b'e' => Self::Stderr,
            b'm' => Self::Mail,
            b'f' => Self::Entry,
            b'd' => Self::Content,
            b'x' => Self::Abandoned,
            b'l' => Self::LeftOut,
            b'z' => Self::End,
            _ => return Err(OUT_OF_ORDER),
        })
    }
}

/// How far a reply has come. It never goes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The code may still be running.
    Output,
    /// The code has ended, and the mailbox is coming.
    Mail,
    /// Between two files.
    Files,
    /// So many bytes of a file are still to come. A file with an unsafe name is not kept.
    InFile { left: u64, is_kept: bool },
    /// Only the end is left.
    Listed,
}

impl Stage {
    fn owing(left: u64, is_kept: bool) -> Self {
        if left == 0 { Self::Files } else { Self::InFile { left, is_kept } }
    }
}

/// What the supervisor observed of a run.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct End {
    pub(crate) refused: Option<Refusal>,
    /// As `wait` gives it. There is none while a session's worker lives on.
    pub(crate) wait_status: Option<u16>,
    /// What a session's worker said that the step ended with.
    pub(crate) exit_code: Option<u8>,
    pub(crate) started: bool,
    /// The worker had run earlier steps, whose code may be why this one did not start.
    pub(crate) worker_was_used: bool,
    pub(crate) timed_out: bool,
    pub(crate) ran_out_of_cpu: bool,
    pub(crate) duration_us: u64,
    /// After a timeout, how much of the duration the code spent waiting for a CPU.
    pub(crate) waited_us: u64,
    pub(crate) cpu_us: u64,
    pub(crate) peak_bytes: u64,
    pub(crate) oom_kills: u64,
    pub(crate) forks_refused: u64,
    pub(crate) left_running: bool,
    pub(crate) scratch_full: bool,
    /// Something tried to connect, or to look a name up, and had nowhere to go.
    pub(crate) strayed: bool,
    pub(crate) stdout_omitted: u64,
    pub(crate) stderr_omitted: u64,
    /// A limit was reached, so the container must not serve another's code.
    pub(crate) spoilt: bool,
    pub(crate) reusable: bool,
}

impl End {
    pub(crate) fn waited(&self) -> Duration {
        Duration::from_micros(self.waited_us)
    }

    /// The supervisor looks only now and then, so code can end by itself a little past the limit.
    pub(crate) fn is_past_cpu_limit(&self, program: &Program) -> bool {
        let used = Duration::from_micros(self.cpu_us);
        self.ran_out_of_cpu || program.limits.cpu_limit().is_some_and(|limit| used > limit)
    }
}

/// Why the code was not started.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Refusal {
    NoRoom,
    Unwritable,
    Cancelled,
}

/// How many entries of scratch are missing from the list of files.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct LeftOut {
    pub(crate) over_limit: u32,
    pub(crate) not_files: u32,
    pub(crate) in_caches: u32,
    /// Not all of scratch was looked at.
    pub(crate) incomplete: bool,
}

#[derive(Deserialize)]
struct Entry {
    path: String,
    bytes: u64,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) stdout: Stream,
    pub(crate) stderr: Stream,
    pub(crate) mail: Vec<u8>,
    pub(crate) files: Vec<OutputFile>,
    pub(crate) left_out: LeftOut,
    with_contents: bool,
    stage: Stage,
    entries: usize,
    /// A second list says that the process which made the first has died.
    lists_left: u64,
    file_room: u64,
    mail_room: u64,
    budget: u64,
    /// There is none unless stdout is streamed, and so is not kept here.
    stream_room: Option<u64>,
}

impl Reply {
    pub(crate) fn new(limits: &Limits, with_contents: bool) -> Self {
        let file_room = limits.bytes_out();
        let mail_room = MAX_RECORD_BYTES as u64 + limits.bytes_out();
        // Output may come a byte to a frame.
        let output = 4 * (HEADER + 1) * bytes_to_keep(limits.max_output_chars());
        // Each byte of a path may be written as an escape of six.
        let entries = MAX_FILES * (6 * MAX_PATH_BYTES + 100);
        Self {
            stdout: Stream::new(limits.max_output_chars()),
            stderr: Stream::new(limits.max_output_chars()),
            mail: Vec::new(),
            files: Vec::new(),
            left_out: LeftOut::default(),
            with_contents,
            stage: Stage::Output,
            entries: 0,
            lists_left: 2,
            file_room,
            mail_room,
            budget: (output + entries) as u64 + (mail_room + file_room) * 101 / 100,
            stream_room: None,
        }
    }

    pub(crate) fn to_run(program: &Program) -> Self {
        let stream_room = program.streamed_stdout.map(|limit| limit + IN_FLIGHT_BYTES);
        Self { stream_room, ..Self::new(&program.limits, program.file_contents) }
    }

    /// Takes a part, and gives the supervisor's account if that was the last.
    pub(crate) fn accept(&mut self, part: Part, payload: &[u8]) -> Result<Option<End>, Violation> {
        if let (Stage::Output, Part::Stdout, Some(room)) = (self.stage, part, &mut self.stream_room)
        {
            return spend(room, payload.len().max(1) as u64).map(|()| None);
        }
        spend(&mut self.budget, (HEADER + payload.len()) as u64)?;
        self.stage = match (self.stage, part) {
            (Stage::InFile { left, is_kept }, Part::Content) => {
                self.content(payload, left, is_kept)?
            }
            (Stage::InFile { is_kept, .. }, Part::Abandoned) => {
                self.left_out.not_files += u32::from(self.files.pop_if(|_| is_kept).is_some());
                Stage::Files
            }
            (Stage::InFile { .. }, _) => return Err(OUT_OF_ORDER),
            (_, Part::End) => return parse(payload).map(Some),
            (Stage::Output, Part::Stdout) => {
                self.stdout.push(payload).then_some(Stage::Output).ok_or(TOO_MUCH)?
            }
            (Stage::Output, Part::Stderr) => {
                self.stderr.push(payload).then_some(Stage::Output).ok_or(TOO_MUCH)?
            }
            (Stage::Output | Stage::Mail, Part::Mail) => {
                spend(&mut self.mail_room, payload.len() as u64)?;
                self.mail.extend_from_slice(payload);
                Stage::Mail
            }
            (Stage::Output | Stage::Mail | Stage::Files, Part::Entry) => {
                self.entry(parse(payload)?)?
            }
            (stage, Part::Abandoned) => stage,
            (_, Part::LeftOut) => {
                spend(&mut self.lists_left, 1)?;
                let listed: LeftOut = parse(payload)?;
                let not_files = listed.not_files.saturating_add(self.left_out.not_files);
                self.left_out = LeftOut { not_files, ..listed };
                Stage::Listed
            }
            _ => return Err(OUT_OF_ORDER),
        };
        Ok(None)
    }

    fn entry(&mut self, Entry { path, bytes }: Entry) -> Result<Stage, Violation> {
        self.entries += 1;
        if self.entries > MAX_FILES {
            return Err(TOO_MUCH);
        }
        let left = if self.with_contents { bytes } else { 0 };
        spend(&mut self.file_room, left)?;
        let path = GuestPath::parse(&path).ok();
        let is_kept = path.is_some();
        match path {
            Some(path) => {
                let contents = self.with_contents.then(Vec::new);
                self.files.push(OutputFile { contents, ..OutputFile::listed(path, bytes) });
            }
            None => self.left_out.not_files += 1,
        }
        Ok(Stage::owing(left, is_kept))
    }

    fn content(
        &mut self,
        payload: &[u8],
        mut left: u64,
        is_kept: bool,
    ) -> Result<Stage, Violation> {
        spend(&mut left, payload.len() as u64)?;
        if is_kept && let Some(OutputFile { contents: Some(contents), .. }) = self.files.last_mut()
        {
            contents.extend_from_slice(payload);
        }
        Ok(Stage::owing(left, is_kept))
    }
}

fn spend(room: &mut u64, bytes: u64) -> Result<(), Violation> {
    *room = room.checked_sub(bytes).ok_or(TOO_MUCH)?;
    Ok(())
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(payload: &'a [u8]) -> Result<T, Violation> {
    serde_json::from_slice(payload).map_err(|_| Violation("a malformed message"))
}
