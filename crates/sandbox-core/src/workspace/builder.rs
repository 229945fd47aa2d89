//! Starts workspaces: one alone, or many from a warm pool.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{capture::CommandResult, client::Client, command::Command, handle::Workspace};
use crate::{
    Backend, Error, ErrorKind, Image, Limits, Message, Setting,
    api::{
        environment::Environment,
        limits::{MB, within},
    },
    backend::Scratch,
    gateway::{
        Gateway,
        access::{Access, point_at},
    },
    link::container::{Hello, PATIENCE, Role},
    patience::patiently,
    python::runner,
    schedule::{
        guest::Guest,
        launcher::{Launcher, Purpose},
        pool::{Policy, Pool},
    },
};

const WINDOW: usize = 256 * 1024;
/// After this long without a ping a guest exits, in case its host vanished silently.
const IDLE_LIMIT: Duration = Duration::from_secs(86_400);
const MAX_COUNT: usize = 1 << 20;

impl Workspace {
    /// Starts to make a workspace, or a pool of them.
    pub fn builder() -> WorkspaceBuilder {
        WorkspaceBuilder {
            image: Image::dev(),
            limits: Limits::workspace(),
            environment: Environment::default(),
            gateway: None,
            scratch: Scratch::Executable,
            warm: 1,
            max_workspaces: 16,
        }
    }
}

/// Settings for a [`Workspace`], or for [`Workspaces`].
#[derive(Debug, Clone)]
#[must_use]
pub struct WorkspaceBuilder {
    image: Image,
    limits: Limits,
    environment: Environment,
    gateway: Option<Arc<dyn Gateway>>,
    scratch: Scratch,
    warm: usize,
    max_workspaces: usize,
}

impl WorkspaceBuilder {
    /// Sets the image. The default is [`Image::dev`].
    pub fn image(self, image: impl Into<Image>) -> Self {
        Self { image: image.into(), ..self }
    }

    /// Sets the limits. The default is [`Limits::workspace`]. Scratch is the size of each writable
    /// folder, and the limit on CPU time applies only to the steps of Python contexts.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets a variable for every command and context. The engine is not told it.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.environment.set(name.into(), value.into());
        self
    }

    /// Lets every command and context reach what `egress` allows, such as a
    /// `sandbox_egress::Egress`. By default they can reach nothing.
    pub fn egress(self, egress: impl Gateway) -> Self {
        Self { gateway: Some(Arc::new(egress)), ..self }
    }

    /// Gives it a run's scratch in place of its four folders: `/tmp` alone, as its working
    /// directory and home, from which nothing can be executed.
    pub fn no_exec(self) -> Self {
        Self { scratch: Scratch::NoExec, ..self }
    }

    /// Sets how many a pool keeps ready. The default is 1.
    pub fn warm(self, warm: usize) -> Self {
        Self { warm, ..self }
    }

    /// Sets how many of a pool's may be open. One more is [`ErrorKind::Busy`]. The default is 16.
    pub fn max_workspaces(self, max_workspaces: usize) -> Self {
        Self { max_workspaces, ..self }
    }

    /// Starts one workspace, building its image first if need be.
    pub async fn start(mut self, backend: &dyn Backend) -> Result<Workspace, Error> {
        self.complete()?;
        let access = Access::open(self.gateway.as_ref(), None)?;
        let launcher = Launcher::new(backend, self.image.clone(), self.clone(), 1);
        let guest = launcher.launch(self.limits, || false).await?;
        let (workspace, keeping) =
            Workspace::new(guest.container, self.limits, self.environment, access);
        tokio::spawn(keeping);
        workspace.with_egress_started().await
    }

    /// Makes a pool. No container starts until one is needed.
    pub fn pool(mut self, backend: impl Backend) -> Result<Workspaces, Error> {
        self.complete()?;
        let places = Arc::new(Semaphore::new(self.max_workspaces));
        Ok(self.around(Arc::new(backend), places))
    }

    fn around(self, backend: Arc<dyn Backend>, places: Arc<Semaphore>) -> Workspaces {
        let at_once = (2 * (backend.cpus() + self.warm)).min(32);
        let launcher = Launcher::new(backend.clone(), self.image.clone(), self.clone(), at_once);
        let pool = Pool::new(launcher, Policy::Fresh, self.warm);
        Workspaces { backend, pool, places, settings: self }
    }

    /// Adds the gateway's variables, and checks the whole.
    fn complete(&mut self) -> Result<(), Error> {
        if let Some(gateway) = &self.gateway {
            point_at(&**gateway, &mut self.environment);
        }
        self.limits.validate()?;
        self.environment.validate()?;
        within(Setting::new("warm"), self.warm, 0..=MAX_COUNT, "")?;
        within(Setting::MAX_WORKSPACES, self.max_workspaces, 1..=MAX_COUNT, "")
    }
}

