//! A workspace, and the task that owns its container.

use std::{fmt, sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    capture::CommandResult,
    child::{Child, CommandInfo},
    client::{self, Client},
    command::Command,
    context::Contexts,
    egress,
    fs::Fs,
    order::Order,
    ports::{self, ExposedPort, Listener},
};
use crate::{
    Error, ErrorKind, Limits, Message, Sandbox, Session, Setting,
    api::environment::Environment,
    backend::Ending,
    gateway::access::Access,
    link::{cause::Cause, container::Container, lane::Lane},
};

/// A command may be silent for days, so only a ping can find a container that has hung.
const PING_EVERY: Duration = Duration::from_secs(5);

/// A container with a shell, live files and background work. Clones share it, and any number of
/// calls may be under way at once.
///
/// It is confined as a run is, except that programs in its writable folders can be executed. It
/// ends when the last clone is dropped, with every command and context.
#[derive(Clone)]
pub struct Workspace(Arc<Inner>);

struct Inner {
    client: Client,
    environment: Environment,
    gone: CancellationToken,
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.client.lanes.end(Cause::ShutDown);
    }
}

impl Workspace {
    /// Also gives the work of keeping the container, which ends once that has been removed.
    pub(super) fn new(
        container: Container,
        limits: Limits,
        environment: Environment,
        access: Option<Access>,
    ) -> (Self, impl Future<Output = ()> + Send) {
        let client = Client::new(container.link.lanes.clone(), limits, access);
        let gone = CancellationToken::new();
        let keeping = keep(container, client.clone(), gone.clone());
        (Self(Arc::new(Inner { client, environment, gone })), keeping)
    }

    pub(super) async fn with_egress_started(self) -> Result<Self, Error> {
        if let Some(access) = self.0.client.access.clone() {
            egress::start(&self.0.client, access).await?;
        }
        Ok(self)
    }

    /// Runs a command in the [foreground](Command::foreground), and returns when it exits. What it
    /// leaves running goes on. Dropping the future kills it.
    pub async fn exec(&self, command: Command) -> Result<CommandResult, Error> {
        CommandResult::of(&self.0.client, command).await
    }

    /// Starts a command. Unless it has a time limit, it may run for as long as the workspace lasts.
    pub async fn spawn(&self, command: Command) -> Result<Child, Error> {
        Child::spawn(&self.0.client, command).await
    }

    /// Lists the commands that are running or have left a process that holds their output, and the
    /// last 32 background commands that have ended.
    pub async fn commands(&self) -> Result<Vec<CommandInfo>, Error> {
        CommandInfo::all(&self.0.client).await
    }

    /// Follows one of those. Its streams start with the output that has been kept.
    pub async fn attach(&self, pid: u32) -> Result<Child, Error> {
        Child::attach(&self.0.client, pid).await
    }

    /// Kills every process, however it was started. This is the way back from a fork bomb. Files
    /// stay, and contexts lose their variables.
    pub async fn kill_all(&self) -> Result<(), Error> {
        self.0.client.tell(&Order::KillAll).await
    }

    /// Stops every process with a signal, and any that starts later, until [`thaw`](Self::thaw).
    /// Memory is kept, files can still be used, and time limits run on.
    pub async fn freeze(&self) -> Result<(), Error> {
        self.0.client.tell(&Order::Freeze).await
    }

    /// Lets the processes go on, but for those that had been stopped already.
    pub async fn thaw(&self) -> Result<(), Error> {
        self.0.client.tell(&Order::Thaw).await
    }

    /// Its files.
    pub fn fs(&self) -> Fs<'_> {
        Fs(&self.0.client)
    }

    /// Opens a Python context with this working directory, such as `"."`. It starts at its first
    /// step.
    ///
    /// It is a session that shares the workspace's files and limits. So a step lists no files, a
    /// reset keeps them, and threads and processes run on between steps.
    pub fn python(&self, current_dir: impl Into<String>) -> Session {
        self.context(current_dir.into(), Environment::default())
    }

    /// As [`python`](Self::python), with more variables. Python starts with them.
    pub fn python_with(
        &self,
        current_dir: impl Into<String>,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Session, Error> {
        let mut own = Environment::default();
        own.extend(variables);
        own.validate()?;
        Ok(self.context(current_dir.into(), own))
    }

    fn context(&self, folder: String, own: Environment) -> Session {
        let mut environment = self.0.environment.clone();
        environment.extend(own.iter().map(|(name, value)| (name.into(), value.into())));
        let backend = Contexts { client: self.0.client.clone(), folder, environment: own };
        let access = self.0.client.access.clone();
        Sandbox::builder(backend).limits(self.limits()).context(environment, access)
    }

    /// Connects to a port of its loopback.
    pub async fn connect(&self, port: u16) -> Result<Lane, Error> {
        ports::connect(&self.0.client, port).await
    }

    /// Makes a port of its loopback reachable at `host_port` of the host's 127.0.0.1, or with 0 at
    /// any that is free. Every user of the host can connect to that.
    pub async fn expose(&self, port: u16, host_port: u16) -> Result<ExposedPort, Error> {
        ExposedPort::open(&self.0.client, port, host_port).await
    }

    /// Takes a port of its loopback, so that programs inside can connect to the host's own code.
    pub async fn listen(&self, port: u16) -> Result<Listener, Error> {
        Listener::open(&self.0.client, port).await
    }

    /// Its limits. All commands share the memory, scratch, CPUs and processes.
    pub fn limits(&self) -> Limits {
        self.0.client.limits
    }

    /// A few sentences that tell a model what it can reach, unless that is nothing.
    pub fn describe_egress(&self) -> Option<String> {
        self.0.client.access.as_ref().map(|access| access.gateway.describe())
    }

    /// Ends it for every clone, and returns once its container is gone.
    pub async fn close(&self) {
        self.0.client.lanes.end(Cause::ShutDown);
        self.ended().await;
    }

    /// Returns once it has been closed or lost, and its container is gone.
    pub async fn ended(&self) {
        self.0.gone.cancelled().await;
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace").field("limits", &self.limits()).finish_non_exhaustive()
    }
}

async fn keep(container: Container, client: Client, gone: CancellationToken) {
    let _gone = gone.drop_guard();
    let lanes = &client.lanes;
    let until_silent = async {
        loop {
            sleep(PING_EVERY).await;
            if !lanes.ping(client.patience()).await {
                return lanes.end(Cause::Silent);
            }
        }
    };
    tokio::select! {
        () = lanes.until_ended() => {}
        () = until_silent => {}
    }
    let cause = lanes.ended().unwrap_or(Cause::Silent);
    tracing::debug!(%cause, "a workspace ended");
    let ending = match cause {
        Cause::Disconnected => container.ending().await,
        _ => Ending::default(),
    };
    let loss = if ending.out_of_memory {
        let text = format!(
            "the workspace was lost, and its files with it: they filled its {} MB of memory",
            client.limits.memory_mb()
        );
        let message = Message::from(text).advise("; raise it with {}", [Setting::MEMORY]);
        Error::from_message(ErrorKind::Unavailable, message)
    } else if let Some(why) = ending.taken_away {
        client::lost_since(why)
    } else {
        client::loss(cause)
    };
    let _ = client.loss.set(loss);
    container.remove().await;
}
