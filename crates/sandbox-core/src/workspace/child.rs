//! A command that has been started.

use std::{
    fmt, io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use serde::Deserialize;
use tokio::{
    io::{AsyncRead, AsyncWriteExt, ReadBuf},
    sync::Mutex,
};

use super::{
    client::{Call, Client},
    command::{Command, Input},
    exit::{Exit, Observed},
    order::Order,
};
use crate::{
    Error,
    gateway::access::{Access, Mark},
    link::lane::Lane,
    patience::Patience,
};

const SIGKILL: i32 = 9;

#[derive(Deserialize)]
struct Started {
    pid: u32,
    positions: [u64; 2],
}

struct Waiting {
    call: Call,
    /// There is none for a command that may run for ever.
    patience: Option<Patience>,
    outcome: Option<Result<Exit, Error>>,
}

/// A command that has been started. Its exit and the end of its output are separate events: a
/// process that it leaves behind may hold its streams.
///
/// A command waits while its output is not read. Once that stream is dropped it runs on, and the
/// workspace keeps the last 256 KiB for [`attach`](super::Workspace::attach). Dropping the child
/// ends only a [foreground](Command::foreground) command.
pub struct Child {
    pid: u32,
    client: Client,
    /// Where the gateway's notes stood when it began.
    began: Option<Mark>,
    stdin: Option<Lane>,
    stdout: Option<ChildOutput>,
    stderr: Option<ChildOutput>,
    waiting: Mutex<Waiting>,
}

impl Child {
    pub(super) async fn spawn(client: &Client, command: Command) -> Result<Self, Error> {
        command.validate()?;
        let timeout = command.timeout.or(command.is_foreground.then(|| client.limits.timeout()));
        let stdin = (!matches!(command.input, Input::Nothing)).then(|| client.open_stream());
        let outputs = [client.open_stream(), client.open_stream()];
        let order = Order::Spawn {
            program: &command.program,
            folder: &command.folder,
            env: &command.environment,
            terminal: command.terminal,
            timeout_ms: timeout.map(|timeout| timeout.as_millis()),
            is_foreground: command.is_foreground,
            leads_session: command.leads_session,
            stdin: stdin.as_ref().map(Lane::number),
            outputs: outputs.each_ref().map(Lane::number),
        };
        let mut child = Self::follow(client, &order, outputs).await?;
        child.waiting.get_mut().patience =
            timeout.map(|timeout| Patience::new(timeout + client.patience()));
        match (command.input, stdin) {
            // A command need not read it all, and then the lane is closed.
            (Input::Bytes(bytes), Some(mut stdin)) => drop(tokio::spawn(async move {
                stdin.write_all(&bytes).await?;
                stdin.shutdown().await
            })),
            (_, stdin) => child.stdin = stdin,
        }
        Ok(child)
    }

    pub(super) async fn attach(client: &Client, pid: u32) -> Result<Self, Error> {
        let outputs = [client.open_stream(), client.open_stream()];
        let order = Order::Attach { pid, outputs: outputs.each_ref().map(Lane::number) };
        Self::follow(client, &order, outputs).await
    }

    async fn follow(client: &Client, order: &Order<'_>, outputs: [Lane; 2]) -> Result<Self, Error> {
        let began = client.access.as_ref().map(Access::mark);
        let mut call = client.begin(order).await?;
        let Started { pid, positions } = call.reply().await?;
        let [stdout, stderr] = outputs;
        Ok(Self {
            pid,
            client: client.clone(),
            began,
            stdin: None,
            stdout: Some(ChildOutput { lane: stdout, position: positions[0] }),
            stderr: Some(ChildOutput { lane: stderr, position: positions[1] }),
            waiting: Mutex::new(Waiting { call, patience: None, outcome: None }),
        })
    }

    /// The number of its first process, inside the workspace.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Its standard input, if that is [piped](Command::piped_stdin) or a terminal. Shutting it down
    /// ends the input, or in a terminal types Ctrl-D.
    pub fn take_stdin(&mut self) -> Option<Lane> {
        self.stdin.take()
    }

    /// Its standard output, the first time that this is called.
    pub fn take_stdout(&mut self) -> Option<ChildOutput> {
        self.stdout.take()
    }

    /// Its standard error, the first time that this is called.
    pub fn take_stderr(&mut self) -> Option<ChildOutput> {
        self.stderr.take()
    }

    /// Waits for its first process to end. Read or drop its output meanwhile, or it may never.
    pub async fn wait(&self) -> Result<Exit, Error> {
        let Waiting { call, patience, outcome } = &mut *self.waiting.lock().await;
        if let Some(outcome) = outcome {
            return outcome.clone();
        }
        let seen = call.reply_within(patience.as_mut()).await;
        outcome.insert(seen.map(|seen| Exit::new(seen, &self.client, self.began))).clone()
    }

    /// Sends a signal, by its number on Linux, to its group of processes.
    pub async fn signal(&self, number: i32) -> Result<(), Error> {
        if !(1..=64).contains(&number) {
            return Err(Error::invalid(format!("{number} is not a signal; give one from 1 to 64")));
        }
        self.client.tell(&Order::Signal { pid: self.pid, number }).await
    }

    /// Kills it as its [time limit](Command::timeout) would, and what it has left running too.
    pub async fn kill(&self) -> Result<(), Error> {
        self.signal(SIGKILL).await
    }

    /// Changes the size of its terminal.
    pub async fn resize(&self, columns: u16, rows: u16) -> Result<(), Error> {
        self.client.tell(&Order::Resize { pid: self.pid, columns, rows }).await
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("pid", &self.pid).finish_non_exhaustive()
    }
}

/// A command's standard output or standard error.
#[derive(Debug)]
pub struct ChildOutput {
    lane: Lane,
    position: u64,
}

impl ChildOutput {
    /// How many bytes the command wrote before the next one to be read. Just after an attach, that
    /// is how many are no longer kept.
    pub fn position(&self) -> u64 {
        self.position
    }
}

impl AsyncRead for ChildOutput {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.lane).poll_read(context, buffer))?;
        self.position = self.position.saturating_add((buffer.filled().len() - before) as u64);
        Poll::Ready(Ok(()))
    }
}

/// A command that a workspace knows of.
#[derive(Debug, Clone)]
pub struct CommandInfo {
    pid: u32,
    title: String,
    exit: Option<Exit>,
}

impl CommandInfo {
    pub(super) async fn all(client: &Client) -> Result<Vec<Self>, Error> {
        #[derive(Deserialize)]
        struct Listed {
            pid: u32,
            title: String,
            exit: Option<Observed>,
        }
        let listed = client.list(&Order::Commands).await?.into_iter();
        let exit = |seen| Exit::new(seen, client, None);
        Ok(listed
            .map(|it: Listed| Self { pid: it.pid, title: it.title, exit: it.exit.map(exit) })
            .collect())
    }

    /// The number to [`attach`](super::Workspace::attach) to.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The start of its words or its script. This comes from inside, and is untrusted.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// How it ended, if it has.
    pub fn exit(&self) -> Option<&Exit> {
        self.exit.as_ref()
    }
}