#[async_trait]
impl Purpose for WorkspaceBuilder {
    fn environment(&self, limits: &Limits) -> Vec<(String, String)> {
        let mut variables = runner::variables(limits);
        if self.scratch.is_executable() {
            variables.retain(|(name, _)| name != "HOME" && name != "LANG");
            // With LANG, each program would load eleven more parts of that locale, which are all
            // the same as the default's.
            let locale = if self.environment.get("LANG").is_some() { "LANG" } else { "LC_CTYPE" };
            let own =
                [("HOME", "/home/user"), ("USER", "user"), ("TERM", "xterm"), (locale, "C.UTF-8")];
            variables.extend(own.map(|(name, value)| (name.into(), value.into())));
        }
        variables
    }

    fn scratch(&self) -> Scratch {
        self.scratch
    }

    fn hello(&self, limits: &Limits, _: bool) -> Hello {
        let settings = json!({
            "memory_bytes": limits.memory_mb() * MB,
            "cpus": limits.cpus(),
            "pids": limits.pids(),
            "idle_s": IDLE_LIMIT.as_secs(),
        });
        let environment = self.environment.clone();
        Hello { role: Role::Workspace, window: WINDOW, environment, settings }
    }

    /// Runs a command of our own, which brings the shell and the `PATH` into memory.
    async fn prepare(&self, guest: &mut Guest, has_time: bool) -> Result<(), Error> {
        if has_time {
            let client = Client::new(guest.container.link.lanes.clone(), guest.limits, None);
            let rehearsal =
                CommandResult::of(&client, Command::new(["bash", "-c", ":"]).timeout(PATIENCE));
            patiently(client.patience(), rehearsal).await.transpose()?;
        }
        Ok(())
    }
}

/// A warm pool of workspaces, with a cap on how many are open. Clones share both.
///
/// Each workspace has a new container, which is never given to another.
#[derive(Clone)]
pub struct Workspaces {
    backend: Arc<dyn Backend>,
    pub(crate) pool: Arc<Pool>,
    places: Arc<Semaphore>,
    settings: WorkspaceBuilder,
}

impl Workspaces {
    /// Takes a workspace, and starts another container to be ready in its place.
    pub async fn open(&self) -> Result<Workspace, Error> {
        self.open_with(self.limits(), None).await
    }

    /// As [`open`](Self::open), with limits of its own. `allow` narrows the hosts that it may reach,
    /// as [`Request::allow`](crate::Request::allow) does.
    pub async fn open_with(
        &self,
        limits: Limits,
        allow: Option<&[String]>,
    ) -> Result<Workspace, Error> {
        limits.validate()?;
        let max_workspaces = self.settings.max_workspaces;
        let place = self.places.clone().try_acquire_owned().map_err(|_| {
            let message = Message::from(format!("{max_workspaces} workspaces are open; close one"));
            let advised = message.advise(", or raise {}", [Setting::MAX_WORKSPACES]);
            Error::from_message(ErrorKind::Busy, advised)
        })?;
        let access = Access::open(self.settings.gateway.as_ref(), allow)?;
        let lease = self.pool.closing().run_until_cancelled(self.pool.lease(limits, false));
        let guest = lease.await.unwrap_or_else(|| Err(Error::closed()))?;
        let ended = guest.container.link.lanes.until_ended();
        let environment = self.settings.environment.clone();
        let (workspace, keeping) = Workspace::new(guest.container, limits, environment, access);
        let pool = self.pool.clone();
        tokio::spawn(async move {
            let in_use = async move {
                pool.replacing(limits, ended).await;
                drop(place);
            };
            tokio::join!(biased; in_use, keeping)
        });
        workspace.with_egress_started().await
    }

    /// Builds the image if need be, and waits until the warm containers are ready.
    pub async fn warm_up(&self) -> Result<(), Error> {
        self.pool.warm_up(self.settings.limits).await
    }

    /// A pool with the same settings and another image, to be shut down in its turn. The two share
    /// one cap on how many are open.
    #[must_use]
    pub fn with_image(&self, image: impl Into<Image>) -> Self {
        self.settings.clone().image(image).around(self.backend.clone(), self.places.clone())
    }

    /// The image that its containers start from.
    pub fn image(&self) -> &Image {
        &self.settings.image
    }

    /// The limits of a workspace that has none of its own.
    pub fn limits(&self) -> Limits {
        self.settings.limits
    }

    /// Ends every workspace, and returns once their containers are gone.
    pub async fn shutdown(&self) {
        self.pool.close().await;
    }
}

impl fmt::Debug for Workspaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspaces").field("settings", &self.settings).finish_non_exhaustive()
    }
}
