//! Why a command stopped, and the exit status that says so.

use std::{fmt::Display, io, process::ExitCode};

use sandbox_core::ErrorKind;

use crate::{spelling::FLAGS, terminal};

pub(crate) const BAD_INPUT: u8 = 2;
pub(crate) const UNAVAILABLE: u8 = 3;
const SIGPIPE: i32 = 13;

pub(crate) type Outcome = Result<ExitCode, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    code: u8,
    message: Option<String>,
}

impl Failure {
    pub(crate) fn new(code: u8, message: impl Display) -> Self {
        Self { code, message: Some(message.to_string()) }
    }

    pub(crate) fn input(message: impl Display) -> Self {
        Self::new(BAD_INPUT, message)
    }

    pub(crate) fn signal(number: i32) -> Self {
        Self { code: 128 + number as u8, message: None }
    }

    pub(crate) fn is_signal(&self) -> bool {
        self.message.is_none()
    }

    /// The status of a signal stands.
    pub(crate) fn with_code(self, code: u8) -> Self {
        if self.is_signal() { self } else { Self { code, ..self } }
    }

    pub(crate) fn leading_with(self, outcome: &str) -> Self {
        Self { message: self.message.map(|cause| format!("{outcome}: {cause}")), ..self }
    }

    pub(crate) fn report(self) -> ExitCode {
        if let Some(message) = self.message {
            terminal::say(format_args!("error: {message}"));
        }
        self.code.into()
    }
}

fn code_of(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::InvalidInput
        | ErrorKind::InputTooLarge
        | ErrorKind::ImageMissing
        | ErrorKind::ImageUnusable
        | ErrorKind::Io
        | ErrorKind::Os => BAD_INPUT,
        _ => UNAVAILABLE,
    }
}

impl From<sandbox_core::Error> for Failure {
    fn from(error: sandbox_core::Error) -> Self {
        Self::new(code_of(error.kind()), error.message().spelled(FLAGS))
    }
}

impl From<agent_tools::Error> for Failure {
    fn from(error: agent_tools::Error) -> Self {
        let code = match error.kind() {
            agent_tools::ErrorKind::InvalidInput => BAD_INPUT,
            agent_tools::ErrorKind::Sandbox(kind) => code_of(kind),
            agent_tools::ErrorKind::Page | agent_tools::ErrorKind::BrowserLost => 1,
            agent_tools::ErrorKind::ClientGone => return Self::signal(SIGPIPE),
            _ => UNAVAILABLE,
        };
        Self::new(code, error.message().spelled(FLAGS))
    }
}

/// A reader that has gone, as `head` does, ends the command quietly.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::signal(SIGPIPE),
            _ => Self::input(format_args!("cannot write the output: {error}")),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.message.as_deref().unwrap_or("interrupted"))
    }
}
