//! The engine as a backend: connected when it is first needed, and attended by the janitor.

use std::{sync::Arc, thread};

use agent_tools::async_trait;
use sandbox_core::{
    Backend, Error,
    backend::{Launch, Process},
};
use sandbox_docker::{Docker, DockerBuilder};
use tokio::sync::OnceCell;

use crate::{janitor::Janitor, spelling::FLAGS, terminal};

#[derive(Debug, Clone)]
pub(crate) struct Engine {
    builder: DockerBuilder,
    docker: Arc<OnceCell<Docker>>,
    janitor: Janitor,
}

impl Engine {
    pub(crate) fn new(builder: DockerBuilder, docker: Option<Docker>, janitor: Janitor) -> Self {
        Self { builder, docker: Arc::new(OnceCell::new_with(docker)), janitor }
    }

    /// A failure is also said on stderr, which is where a client keeps its server's log.
    pub(crate) async fn docker(&self) -> Result<&Docker, Error> {
        let connected = self.docker.get_or_try_init(|| self.builder.clone().connect()).await;
        connected.inspect_err(|error| {
            terminal::say(format_args!("warning: {}", error.message().spelled(FLAGS)));
        })
    }
}

#[async_trait]
impl Backend for Engine {
    async fn launch(&self, launch: &Launch) -> Result<Process, Error> {
        self.janitor.attend(self.docker().await?.launch(launch)).await
    }

    /// Until the engine has been asked, this machine's count stands in for its own.
    fn cpus(&self) -> usize {
        let here = || thread::available_parallelism().map_or(1, usize::from);
        self.docker.get().map_or_else(here, Docker::cpus)
    }

    fn memory_mb(&self) -> Option<u64> {
        self.docker.get()?.memory_mb()
    }
}
