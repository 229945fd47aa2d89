//! One session's container, and what its next step is owed.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Weak},
};

use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, oneshot},
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    describe::Description,
    exchange::{self, GuestState},
    executor::Executor,
    note::Note,
    program::{Lifetime, Program},
    reply::Reply,
    standing::{Offered, Standing},
};
use crate::{
    Error, ErrorKind, Limits, OutputFile, Request, RunResult,
    api::{file::GuestPath, limits::MB},
    schedule::guest::Guest,
};

pub(super) type Caller<T = RunResult> = oneshot::Sender<Result<T, Error>>;

/// All that a session without a container amounts to.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Record {
    /// The memory and scratch that the first step asked for, in MB.
    fixed: Option<(u64, u64)>,
    untold: Option<Untold>,
}

impl Record {
    pub(super) const MAY_BE_FORGOTTEN: Self = Self { fixed: None, untold: Some(Untold::Forgotten) };
}

/// What the next step that runs must be told of what came before it.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Untold {
    /// State was lost, and no caller has heard.
    Lost(Loss),
    /// The step that was to start the session was refused. `request` is a hash, by which another
    /// attempt at that step is known. If the fault was ours, what the step would have made is lost.
    Refused { request: Option<u64>, is_our_fault: bool },
    /// The session's record may have been dropped.
    Forgotten,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Loss {
    Expired,
    BetweenSteps,
    ByCancelling,
}

/// What is in a session's container.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Worker {
    /// It has run no step, so it is owed the standing input.
    New,
    /// It holds the session's variables.
    Live,
}

struct Held {
    guest: Guest,
    worker: Worker,
    offered: Offered,
    _place: OwnedSemaphorePermit,
    _expiry: AbortOnDropHandle<()>,
}

pub(super) struct SessionState {
    executor: Arc<Executor>,
    this: Weak<Mutex<Self>>,
    /// There is none before the first step, or after a loss. The next step then starts clean.
    held: Option<Held>,
    record: Record,
    last_used: Instant,
    /// The files of steps whose callers had asked for their contents, and had left.
    unread: Vec<OutputFile>,
}

fn hash_of(request: &Request) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&request.code, request.input.as_ref().and_then(|input| input.as_ref().ok()), &request.stdin)
        .hash(&mut hasher);
    for file in &request.files {
        (file.name(), &file.contents).hash(&mut hasher);
    }
    hasher.finish()
}

impl SessionState {
    pub(super) fn new(executor: Arc<Executor>, record: Record) -> Arc<Mutex<Self>> {
        Arc::new_cyclic(|this| {
            let (this, last_used) = (this.clone(), Instant::now());
            Mutex::new(Self { executor, this, held: None, record, last_used, unread: Vec::new() })
        })
    }

    /// Gives the record, if that is all there is.
    pub(super) fn dormant(&self) -> Option<Record> {
        self.held.is_none().then_some(self.record)
    }

    pub(super) fn reset(&mut self) {
        (self.held, self.record, self.unread) = (None, Record::default(), Vec::new());
    }

    fn lose(&mut self, loss: Loss) {
        tracing::debug!(?loss, "a session lost its container");
        (self.held, self.record.untold) = (None, Some(Untold::Lost(loss)));
    }

