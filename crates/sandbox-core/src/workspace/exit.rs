//! How a command ended.

use std::time::Duration;

use serde::Deserialize;

use super::client::Client;
use crate::{
    Limits, Message, Setting,
    backend::Scratch,
    gateway::access::{Mark, nothing_listens, strayed},
};

const SIGKILL: i32 = 9;

/// What PID 1 observed.
#[derive(Debug, Deserialize)]
pub(super) struct Observed {
    wait_status: u16,
    timed_out: bool,
    duration_us: u64,
    #[serde(default)]
    printed: [u64; 2],
    out_of_memory: bool,
    #[serde(default)]
    full_of_files: bool,
    out_of_processes: bool,
    #[serde(default)]
    strayed: bool,
    #[serde(default)]
    was_refused: bool,
    full_folders: Vec<String>,
}

/// How a command's first process ended.
#[derive(Debug, Clone)]
pub struct Exit {
    wait_status: u16,
    timed_out: bool,
    duration: Duration,
    printed: [u64; 2],
    out_of_memory: bool,
    full_of_files: bool,
    out_of_processes: bool,
    full_folders: Vec<&'static str>,
    on_connections: Vec<Message>,
    limits: Limits,
}

impl Exit {
    /// It has the gateway's notes from `since` on.
    pub(super) fn new(seen: Observed, client: &Client, since: Option<Mark>) -> Self {
        let access = client.access.as_ref();
        let of_gateway = access.zip(since).map(|(access, mark)| access.notes_since(mark));
        let stray = seen.strayed.then(|| strayed(access.is_some()));
        // A command that waits for a server of its own is refused too, and then succeeds.
        let is_lost = seen.was_refused && seen.wait_status != 0 && access.is_some();
        let refused = is_lost.then(nothing_listens);
        let on_connections =
            stray.into_iter().chain(refused).chain(of_gateway.into_iter().flatten());
        let mut full_folders = Scratch::Executable.folders().to_vec();
        full_folders.retain(|folder| seen.full_folders.iter().any(|full| full == folder));
        Self {
            wait_status: seen.wait_status,
            // It may have ended by itself just as its time did.
            timed_out: seen.timed_out && i32::from(seen.wait_status & 0x7f) == SIGKILL,
            duration: Duration::from_micros(seen.duration_us),
            printed: seen.printed,
            out_of_memory: seen.out_of_memory,
            full_of_files: seen.full_of_files,
            out_of_processes: seen.out_of_processes,
            full_folders,
            on_connections: on_connections.map(|note| note.message).collect(),
            limits: client.limits,
        }
    }

    /// Whether it exited with 0.
    pub fn ok(&self) -> bool {
        self.code() == 0
    }

    /// Its status as a shell gives it: 128 more than the number of a signal that killed it.
    pub fn code(&self) -> i32 {
        self.signal().map_or(i32::from(self.wait_status >> 8), |signal| 128 + signal)
    }

    /// The signal that killed it.
    pub fn signal(&self) -> Option<i32> {
        Some(i32::from(self.wait_status & 0x7f)).filter(|&signal| signal != 0)
    }

    /// Whether it was killed at its time limit.
    pub fn timed_out(&self) -> bool {
        self.timed_out
    }

    /// Whether a process was killed for want of memory while it ran. All commands share the
    /// memory and the largest process is killed, so that may have been another command's.
    pub fn out_of_memory(&self) -> bool {
        self.out_of_memory
    }

    /// Its wall time.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// How many bytes had been written to its stdout, and to its stderr. What comes after these
    /// [positions](super::ChildOutput::position) is from processes that it left behind.
    pub fn printed(&self) -> [u64; 2] {
        self.printed
    }

    /// A sentence on each of the workspace's limits that was reached while it ran, and on each
    /// connection that was refused or failed, whichever command made it.
    pub fn notes(&self) -> Vec<Message> {
        let limits = &self.limits;
        let mut reached = Vec::new();
        if self.full_of_files {
            let text = format!(
                "Files filled the workspace's {} MB of memory, so every command was killed. \
                 Remove some before you write more.",
                limits.memory_mb()
            );
            reached.push((text, Setting::MEMORY));
        } else if self.out_of_memory {
            let text = format!(
                "The workspace ran out of its {} MB of memory, which files count towards, and its \
                 largest process was killed.",
                limits.memory_mb()
            );
            reached.push((text, Setting::MEMORY));
        }
        if self.out_of_processes {
            let text = format!("The limit of {} processes and threads was reached.", limits.pids());
            reached.push((text, Setting::PIDS));
        }
        for folder in &self.full_folders {
            reached.push((
                format!("{folder} is full at {} MB.", limits.scratch_mb()),
                Setting::SCRATCH,
            ));
        }
        let advised = |(text, limit)| Message::from(text).advise(" Raise it with {}.", [limit]);
        reached.into_iter().map(advised).chain(self.on_connections.clone()).collect()
    }
}
