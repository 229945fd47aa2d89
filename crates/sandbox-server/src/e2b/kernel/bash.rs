//! Cells in bash. One shell runs them all, so its variables, functions and folder last.
//!
//! The shell is interactive, since only such a one gives up a whole command at SIGINT and lives
//! on. It has no terminal, so stdout and stderr stay apart. On each of those it prints a mark as a
//! cell begins, and another, with the status, when it is back at its prompt. What comes outside the
//! marks is passed over.

use std::{
    fmt::Write,
    mem,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use sandbox_core::{
    Error, ErrorKind, Output, Workspace,
    workspace::{Child, ChildOutput, Command, Lane},
};
use tokio::{
    io::AsyncWriteExt,
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    Cell, Failure, Outcome, Variables,
    marks::{BEGUN, Marks},
};
use crate::{
    e2b::output::{self, PIECE},
    secret::random_id,
};

const WORDS: [&str; 6] = ["bash", "--norc", "--noediting", "-i", "+H", "+m"];
/// The marks have descriptors of their own, since a cell may redirect the usual ones.
const SET_UP: &str = r#"set +o history; unset HISTFILE; PS1= PS2=; exec 198>&1 199>&2
__say() { builtin printf '\036%s%03d' "$__cell" "$1"; }
__mark() { __say "$1" >&198; __say "$1" >&199; }
readonly PROMPT_COMMAND='{ __mark $?; } 2>/dev/null'
"#;
const SIGINT: i32 = 2;
/// A cell that outlasts this many interrupts, a second apart, costs the shell.
const INTERRUPTS: usize = 3;
/// The shell waits while its caller is this many bytes behind.
const BACKLOG: usize = 1 << 20;
const MOMENT: Duration = Duration::from_millis(20);
const TIME_TO_READ_A_LINE: Duration = Duration::from_secs(60);

struct Shell {
    child: Child,
    stdin: Lane,
}

enum State {
    New,
    Ready(Box<Shell>),
    /// The shell has ended, and no caller has been told.
    Lost,
}

pub(super) struct Bash {
    workspace: Workspace,
    command: Command,
    state: State,
}

enum End {
    Status(u16),
    /// The shell itself ended.
    Exited(i32),
    /// It ended, or was killed, after the caller had left.
    Untold,
}

impl Bash {
    pub(super) fn new(workspace: &Workspace, folder: &str, variables: &Variables) -> Self {
        let mut command = Command::new(WORDS).current_dir(folder).piped_stdin();
        for (name, value) in variables {
            command = command.env(name, value);
        }
        Self { workspace: workspace.clone(), command, state: State::New }
    }

    pub(super) async fn run(&mut self, cell: &Cell, stop: impl Future) -> Result<Outcome, Error> {
        let id = random_id()?;
        let line = line(cell, &id)?;
        if let State::New = self.state {
            self.state = State::Ready(Box::new(self.start().await?));
        }
        let (shell, was_lost) = match mem::replace(&mut self.state, State::Lost) {
            State::Ready(shell) if is_alive(&shell.child).await => (*shell, false),
            _ => (self.start().await?, true),
        };
        let Shell { child, mut stdin } = shell;
        // Between cells nothing follows the output, so that jobs in the background never wait.
        let mut attached = self.workspace.attach(child.pid()).await?;
        let outputs = [attached.take_stdout(), attached.take_stderr()];
        // If the shell has gone, its exit says so.
        let _ = stdin.write_all(line.as_bytes()).await;
        let failure = match follow(&child, outputs, cell, &id, stop).await? {
            End::Untold => return Ok(Outcome::default()),
            End::Exited(code) => {
                self.state = State::New;
                let why = format!("the shell exited with {code}, and its variables are gone");
                return Ok(Failure::new("ContextLost", why).into());
            }
            _ if was_lost => {
                let why = "the shell had ended, so this ran without its earlier variables";
                Some(Failure::new("ContextLost", why))
            }
            End::Status(0) => None,
            End::Status(status) => Some(Failure::new("ExitStatus", status.to_string())),
        };
        self.state = State::Ready(Box::new(Shell { child, stdin }));
        Ok(Outcome { displays: Vec::new(), failure })
    }

    /// The shell exits when its stdin is dropped.
    async fn start(&self) -> Result<Shell, Error> {
        let mut child = self.workspace.spawn(self.command.clone()).await?;
        drop((child.take_stdout(), child.take_stderr()));
        let mut stdin =
            child.take_stdin().ok_or_else(|| Error::new(ErrorKind::Io, "bash has no stdin"))?;
        let _ = stdin.write_all(SET_UP.as_bytes()).await;
        Ok(Shell { child, stdin })
    }
}

async fn is_alive(child: &Child) -> bool {
    timeout(Duration::ZERO, child.wait()).await.is_err()
}

/// One line, which the shell reads whole before it does anything.
fn line(cell: &Cell, id: &str) -> Result<String, Error> {
    let mut line = format!("{{ __cell={id}; __mark {BEGUN}; }} 2>/dev/null;");
    for (name, value) in &cell.variables {
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_name {
            let message = format!("bash cannot have a variable {:?}", format!("{name:.100}"));
            return Err(Error::new(ErrorKind::InvalidInput, message + "; rename it"));
        }
        let _ = write!(line, " {name}={}", quoted(value)?);
    }
    // Under `eval` the shell would announce each job, as it does to a person.
    let code = quoted(&cell.code.replace("\r\n", "\n"))?;
    Ok(format!("{line} . /dev/fd/197 197<<<{code} </dev/null\n"))
}

fn quoted(text: &str) -> Result<String, Error> {
    if text.contains('\0') {
        return Err(Error::new(ErrorKind::InvalidInput, "bash cannot read a NUL; remove it"));
    }
    Ok(format!("$'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n")))
}

