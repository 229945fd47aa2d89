//! Python in a workspace. A context is a runner that is one of its commands, so a workspace is a
//! backend for sessions, and a command's standard streams are a link.

use std::fmt;

use async_trait::async_trait;
use tokio::{io::AsyncReadExt, sync::Mutex};

use super::{
    child::{Child, ChildOutput},
    client::Client,
    command::Command,
    order::Program,
};
use crate::{
    Backend, Error, ErrorKind,
    api::environment::Environment,
    backend::{Control, Ending, Launch, Process},
    link::container::PATIENCE,
    patience::patiently,
};

const STDERR_KEPT: u64 = 4096;

pub(super) struct Contexts {
    pub(super) client: Client,
    pub(super) folder: String,
    /// What it has beside the workspace's variables.
    pub(super) environment: Environment,
}

#[async_trait]
impl Backend for Contexts {
    async fn launch(&self, launch: &Launch) -> Result<Process, Error> {
        if launch.limits.memory_mb() != self.client.limits.memory_mb() {
            return Err(Error::invalid(
                "a context shares its workspace's memory; set the limit there",
            ));
        }
        let command = Command::of(Program::Context).current_dir(&self.folder).piped_stdin();
        let command = Command { environment: self.environment.clone(), ..command };
        let mut child = Child::spawn(&self.client, command).await?;
        let (Some(stdin), Some(stdout)) = (child.take_stdin(), child.take_stdout()) else {
            return Err(Error::new(ErrorKind::Unavailable, "a context has no streams"));
        };
        let stderr = Mutex::new(child.take_stderr());
        Ok(Process::new(stdin, stdout, Supervisor { child, stderr }))
    }

    fn cpus(&self) -> usize {
        1
    }
}

impl fmt::Debug for Contexts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Contexts").field("folder", &self.folder).finish_non_exhaustive()
    }
}

/// The workspace kills a context, with all that it started, when this is dropped.
struct Supervisor {
    child: Child,
    stderr: Mutex<Option<ChildOutput>>,
}

#[async_trait]
impl Control for Supervisor {
    async fn kill(&mut self) {
        // It can fail only if the workspace has gone, and the context with it.
        let _ = self.child.kill().await;
    }

    async fn ending(&self) -> Ending {
        let mut ending = Ending::default();
        let ask = async {
            let exit = self.child.wait().await.ok()?;
            ending.exit_code = Some(exit.code());
            let mut stderr = self.stderr.lock().await.take()?.take(STDERR_KEPT);
            stderr.read_to_string(&mut ending.stderr).await.ok()
        };
        patiently(PATIENCE / 5, ask).await;
        ending
    }
}