    /// The caller is sent an error only if no code was sent. Returns whether the step was turned
    /// away by a full queue, from a session that has state.
    pub(super) async fn step(
        &mut self,
        request: Result<Request, Error>,
        standing: &Standing,
        mut caller: Caller,
    ) -> bool {
        let is_beginning = self.held.is_none();
        let mut outcome = match &request {
            Ok(request) => self.try_step(request, standing, &mut caller).await,
            Err(error) => Err(error.clone()),
        };
        self.last_used = Instant::now();
        let is_busy = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Busy);
        let hash = || request.as_ref().ok().map(hash_of);
        match &mut outcome {
            // What nobody will read stays untold.
            _ if caller.is_closed() => {}
            // A session whose beginning did not run must not start midway in silence.
            Err(error) | Ok(RunResult { refusal: Some(error), .. })
                if is_beginning && self.record.untold.is_none() =>
            {
                self.record.untold =
                    Some(Untold::Refused { request: hash(), is_our_fault: !error.is_refusal() });
            }
            Ok(result) if result.refusal.is_none() => self.tell(result, hash),
            _ => {}
        }
        let wants_contents = request.is_ok_and(|request| request.file_contents == Some(true));
        if wants_contents && let Ok(result @ RunResult { refusal: None, .. }) = &mut outcome {
            self.add_unread(result);
        }
        if let Err(Ok(unread)) = caller.send(outcome) {
            if unread.state_lost {
                self.record.untold = Some(Untold::Lost(Loss::ByCancelling));
            }
            // The guest reports a file once, and these may be all that a caller ever gets of them.
            let mut room = self.executor.settings.limits.scratch_mb() * MB;
            let fits =
                |file: &OutputFile| room.checked_sub(file.size()).map(|left| room = left).is_some();
            self.unread.extend(unread.files.into_iter().filter(|_| wants_contents).filter(fits));
        }
        is_busy && !is_beginning
    }

    fn add_unread(&mut self, result: &mut RunResult) {
        self.unread.retain(|old| !result.files.iter().any(|new| new.path == old.path));
        if !self.unread.is_empty() {
            result.files.append(&mut self.unread);
            result.notes.add(Note::FilesOfCancelledStep.worded(&self.executor.settings.limits));
        }
    }

    async fn try_step(
        &mut self,
        request: &Request,
        standing: &Standing,
        caller: &mut Caller,
    ) -> Result<RunResult, Error> {
        let executor = self.executor.clone();
        let limits = self.limits_for(request)?;
        let turn = executor.queue.turn(request.caller.clone());
        let _turn = while_wanted(&executor, caller, turn).await?;
        if let Some(held) = &mut self.held
            && !held.guest.is_alive().await
        {
            self.lose(Loss::BetweenSteps);
        }
        let known = self.held.as_ref().map(|held| &held.offered);
        let mut arrivals = standing.arrivals(known, request).await;
        if let Some(held) = &self.held {
            arrivals
                .read((held.guest.limits.scratch_mb() * MB).min(Limits::MAX_REQUEST_BYTES))
                .await;
        }
        let request = self.completed(request, &standing.request);
        loop {
            let outcome = self.run(request.clone().files(arrivals.files()), limits, caller).await;
            let refusal = outcome.as_ref().map_or_else(Some, RunResult::refusal);
            let Some(kind) = refusal.map(Error::kind) else {
                let mut result = outcome?;
                self.held.iter_mut().for_each(|held| arrivals.record(&mut held.offered));
                arrivals.tell(&mut result, standing, limits).await;
                return Ok(result);
            };
            // Only in a session that has run a step can a name be taken.
            let may_be_theirs = kind == ErrorKind::InputTooLarge
                || (kind == ErrorKind::InvalidInput && self.held.is_some());
            if !(may_be_theirs && !caller.is_closed() && arrivals.leave_out_largest()) {
                return outcome;
            }
        }
    }

    async fn run(
        &mut self,
        request: Request,
        limits: Limits,
        caller: &mut Caller,
    ) -> Result<RunResult, Error> {
        let executor = self.executor.clone();
        let mut program = executor.settings.program(request, limits, Lifetime::Step)?;
        let is_first = self.held.is_none();
        let mut held = match self.held.take() {
            Some(held) => held,
            None => while_wanted(&executor, caller, self.start(program.limits)).await?,
        };
        self.record.fixed = Some((limits.memory_mb(), limits.scratch_mb()));
        program.limits = program.limits.with_scratch_mb(held.guest.limits.scratch_mb());

        // If a listener panics, the container goes with this task, and the next step must be told.
        let untold = self.record.untold.replace(Untold::Lost(Loss::BetweenSteps));
        let run = executor.exchange(&mut held.guest, &program, caller.closed());
        let (result, guest_state) =
            if is_first { executor.pool.replacing(program.limits, run).await } else { run.await };
        self.record.untold = untold;
        if result.state_lost {
            held.worker = Worker::New;
        } else if result.refusal.is_none() {
            held.worker = Worker::Live;
        }
        if guest_state != GuestState::Lost {
            self.held = Some(held);
        } else if !result.state_lost && !is_first {
            // A file of the host that fails half-way costs the container, and gives no verdict.
            self.lose(Loss::BetweenSteps);
        }
        Ok(result)
    }

    fn tell(&mut self, result: &mut RunResult, hash: impl Fn() -> Option<u64>) {
        let (note, state_lost) = match self.record.untold.take() {
            None => return,
            Some(Untold::Refused { request, .. }) if request == hash() => return,
            Some(Untold::Refused { is_our_fault, .. }) => (Note::EarlierStepRefused, is_our_fault),
            Some(Untold::Forgotten) => (Note::MayBeForgotten, false),
            Some(Untold::Lost(_)) if self.executor.settings.place.is_context() => {
                (Note::ContextWasLost, true)
            }
            Some(Untold::Lost(Loss::Expired)) => (Note::Expired, true),
            Some(Untold::Lost(Loss::BetweenSteps)) => (Note::LostBetweenSteps, true),
            Some(Untold::Lost(Loss::ByCancelling)) => (Note::LostByCancelling, true),
        };
        result.notes.prepend(note.worded(&self.executor.settings.limits));
        result.state_lost |= state_lost;
    }

    fn limits_for(&self, request: &Request) -> Result<Limits, Error> {
        let defaults = self.executor.settings.limits;
        let Some((memory, scratch)) = self.record.fixed else {
            return Ok(request.limits(defaults));
        };
        let fixed = defaults.with_memory_mb(memory).with_scratch_mb(scratch);
        let limits = request.limits(fixed);
        if limits.same_container(&fixed) {
            return Ok(limits);
        }
        Err(Error::invalid(format!(
            "the session's first step fixed mem_mb at {memory} and scratch_mb at {scratch}; start \
             a new session to change them"
        )))
    }

    /// Adds what a clean start is owed.
    fn completed(&self, request: &Request, standing: &Request) -> Request {
        let mut completed = request.clone();
        let worker = self.held.as_ref().map(|held| held.worker);
        if worker.is_none() {
            let owed = standing
                .files
                .iter()
                .filter(|file| !request.files.iter().any(|own| own.name == file.name));
            completed.files.extend(owed.cloned());
        }
        if worker != Some(Worker::Live) && request.input.is_none() {
            completed.input.clone_from(&standing.input);
        }
        completed
    }

    async fn start(&self, limits: Limits) -> Result<Held, Error> {
        let place = self.executor.queue.session_place()?;
        let guest = self.executor.pool.lease(limits, false).await?;
        let expiry = AbortOnDropHandle::new(tokio::spawn(expire(self.this.clone())));
        let offered = Offered::default();
        Ok(Held { guest, worker: Worker::New, offered, _place: place, _expiry: expiry })
    }

    /// Gives `None` if there is no container to ask.
    async fn fetch(&mut self, path: Option<&str>) -> Result<Option<Reply>, Error> {
        if self.executor.pool.closing().is_cancelled() {
            return Err(Error::closed());
        }
        let Some(held) = &mut self.held else { return Ok(None) };
        let fetched = exchange::fetch(&mut held.guest, path).await;
        self.last_used = Instant::now();
        fetched.map(Some).map_err(|cause| {
            self.lose(Loss::BetweenSteps);
            let message = "the session's container was lost, and its files with it";
            Error::new(ErrorKind::Unavailable, message).with_source(cause)
        })
    }

    pub(super) async fn read_file(
        &mut self,
        path: &GuestPath,
        standing: &Standing,
    ) -> Result<Vec<u8>, Error> {
        let why = match self.fetch(Some(path.as_str())).await? {
            Some(mut reply) => match reply.files.pop().and_then(|file| file.contents) {
                Some(contents) => return Ok(contents),
                None if reply.left_out.over_limit > 0 => {
                    let message = format!(
                        "{:?} is larger than scratch or memory, so it is sparse; write it out smaller",
                        path.as_str()
                    );
                    return Err(Error::invalid(message));
                }
                None => "a result's files list them",
            },
            None => match standing.whole().await.files.iter().find(|file| file.name == *path) {
                Some(file) => return file.head(usize::MAX),
                None if self.record.fixed.is_some() => {
                    "its container expired or was lost, and the files of its steps with it"
                }
                None => "it has run no step",
            },
        };
        Err(Error::invalid(format!("the session has no file {:?}; {why}", path.as_str())))
    }

    pub(super) async fn describe(&mut self, standing: &Standing) -> Result<Description, Error> {
        if let Some(reply) = self.fetch(None).await?
            && let Some(held) = &mut self.held
        {
            let description = self.executor.describe_in(&mut held.guest).await?;
            return Ok(description.with_files(reply.files, reply.left_out.over_limit as usize));
        }
        let standing = standing.whole().await;
        let program = Program::build(standing, self.executor.settings.limits, Lifetime::Step)?;
        let files = program.files.into_iter();
        let files = files.map(|(file, bytes)| OutputFile::listed(file.name, bytes));
        Ok(self.executor.describe().await?.with_files(files.collect(), 0))
    }
}

/// Gives up when the caller has left or the sandbox is shut down.
async fn while_wanted<T>(
    executor: &Executor,
    caller: &mut Caller,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::select! {
        biased;
        () = caller.closed() => Err(Error::closed()),
        outcome = executor.unless_closed(work) => outcome,
    }
}

/// Takes a session's container away once it has been idle for too long, or at shutdown.
async fn expire(session: Weak<Mutex<SessionState>>) {
    while let Some(state) = session.upgrade() {
        let mut state = state.lock_owned().await;
        let closing = state.executor.pool.closing().clone();
        let due = state.last_used + state.executor.settings.session_idle;
        if closing.is_cancelled() || Instant::now() >= due {
            return state.lose(Loss::Expired);
        }
        drop(state);
        closing.run_until_cancelled(sleep_until(due)).await;
    }
}
