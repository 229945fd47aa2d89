//! A second process that outlives this one.
//!
//! A running container ends when its owner's connection drops. One that was created and not yet
//! started has no such tie, so the janitor waits on a pipe from us, and sweeps when that closes,
//! however we ended.

use std::{
    env,
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    process::{ChildStdin, Command, ExitCode, Stdio},
    time::Duration,
};

use sandbox_docker::Docker;

const ARGUMENT: &str = "--janitor";

#[derive(Debug)]
pub(crate) struct Janitor(ChildStdin);

impl Janitor {
    /// Without one, the next command's sweep does the job.
    pub(crate) fn hire() -> Option<Self> {
        let mut command = Command::new(env::current_exe().ok()?);
        command.arg(ARGUMENT).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it is spared by a signal that is sent to ours.
        command.process_group(0).spawn().ok()?.stdin.map(Self)
    }

    pub(crate) fn dismiss(mut self) {
        let _ = self.0.write_all(b"\n");
    }
}

pub(crate) fn is_this_process() -> bool {
    env::args_os().nth(1).is_some_and(|argument| argument == ARGUMENT)
}

pub(crate) fn serve() -> ExitCode {
    if io::stdin().read_exact(&mut [0]).is_ok() {
        return ExitCode::SUCCESS;
    }
    let sweep = async {
        let docker = Docker::connect().await.ok()?;
        // The engine may still be creating a container that the owner asked for.
        for pause in [20, 400, 1200] {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            let _ = docker.sweep().await;
        }
        Some(ExitCode::SUCCESS)
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.ok().and_then(|runtime| runtime.block_on(sweep)).unwrap_or(ExitCode::FAILURE)
}
