//! What to run in a workspace.

use std::{fmt, time::Duration};

use bytes::Bytes;

use super::order::{Program, Terminal};
use crate::{Error, ErrorKind, Limits, api::environment::Environment};

/// Linux allows a program 2 MiB of arguments and variables, and no one of them over 128 KiB.
const MAX_WORD_BYTES: usize = (128 << 10) - 1;
const MAX_WORDS_BYTES: usize = 3 << 19;
const MAX_SCRIPT_BYTES: usize = 8 << 20;
pub(super) const MAX_PATH_BYTES: usize = 4095;

#[derive(Clone)]
pub(super) enum Input {
    Nothing,
    Bytes(Bytes),
    Piped,
}

/// A program to run, with what it is given. Nothing is checked until it is started.
#[derive(Clone)]
#[must_use]
pub struct Command {
    pub(super) program: Program,
    pub(super) folder: String,
    pub(super) environment: Environment,
    pub(super) input: Input,
    pub(super) terminal: Option<Terminal>,
    pub(super) timeout: Option<Duration>,
    pub(super) is_foreground: bool,
    pub(super) leads_session: bool,
}

impl Command {
    /// A program, found on the workspace's `PATH`, and its arguments. No shell reads them.
    ///
    /// One that is missing exits with 127, and one that cannot be executed with 126, as in a shell.
    pub fn new(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(Program::Words { words: words.into_iter().map(Into::into).collect() })
    }

    /// A script for `bash`, or for `sh` in an image that has none.
    pub fn shell(script: impl Into<String>) -> Self {
        Self::of(Program::Script { script: script.into() })
    }

    pub(super) fn of(program: Program) -> Self {
        Self {
            program,
            folder: ".".into(),
            environment: Environment::default(),
            input: Input::Nothing,
            terminal: None,
            timeout: None,
            is_foreground: false,
            leads_session: true,
        }
    }

    /// Sets the working directory. The default is `/workspace`, where a relative path starts too.
    pub fn current_dir(self, path: impl Into<String>) -> Self {
        Self { folder: path.into(), ..self }
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.environment.set(name.into(), value.into());
        self
    }

    /// Sets all that it reads from standard input. By default that is nothing.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { input: Input::Bytes(bytes.into().into()), ..self }
    }

    /// Leaves standard input open, for [`Child::take_stdin`](super::Child::take_stdin).
    pub fn piped_stdin(self) -> Self {
        Self { input: Input::Piped, ..self }
    }

    /// Gives it a terminal of this size. All that it prints then comes as stdout.
    pub fn terminal(self, columns: u16, rows: u16) -> Self {
        let input = if let Input::Nothing = self.input { Input::Piped } else { self.input };
        Self { terminal: Some(Terminal { columns, rows }), input, ..self }
    }

    /// Sets the wall time. If its first process is still running then, that is killed with all
    /// that it has started, except those that have made a session of their own, as `setsid` does.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Ties it to its [`Child`](super::Child). Its streams end when it exits, even if it has left
    /// a process that holds them. It is killed if the child is dropped before that. By default it
    /// has the workspace's time limit.
    pub fn foreground(self) -> Self {
        Self { is_foreground: true, ..self }
    }

    /// With `false`, its first process does not lead the command's session, and so can call
    /// `setsid` itself. Starting takes a few milliseconds more. In a terminal it always leads.
    pub fn leads_session(self, leads_session: bool) -> Self {
        Self { leads_session, ..self }
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        self.environment.validate()?;
        check_path(&self.folder)?;
        if let Some(timeout) = self.timeout {
            Limits::default().with_timeout(timeout).validate()?;
        }
        let (texts, longest, in_all) = match &self.program {
            Program::Words { words } => (&words[..], MAX_WORD_BYTES, MAX_WORDS_BYTES),
            Program::Script { script } => {
                (std::slice::from_ref(script), MAX_SCRIPT_BYTES, 2 * MAX_SCRIPT_BYTES)
            }
            Program::Context => return Ok(()),
        };
        if matches!(&self.program, Program::Words { words } if words.first().is_none_or(String::is_empty))
        {
            return Err(Error::invalid("the command names no program; give one"));
        }
        if texts.iter().any(|text| text.contains('\0')) {
            return Err(Error::invalid("a command cannot hold a NUL; send such data as stdin"));
        }
        // Each takes a pointer and a NUL too.
        let size: usize = texts.iter().map(|text| text.len() + 9).sum();
        if size > in_all || texts.iter().any(|text| text.len() > longest) {
            let message = "the command is too long: an argument may have 128 KiB, all of them 1.5 \
                           MiB, and a script 8 MiB; send the rest as stdin or as a file";
            return Err(Error::new(ErrorKind::InputTooLarge, message));
        }
        Ok(())
    }
}

pub(super) fn check_path(path: &str) -> Result<(), Error> {
    let fault = match path {
        "" => "is empty; `.` is the working directory",
        _ if path.contains('\0') => "has a NUL; remove it",
        _ if path.len() > MAX_PATH_BYTES => "is over 4,095 bytes; shorten it",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the path {} {fault}", crate::text::quoted(path))))
}

// Its words and its input stay out of logs.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
