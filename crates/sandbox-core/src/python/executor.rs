//! What a sandbox and its sessions share: the queue, the pool, and the way from one to a verdict.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::OnceCell;

use super::{
    describe::{Description, Software},
    exchange::{self, GuestState},
    program::{Lifetime, Program},
    runner,
};
use crate::{
    Error, ErrorKind, Limits, Mode, Request, RunResult,
    api::environment::Environment,
    gateway::{Gateway, access::Access},
    schedule::{guest::Guest, pool::Pool, queue::Queue},
};

/// Where the code runs, with its way out if it has one.
#[derive(Debug, Clone)]
pub(crate) enum Place {
    /// In a container of its own. Each run has its own use of the gateway.
    Container(Option<Arc<dyn Gateway>>),
    /// In a workspace, whose use of the gateway it shares.
    Context(Option<Access>),
}

impl Place {
    pub(crate) fn is_context(&self) -> bool {
        matches!(self, Self::Context(_))
    }

    fn gateway(&self) -> Option<&Arc<dyn Gateway>> {
        match self {
            Self::Container(gateway) => gateway.as_ref(),
            Self::Context(access) => access.as_ref().map(|access| &access.gateway),
        }
    }

    fn access(&self, allow: Option<&[String]>) -> Result<Option<Access>, Error> {
        match (self, allow) {
            (Self::Container(gateway), _) => Access::open(gateway.as_ref(), allow),
            (Self::Context(access), None) => Ok(access.clone()),
            (Self::Context(_), Some(_)) => {
                Err(Error::invalid("a context reaches what its workspace does; leave out `allow`"))
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    pub(crate) mode: Mode,
    /// What each container's Python starts with, beside our own variables.
    pub(crate) environment: Environment,
    /// There is none unless containers are reused.
    pub(crate) runs_per_container: Option<usize>,
    /// Tells the [`Runner`](runner::Runner) what its next containers are likely to be for.
    pub(crate) is_judging: Arc<AtomicBool>,
    pub(crate) place: Place,
    pub(crate) session_idle: Duration,
}

impl Settings {
    pub(super) fn program(
        &self,
        mut request: Request,
        limits: Limits,
        lifetime: Lifetime,
    ) -> Result<Program, Error> {
        let at_start = |name: &str| self.environment.get(name).or(runner::fixed_variable(name));
        // As in a kernel, a cell's variables are for the code and its children, not for Python.
        if !request.is_cell {
            request.environment.check_against(at_start)?;
        }
        self.is_judging.store(lifetime == Lifetime::Test, Relaxed);
        request.mode.get_or_insert(self.mode);
        let (access, is_context) =
            (self.place.access(request.allow.as_deref())?, self.place.is_context());
        Ok(Program { access, is_context, ..Program::build(request, limits, lifetime)? })
    }

    fn description(&self, software: &Software) -> Description {
        let reach = self.place.gateway().map(|gateway| gateway.describe());
        Description::new(software.clone(), self.limits, self.place.is_context(), reach)
    }
}

pub(crate) struct Executor {
    pub(crate) queue: Arc<Queue>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) settings: Settings,
    software: OnceCell<Software>,
}

impl Executor {
    pub(crate) fn new(queue: Arc<Queue>, pool: Arc<Pool>, settings: Settings) -> Self {
        Self { queue, pool, settings, software: OnceCell::new() }
    }

    /// An error means that no code was sent. Whatever goes wrong after that is in the result.
    pub(crate) async fn run(&self, request: Request) -> Result<RunResult, Error> {
        let lifetime = if self.reuses() { Lifetime::Reuse } else { Lifetime::Once };
        let caller = request.caller.clone();
        let program = self.settings.program(request, self.settings.limits, lifetime)?;
        let _turn = self.unless_closed(self.queue.turn(caller)).await?;
        let mut guest = self.lease(program.limits).await?;
        let run = self.exchange(&mut guest, &program, pending());
        if !self.reuses() {
            return Ok(self.pool.replacing(program.limits, run).await.0);
        }
        let (result, state) = run.await;
        self.release(guest, state == GuestState::Reusable);
        Ok(result)
    }

    pub(crate) fn reuses(&self) -> bool {
        self.settings.runs_per_container.is_some()
    }

    pub(super) async fn lease(&self, limits: Limits) -> Result<Guest, Error> {
        self.unless_closed(self.pool.lease(limits, self.reuses())).await
    }

    /// Takes back a container that was leased for reuse, or else makes up for it.
    pub(super) fn release(&self, guest: Guest, is_fit: bool) {
        if is_fit && Some(guest.runs) < self.settings.runs_per_container {
            self.pool.give_back(guest);
        } else {
            tracing::debug!(runs = guest.runs, is_fit, "a reused container is retired");
            self.pool.replace(guest.limits);
        }
    }

    pub(super) fn count_run(&self, guest: &mut Guest, state: GuestState) {
        guest.runs += 1;
        if state == GuestState::Lost {
            self.pool.doubt_all();
        }
    }

    pub(super) async fn exchange(
        &self,
        guest: &mut Guest,
        program: &Program,
        interrupt: impl Future<Output = ()>,
    ) -> (RunResult, GuestState) {
        let (result, state) = exchange::run(guest, program, interrupt).await;
        self.count_run(guest, state);
        tracing::debug!(
            status = %result.status(),
            lifetime = ?program.lifetime,
            request_bytes = program.size(),
            took = ?result.duration(),
            "a run ended",
        );
        (result, state)
    }

    pub(super) async fn unless_closed<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.pool.closing().run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::closed()))
    }

    /// Borrows a container, unless the answer is known.
    pub(crate) async fn describe(&self) -> Result<Description, Error> {
        let ask = async {
            let _turn = self.queue.turn(None).await?;
            let mut guest = self.pool.lease(self.settings.limits, true).await?;
            let software = ask_software(&mut guest).await?;
            self.pool.give_back(guest);
            Ok(software)
        };
        let software = self.software.get_or_try_init(|| self.unless_closed(ask)).await?;
        Ok(self.settings.description(software))
    }

    pub(super) async fn describe_in(&self, guest: &mut Guest) -> Result<Description, Error> {
        let software = self.software.get_or_try_init(|| ask_software(guest)).await?;
        Ok(self.settings.description(software))
    }
}

async fn ask_software(guest: &mut Guest) -> Result<Software, Error> {
    exchange::describe(guest).await.map_err(|cause| {
        Error::new(ErrorKind::Unavailable, format!("cannot describe the image: {cause}; try again"))
    })
}
