//! What a command sets up, kept where it can be closed however the command ends.

use std::{
    cell::{Cell, OnceCell, RefCell},
    process::ExitCode,
    sync::{Arc, Mutex},
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use sandbox_core::{
    Image, Sandbox, SandboxBuilder, Workspace,
    workspace::{WorkspaceBuilder, Workspaces},
};
use sandbox_docker::{Docker, DockerBuilder};

use crate::{
    args::SandboxArgs,
    backend::BackendArgs,
    engine::{Choice, Engine},
    failure::Failure,
    janitor::Janitor,
    progress::BuildProgress,
};

#[derive(Default)]
pub(crate) struct Context {
    janitor: OnceCell<Janitor>,
    connects_late: Cell<bool>,
    progress: Arc<Mutex<BuildProgress>>,
    saving: Cell<Option<LocalBoxFuture<'static, ()>>>,
    closers: RefCell<Vec<LocalBoxFuture<'static, ()>>>,
}

impl Context {
    /// For a server, which has to start and answer while the engine is down.
    pub(crate) fn connect_only_when_needed(&self) {
        self.connects_late.set(true);
    }

    /// Tells the stage that an image's build is at, if one is under way.
    pub(crate) fn build_stage(&self) -> impl Fn() -> Option<String> + use<> {
        let progress = self.progress.clone();
        move || progress.lock().ok()?.stage()
    }

    fn docker_builder(&self, runtime: Option<&str>) -> DockerBuilder {
        let shown = self.progress.clone();
        let builder = Docker::builder().on_progress(move |progress| {
            if let Ok(mut shown) = shown.lock() {
                shown.show(progress);
            }
        });
        match runtime {
            Some(runtime) => builder.runtime(runtime),
            None => builder,
        }
    }

    pub(crate) async fn docker(&self) -> Result<Docker, Failure> {
        let docker = self.docker_builder(None).connect().await?;
        self.janitor.get_or_init(Janitor::for_docker);
        Ok(docker)
    }

    pub(crate) async fn backend(&self, args: &BackendArgs) -> Result<Engine, Failure> {
        let choice = match args.cluster()? {
            Some(cluster) => Choice::Kubernetes(cluster),
            None => Choice::Docker(self.docker_builder(args.runtime.as_deref())),
        };
        let connection =
            if self.connects_late.get() { None } else { Some(choice.connect().await?) };
        let janitor = self.janitor.get_or_init(|| match args.place.is_a_cluster() {
            true => Janitor::for_cluster(args.place.namespace()),
            false => Janitor::for_docker(),
        });
        Ok(Engine::new(choice, connection, janitor.clone()))
    }

    pub(crate) async fn sandbox(
        &self,
        args: &SandboxArgs,
        adjust: impl FnOnce(SandboxBuilder) -> SandboxBuilder,
    ) -> Result<Sandbox, Failure> {
        let (limits, egress) = (args.limits()?, args.reach.egress(&args.variables).await?);
        let backend = self.backend(&args.backend).await?;
        let mut builder =
            Sandbox::builder(backend).image(args.image().unwrap_or_default()).limits(limits);
        for (name, value) in &args.variables {
            builder = builder.env(name, value);
        }
        if let Some(egress) = egress {
            builder = builder.egress(egress);
        }
        let sandbox = adjust(builder).build()?;
        let closing = sandbox.clone();
        self.on_close(async move { closing.shutdown().await });
        Ok(sandbox)
    }

    pub(crate) async fn workspaces(
        &self,
        args: &SandboxArgs,
        adjust: impl FnOnce(WorkspaceBuilder) -> WorkspaceBuilder,
    ) -> Result<Workspaces, Failure> {
        let mut builder = Workspace::builder().limits(args.limits()?).warm(0);
        builder = builder.image(args.image().unwrap_or_else(Image::dev));
        for (name, value) in &args.variables {
            builder = builder.env(name, value);
        }
        if let Some(egress) = args.reach.egress(&args.variables).await? {
            builder = builder.egress(egress);
        }
        let workspaces = adjust(builder).pool(self.backend(&args.backend).await?)?;
        let closing = workspaces.clone();
        self.on_close(async move { closing.shutdown().await });
        Ok(workspaces)
    }

    /// Sets the work that saves what the user has made, and reports its failure. Await it at the
    /// end: if the command fails or is interrupted first, it is still done, however long it takes.
    pub(crate) fn must_save(
        &self,
        work: impl Future<Output = Result<(), Failure>> + 'static,
    ) -> impl Future<Output = Result<(), ExitCode>> {
        let work = work.map(|saved| saved.map_err(Failure::report)).shared();
        self.saving.set(Some(work.clone().map(drop).boxed_local()));
        work
    }

    pub(crate) async fn finish_saving(&self) {
        if let Some(saving) = self.saving.take() {
            saving.await;
        }
    }

    /// Adds work to do when the command has ended or been interrupted. The last added goes first.
    pub(crate) fn on_close(&self, work: impl Future<Output = ()> + 'static) {
        self.closers.borrow_mut().push(Box::pin(work));
    }

    /// For a command whose only container is known to be exiting by itself. Waiting for the engine
    /// to remove it would take half as long again as the whole command.
    pub(crate) fn skip_closing(&self) {
        self.closers.take();
        if let Some(janitor) = self.janitor.get() {
            janitor.dismiss();
        }
    }

    pub(crate) async fn close(self) {
        for closer in self.closers.take().into_iter().rev() {
            closer.await;
        }
    }
}