async fn follow(
    child: &Child,
    [stdout, stderr]: [Option<ChildOutput>; 2],
    cell: &Cell,
    id: &str,
    stop: impl Future,
) -> Result<End, Error> {
    let (begun, is_unwanted) = (Notify::new(), AtomicBool::new(false));
    let relay = async |output: Option<ChildOutput>, stream: usize| {
        let (mut marks, mut output, mut buffer) = (Marks::new(id), output?, vec![0; PIECE]);
        loop {
            let size = output::read(child, stream, &mut output, &mut buffer).await;
            if size == 0 {
                return None;
            }
            let (text, status) = marks.add(&buffer[..size]);
            if marks.has_begun {
                begun.notify_one();
            }
            if !is_unwanted.load(Relaxed) {
                cell.printed.add([Output::Stdout, Output::Stderr][stream](&text));
            }
            if status.is_some() {
                return status;
            }
            while cell.printed.size() > BACKLOG && !is_unwanted.load(Relaxed) {
                sleep(MOMENT).await;
            }
        }
    };
    let marked = async {
        let (status, _) = tokio::join!(relay(stdout, 0), relay(stderr, 1));
        match status {
            Some(status) => Ok(End::Status(status)),
            None if is_unwanted.load(Relaxed) => Ok(End::Untold),
            None => Ok(End::Exited(child.wait().await?.code())),
        }
    };
    let interrupted = async {
        let _held = stop.await;
        is_unwanted.store(true, Relaxed);
        // An interrupt in the middle of the line would leave the rest of it to be run alone.
        if timeout(TIME_TO_READ_A_LINE, begun.notified()).await.is_ok() {
            for _ in 0..INTERRUPTS {
                child.signal(SIGINT).await?;
                sleep(Duration::from_secs(1)).await;
            }
        }
        child.kill().await.map(|()| End::Untold)
    };
    tokio::select! {
        end = marked => end,
        end = interrupted => end,
    }
}
