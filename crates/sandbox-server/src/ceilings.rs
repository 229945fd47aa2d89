//! The most that a request may ask for.

use std::{fmt::Display, time::Duration};

use sandbox_core::{Error, ErrorKind, Limits, Message, Setting};

use crate::settings::{
    CEILING_BODY, CEILING_MEMORY, CEILING_OUTPUT, CEILING_SCRATCH, CEILING_TIMEOUT,
};

/// No run can keep more of a stream. A higher ceiling is of use to the judge alone.
const MOST_KEPT_CHARS: usize = 10_000_000;

/// The most that a request may ask for. One that asks for more is refused, and never given less in
/// silence. No request can set its CPUs or its processes at all.
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub struct Ceilings {
    pub(crate) timeout: Duration,
    pub(crate) memory_mb: u64,
    pub(crate) scratch_mb: u64,
    pub(crate) output_chars: usize,
    pub(crate) body_mb: u64,
}

impl Default for Ceilings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(3600),
            memory_mb: 4096,
            scratch_mb: 2048,
            output_chars: MOST_KEPT_CHARS,
            body_mb: 128,
        }
    }
}

impl Ceilings {
    /// Sets the wall time of a run, a step, a test or a command. The default is an hour.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets the memory, in MiB. The default is 4,096.
    pub fn memory_mb(self, memory_mb: u64) -> Self {
        Self { memory_mb, ..self }
    }

    /// Sets the scratch, in MiB. The default is 2,048.
    pub fn scratch_mb(self, scratch_mb: u64) -> Self {
        Self { scratch_mb, ..self }
    }

    /// Sets the characters that are kept of each output stream. The default is 10,000,000.
    pub fn output_chars(self, output_chars: usize) -> Self {
        Self { output_chars, ..self }
    }

    /// Sets the size of a request's body, in MiB. The default is 128.
    pub fn body_mb(self, body_mb: u64) -> Self {
        Self { body_mb, ..self }
    }

    /// Lowers whichever of these limits are above their ceilings.
    pub fn lower(&self, limits: Limits) -> Limits {
        limits
            .with_timeout(limits.timeout().min(self.timeout))
            .with_memory_mb(limits.memory_mb().min(self.memory_mb))
            .with_scratch_mb(limits.scratch_mb().min(self.scratch_mb))
            .with_max_output_chars(limits.max_output_chars().min(self.output_chars))
    }

    pub(crate) fn check(&self, limits: Limits) -> Result<(), Error> {
        let (timeout, longest) = (limits.timeout().as_secs_f64(), self.timeout.as_secs_f64());
        under((Setting::TIMEOUT, timeout), (CEILING_TIMEOUT, longest))?;
        under((Setting::MEMORY, limits.memory_mb()), (CEILING_MEMORY, self.memory_mb))?;
        under((Setting::SCRATCH, limits.scratch_mb()), (CEILING_SCRATCH, self.scratch_mb))?;
        under((Setting::MAX_OUTPUT, limits.max_output_chars()), (CEILING_OUTPUT, self.output_chars))
    }

    pub(crate) fn kept_chars(&self) -> usize {
        self.output_chars.min(MOST_KEPT_CHARS)
    }

    pub(crate) fn body_bytes(&self) -> u64 {
        self.body_mb.saturating_mul(1 << 20)
    }

    pub(crate) fn body_too_large(&self) -> Error {
        let text =
            format!("the request is over this server's ceiling of {} MB; split it", self.body_mb);
        let message = Message::from(text).advise(", or raise {}", [CEILING_BODY]);
        Error::from_message(ErrorKind::InputTooLarge, message)
    }
}

fn under<T: PartialOrd + Display>(
    (setting, asked): (Setting, T),
    (ceiling, most): (Setting, T),
) -> Result<(), Error> {
    if asked <= most {
        return Ok(());
    }
    let text = format!("is {asked}, over this server's ceiling of {most}; ask for less");
    let message = Message::about(setting, text).advise(", or raise {}", [ceiling]);
    Err(Error::from_message(ErrorKind::InvalidInput, message))
}
