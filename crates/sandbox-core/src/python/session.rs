//! A container and a process that last from one step to the next.

use std::sync::OnceLock;

use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use crate::{
    Description, Error, ErrorKind, InputFile, Limits, OutputFile, Request, RunResult, Sandbox,
    Status,
    api::file::GuestPath,
    python::{
        exchange::{self, Aftermath},
        note::Note,
        program::{Lifetime, Program},
    },
    schedule::guest::Guest,
};

/// Steps that share variables, imports and files. Made by [`Sandbox::session`].
///
/// Steps run one at a time, and nothing runs between them. A step that times out is interrupted,
/// and the state is kept. Whenever the state is lost, a result [says so](RunResult::state_lost),
/// and the session goes on from a clean start. Dropping the session removes its container.
///
/// ```no_run
/// # async fn example(sandbox: sandbox_core::Sandbox) -> Result<(), sandbox_core::Error> {
/// use sandbox_core::{InputFile, Request};
///
/// let session = sandbox.session().files([InputFile::new("app.log", "up\ndown\n")?]);
/// session.run(Request::new("lines = open('app.log').readlines()")).await?;
/// assert_eq!(session.run(Request::new("len(lines)")).await?.result::<u32>()?, 2);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Session {
    sandbox: Sandbox,
    standing: Request,
    commands: OnceLock<mpsc::Sender<Command>>,
}

type Answer<T> = oneshot::Sender<Result<T, Error>>;

#[derive(Debug)]
enum Command {
    Step(Box<Request>, Answer<RunResult>),
    Fetch(Option<GuestPath>, Answer<Option<Vec<OutputFile>>>),
    Reset(Answer<()>),
}

impl Session {
    pub(crate) fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, standing: Request::new(""), commands: OnceLock::new() }
    }

    /// Adds files that are there at every clean start. Call this before the first step.
    #[must_use]
    pub fn files(self, files: impl IntoIterator<Item = InputFile>) -> Self {
        Self { standing: self.standing.files(files), ..self }
    }

    /// Sets the `INPUT` that is there at every clean start. Call this before the first step.
    #[must_use]
    pub fn input(self, input: impl Serialize) -> Self {
        Self { standing: self.standing.input(input), ..self }
    }

    /// Runs a step. The first fixes the session's memory and scratch. A step without input keeps
    /// the `INPUT` that it finds.
    ///
    /// To cancel a step, drop the future. The step is then interrupted as at a timeout.
    pub async fn run(&self, request: Request) -> Result<RunResult, Error> {
        match self.ask(|answer| Command::Step(Box::new(request), answer)).await {
            Err(error) if error.is_refusal() => Ok(error.into()),
            outcome => outcome,
        }
    }

    /// Reads a file of the working directory. A link is not followed.
    pub async fn read_file(&self, path: &str) -> Result<Vec<u8>, Error> {
        let name = GuestPath::parse(path)?;
        let files = self.ask(|answer| Command::Fetch(Some(name), answer)).await?;
        files.and_then(|mut files| files.pop()?.contents).ok_or_else(|| {
            Error::invalid(format!("the session has no file {path:?}; a result's files list them"))
        })
    }

    /// Describes the sandbox, with the files that the next step will find.
    pub async fn describe(&self) -> Result<Description, Error> {
        let files = match self.ask(|answer| Command::Fetch(None, answer)).await? {
            Some(files) => files,
            None => Program::build(self.standing.clone(), self.sandbox.limits(), Lifetime::Step)?
                .files
                .into_iter()
                .map(|(file, bytes)| OutputFile { path: file.name, bytes, contents: None })
                .collect(),
        };
        Ok(self.sandbox.describe().await?.with_files(files))
    }

    /// Gives up the container and all state, once earlier steps have ended. A later step starts
    /// clean, and until then the session does not count towards the cap.
    pub async fn reset(&self) {
        // This fails only after a shutdown, which has given up the container too.
        let _ = self.ask(Command::Reset).await;
    }

    async fn ask<T>(&self, command: impl FnOnce(Answer<T>) -> Command) -> Result<T, Error> {
        let commands = self.commands.get_or_init(|| {
            let (commands, inbox) = mpsc::channel(1);
            let closing = self.sandbox.0.pool.closing().clone();
            let keeper = Keeper::new(self.sandbox.clone(), self.standing.clone());
            tokio::spawn(closing.run_until_cancelled_owned(keeper.serve(inbox)));
            commands
        });
        let (answer, answered) = oneshot::channel();
        commands.send(command(answer)).await.map_err(|_| Error::closed())?;
        answered.await.map_err(|_| Error::closed())?
    }
}

/// Owns the container, in a task of its own, so that a step is seen through after its caller left.
struct Keeper {
    sandbox: Sandbox,
    standing: Request,
    /// As the first step asked for them, before scratch was grown.
    limits: Option<Limits>,
    container: Option<(Guest, OwnedSemaphorePermit)>,
    worker_is_new: bool,
    /// A loss of state that no caller has been told of.
    untold: Option<Note>,
}

