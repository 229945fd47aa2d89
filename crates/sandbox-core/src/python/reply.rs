//! Gathers the frames that answer one request, refusing any that are out of place or over budget.

use serde::Deserialize;

use crate::link::{
    Violation,
    frame::{Frame, FromGuest, HEADER},
};
use crate::{
    Limits, OutputFile,
    api::{
        file::GuestPath,
        limits::MB,
        output::{Stream, bytes_to_keep},
    },
    python::json::MAX_RESULT_BYTES,
};

const MAX_FILES: usize = 1000;

/// What the supervisor observed of a run.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct End {
    pub(crate) refused: Option<Refusal>,
    /// As `wait` gives it. There is none while a session's worker lives on.
    pub(crate) wait_status: Option<u16>,
    pub(crate) started: bool,
    pub(crate) timed_out: bool,
    pub(crate) duration_us: u64,
    pub(crate) cpu_us: u64,
    pub(crate) peak_bytes: u64,
    pub(crate) oom_kills: u64,
    pub(crate) forks_refused: u64,
    pub(crate) left_running: bool,
    pub(crate) scratch_full: bool,
    pub(crate) stdout_omitted: u64,
    pub(crate) stderr_omitted: u64,
    pub(crate) reusable: bool,
}

/// Why the request's files could not be stored.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Refusal {
    NoRoom,
    Unwritable,
}

/// How many entries of scratch are missing from the list of files.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub(crate) struct LeftOut {
    pub(crate) over_limit: u32,
    pub(crate) not_files: u32,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) stdout: Stream,
    pub(crate) stderr: Stream,
    pub(crate) mail: Vec<u8>,
    pub(crate) files: Vec<OutputFile>,
    pub(crate) left_out: LeftOut,
    with_contents: bool,
    stage: u8,
    entries: usize,
    /// Bytes still to come of the last entry, and whether that entry was kept.
    owed: (u64, bool),
    file_room: u64,
    mail_room: usize,
    budget: u64,
}

impl Reply {
    pub(crate) fn new(limits: &Limits, with_contents: bool) -> Self {
        let scratch = limits.scratch_mb() * MB;
        let mail_room = MAX_RESULT_BYTES as u64 + scratch + MB;
        // Output may come a byte to a frame.
        let output = 4 * (HEADER + 1) * bytes_to_keep(limits.max_output_chars());
        Self {
            stdout: Stream::new(limits.max_output_chars()),
            stderr: Stream::new(limits.max_output_chars()),
            mail: Vec::new(),
            files: Vec::new(),
            left_out: LeftOut::default(),
            with_contents,
            stage: 0,
            entries: 0,
            owed: (0, false),
            file_room: scratch,
            mail_room: mail_room as usize,
            budget: output as u64 + (mail_room + scratch) * 101 / 100 + 2 * MB,
        }
    }

    /// Takes a frame, and gives the supervisor's account if that was the last.
    pub(crate) fn accept(
        &mut self,
        Frame { kind, payload }: Frame,
    ) -> Result<Option<End>, Violation> {
        let cost = (HEADER + payload.len()) as u64;
        self.budget = self.budget.checked_sub(cost).ok_or(Violation("too much data"))?;
        let stage = match kind {
            FromGuest::Ready | FromGuest::Pong => None,
            FromGuest::Stdout | FromGuest::Stderr => Some(0),
            FromGuest::StdoutTail | FromGuest::StderrTail => Some(0),
            FromGuest::Mail => Some(1),
            FromGuest::Entry | FromGuest::Content => Some(2),
            FromGuest::Listed | FromGuest::End => Some(3),
        };
        let in_order =
            stage >= Some(self.stage) && (self.owed.0 > 0) == (kind == FromGuest::Content);
        self.stage = stage.filter(|_| in_order).ok_or(Violation("a frame out of order"))?;

        let fits = match kind {
            FromGuest::Stdout | FromGuest::StdoutTail => self.stdout.push(&payload),
            FromGuest::Stderr | FromGuest::StderrTail => self.stderr.push(&payload),
            FromGuest::Mail => {
                self.mail.extend_from_slice(&payload);
                self.mail.len() <= self.mail_room
            }
            FromGuest::Entry => self.entry(&payload).is_some(),
            FromGuest::Content => self.content(&payload).is_some(),
            FromGuest::Listed => {
                let listed: LeftOut = parse(&payload)?;
                let not_files = listed.not_files.saturating_add(self.left_out.not_files);
                self.left_out = LeftOut { not_files, ..listed };
                true
            }
            _ => return parse(&payload).map(Some),
        };
        if fits { Ok(None) } else { Err(Violation("too much data")) }
    }

    fn entry(&mut self, payload: &[u8]) -> Option<()> {
        let (size, name) = payload.split_first_chunk()?;
        let bytes = u64::from_be_bytes(*size);
        self.entries += 1;
        if self.with_contents {
            self.file_room = self.file_room.checked_sub(bytes)?;
        }
        let path = str::from_utf8(name).ok().and_then(|name| GuestPath::parse(name).ok());
        self.owed = (if self.with_contents { bytes } else { 0 }, path.is_some());
        match path {
            Some(path) => {
                let contents = self.with_contents.then(Vec::new);
                self.files.push(OutputFile { path, bytes, contents });
            }
            None => self.left_out.not_files += 1,
        }
        (self.entries <= MAX_FILES).then_some(())
    }

    fn content(&mut self, payload: &[u8]) -> Option<()> {
        self.owed.0 = self.owed.0.checked_sub(payload.len() as u64)?;
        if self.owed.1 {
            self.files.last_mut()?.contents.as_mut()?.extend_from_slice(payload);
        }
        Some(())
    }
}

fn parse<'a, T: Deserialize<'a>>(payload: &'a [u8]) -> Result<T, Violation> {
    serde_json::from_slice(payload).map_err(|_| Violation("a malformed message"))
}
