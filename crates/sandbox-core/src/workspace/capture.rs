//! Runs a command to its end, and keeps both ends of what it prints.

use std::collections::VecDeque;

use tokio::io::AsyncReadExt;

use super::{
    child::{Child, ChildOutput},
    client::Client,
    command::Command,
    exit::Exit,
};
use crate::{Error, link::cause::Cause, patience::patiently};

/// How a command ended, and what it had printed by then.
///
/// Of each stream, as many bytes are kept as the [limit on output](crate::Limits::max_output_chars)
/// has characters. Past that it is the head and the tail, around a mark.
#[derive(Debug, Clone)]
pub struct CommandResult {
    exit: Exit,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    omitted_bytes: u64,
}

impl CommandResult {
    pub(super) async fn of(client: &Client, command: Command) -> Result<Self, Error> {
        let allowed = command.timeout.unwrap_or(client.limits.timeout());
        let mut child = Child::spawn(client, command.foreground()).await?;
        if let Some(mut stdin) = child.take_stdin() {
            stdin.finish();
        }
        let most = client.limits.max_output_chars();
        let (stdout, stderr) = (read(child.take_stdout(), most), read(child.take_stderr(), most));
        let all =
            async { tokio::try_join!(child.wait(), async { Ok(tokio::join!(stdout, stderr)) }) };
        match patiently(allowed + 2 * client.patience(), all).await.transpose()? {
            Some((exit, (Some(stdout), Some(stderr)))) => Ok(Self {
                exit,
                omitted_bytes: stdout.omitted + stderr.omitted,
                stdout: stdout.joined(),
                stderr: stderr.joined(),
            }),
            _ => Err(client.lost(Cause::Silent).await),
        }
    }

    /// How it ended.
    pub fn exit(&self) -> &Exit {
        &self.exit
    }

    /// Its standard output.
    pub fn stdout(&self) -> &[u8] {
        &self.stdout
    }

    /// Its standard error.
    pub fn stderr(&self) -> &[u8] {
        &self.stderr
    }

    /// How many bytes are missing from the two.
    pub fn omitted_bytes(&self) -> u64 {
        self.omitted_bytes
    }
}

#[derive(Default)]
struct Ends {
    head: Vec<u8>,
    omitted: u64,
    tail: VecDeque<u8>,
}

impl Ends {
    fn push(&mut self, bytes: &[u8], most: usize) {
        let (head, tail) = bytes.split_at(bytes.len().min(most / 2 - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(most.div_ceil(2));
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }

    fn joined(mut self) -> Vec<u8> {
        if self.omitted > 0 {
            self.head.extend(format!("\n[... {} bytes omitted ...]\n", self.omitted).bytes());
        }
        self.head.extend(self.tail);
        self.head
    }
}

/// Gives `None` if the link ends first.
async fn read(stream: Option<ChildOutput>, most: usize) -> Option<Ends> {
    let (mut stream, mut ends, mut piece) = (stream?, Ends::default(), Vec::with_capacity(1 << 16));
    while stream.read_buf(&mut piece).await.ok()? > 0 {
        ends.push(&piece, most);
        piece.clear();
    }
    Some(ends)
}