impl Keeper {
    fn new(sandbox: Sandbox, standing: Request) -> Self {
        Self { sandbox, standing, limits: None, container: None, worker_is_new: true, untold: None }
    }

    async fn serve(mut self, mut inbox: mpsc::Receiver<Command>) {
        loop {
            let command = tokio::select! {
                biased;
                command = inbox.recv() => command,
                () = tokio::time::sleep(self.sandbox.0.session_idle), if self.container.is_some() => {
                    self.lose(Note::Expired);
                    continue;
                }
            };
            match command {
                Some(Command::Step(request, mut answer)) => {
                    let outcome = self.step(*request, &mut answer).await;
                    if matches!(answer.send(outcome), Err(Ok(unread)) if unread.state_lost) {
                        self.untold = Some(Note::LostByCancelling);
                    }
                }
                Some(Command::Fetch(name, answer)) => drop(answer.send(self.fetch(name).await)),
                Some(Command::Reset(answer)) => {
                    self = Self::new(self.sandbox, self.standing);
                    drop(answer.send(Ok(())));
                }
                None => return,
            }
        }
    }

    fn lose(&mut self, why: Note) {
        (self.container, self.untold) = (None, Some(why));
    }

    async fn step(
        &mut self,
        request: Request,
        caller: &mut Answer<RunResult>,
    ) -> Result<RunResult, Error> {
        let sandbox = self.sandbox.clone();
        let limits = self.limits_for(&request)?;
        let _turn = tokio::select! {
            biased;
            () = caller.closed() => return Err(Error::closed()),
            turn = sandbox.0.turn() => turn?,
        };
        if let Some((guest, _)) = &mut self.container
            && !guest.is_alive().await
        {
            self.lose(Note::LostBetweenSteps);
        }
        let mut program = Program::build(self.completed(request), limits, Lifetime::Step)?;
        let is_new = self.container.is_none();
        let (mut guest, place) = match self.container.take() {
            Some(container) => container,
            None => self.start(program.limits).await?,
        };
        self.limits = Some(limits);
        program.limits = program.limits.with_scratch_mb(guest.limits.scratch_mb());

        let run = exchange::run(&mut guest, &program, caller.closed());
        let (mut result, aftermath) =
            if is_new { sandbox.0.replacing(program.limits, run).await } else { run.await };
        let was_refused = matches!(result.status, Status::InvalidRequest | Status::InputTooLarge);
        self.worker_is_new = result.state_lost || (was_refused && (is_new || self.worker_is_new));
        if let Some(note) = self.untold.take() {
            result.notes.insert(0, note.sentence(&limits));
            result.state_lost = true;
        }
        if aftermath != Aftermath::Lost {
            self.container = Some((guest, place));
        } else {
            // A file of the host that fails half-way costs the container, and gives no verdict.
            self.untold = (!result.state_lost && !is_new).then_some(Note::LostBetweenSteps);
        }
        Ok(result)
    }

    fn limits_for(&self, request: &Request) -> Result<Limits, Error> {
        let defaults = self.sandbox.limits();
        let Some(fixed) = self.limits else { return Ok(request.limits(defaults)) };
        let base = defaults.with_memory_mb(fixed.memory_mb()).with_scratch_mb(fixed.scratch_mb());
        let limits = request.limits(base);
        if limits.same_container(&fixed) {
            return Ok(limits);
        }
        Err(Error::invalid(format!(
            "the session's first step fixed mem_mb at {} and scratch_mb at {}; start a new session \
             to change them",
            fixed.memory_mb(),
            fixed.scratch_mb()
        )))
    }

    /// Adds what a clean start is owed.
    fn completed(&self, mut request: Request) -> Request {
        if self.container.is_none() {
            let replaced =
                |file: &&InputFile| request.files.iter().any(|own| own.name == file.name);
            let owed: Vec<_> =
                self.standing.files.iter().filter(|f| !replaced(f)).cloned().collect();
            request.files.extend(owed);
        }
        if (self.container.is_none() || self.worker_is_new) && request.input.is_none() {
            request.input.clone_from(&self.standing.input);
        }
        request
    }

    async fn start(&mut self, limits: Limits) -> Result<(Guest, OwnedSemaphorePermit), Error> {
        let shared = &self.sandbox.0;
        let place = shared.sessions.clone().try_acquire_owned().map_err(|_| {
            let most = shared.max_sessions;
            let message = format!("{most} sessions are open; close one, or raise --max-sessions");
            Error::new(ErrorKind::Busy, message)
        })?;
        Ok((shared.pool.take(limits, false).await?, place))
    }

    async fn fetch(&mut self, name: Option<GuestPath>) -> Result<Option<Vec<OutputFile>>, Error> {
        let Some((guest, _)) = &mut self.container else { return Ok(None) };
        let files = exchange::fetch(guest, name.as_ref().map(GuestPath::as_str)).await;
        files.map(Some).inspect_err(|_| self.lose(Note::LostBetweenSteps))
    }
}
