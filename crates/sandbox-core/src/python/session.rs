//! A container and a process that last from one step to the next.

use std::{fmt, sync::Arc};

use futures_util::{FutureExt, future::maybe_done};
use serde::Serialize;
use tokio::{
    sync::{Mutex, OwnedMutexGuard, oneshot},
    task::unconstrained,
};

use super::{
    executor::Executor,
    session_state::{Caller, Record, SessionState},
    standing::Standing,
};
use crate::{Description, Error, ErrorKind, InputFile, Request, RunResult, api::file::GuestPath};

/// Steps that share variables, imports and files. Made by [`Sandbox::session`](crate::Sandbox::session).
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
pub struct Session {
    standing: Standing,
    /// The lock is the session's queue: it is fair, and whoever leaves it has run nothing.
    pub(super) state: Arc<Mutex<SessionState>>,
}

impl Session {
    pub(crate) fn new(executor: Arc<Executor>) -> Self {
        Self::resumed(executor, Record::default())
    }

    pub(super) fn resumed(executor: Arc<Executor>, record: Record) -> Self {
        let standing = Standing { request: Request::new(""), lister: None };
        Self { standing, state: SessionState::new(executor, record) }
    }

    /// Adds files that are there at every clean start. Call this before the first step.
    #[must_use]
    pub fn files(mut self, files: impl IntoIterator<Item = InputFile>) -> Self {
        self.standing.request = self.standing.request.files(files);
        self
    }

    /// Calls `list` before each step, on a thread where it may block. A clean start has all of its
    /// files, and a later step is sent those that are new or changed, with a note. A step runs without
    /// a file that does not fit, or that the list has an error for, and a note says so. Nothing is
    /// removed. [`InputFile::listing`] makes such a list.
    #[must_use]
    pub fn files_from(
        mut self,
        list: impl Fn() -> Vec<Result<InputFile, Error>> + Send + Sync + 'static,
    ) -> Self {
        self.standing.lister = Some(Arc::new(list));
        self
    }

    /// Sets the `INPUT` that is there at every clean start. Call this before the first step.
    #[must_use]
    pub fn input(mut self, input: impl Serialize) -> Self {
        self.standing.request = self.standing.request.input(input);
        self
    }

    /// Runs a step. The first fixes the session's memory and scratch. A step without input keeps
    /// the `INPUT` that it finds.
    ///
    /// To cancel a step, drop the future. One that has not started never runs, and one that has is
    /// interrupted as at a timeout.
    pub async fn run(&self, request: Request) -> Result<RunResult, Error> {
        self.step(Ok(request), false).await
    }

    /// A request that is refused already still takes its turn. If it `closes`, a reset follows it,
    /// unless the queue was full: the same step may then be sent again, and needs its state.
    pub(super) async fn step(
        &self,
        request: Result<Request, Error>,
        closes: bool,
    ) -> Result<RunResult, Error> {
        let standing = self.standing.clone();
        let outcome = self.in_turn(move |mut state, caller| async move {
            let may_come_again = state.step(request, &standing, caller).await;
            if closes && !may_come_again {
                state.reset();
            }
        });
        match outcome.await {
            Some(Err(error)) if error.is_refusal() => Ok(error.into()),
            Some(outcome) => outcome,
            // The code may have run, so this is no `Err`.
            None => Ok(RunResult { state_lost: true, ..cut_short().into() }),
        }
    }

    /// Reads a file of the working directory. A link is not followed.
    pub async fn read_file(&self, path: &str) -> Result<Vec<u8>, Error> {
        let (path, standing) = (GuestPath::parse(path)?, self.standing.clone());
        let read = self.in_turn(|mut state, caller| async move {
            drop(caller.send(state.read_file(&path, &standing).await));
        });
        read.await.unwrap_or_else(|| Err(cut_short()))
    }

    /// Describes the sandbox, with the files that the next step will find.
    pub async fn describe(&self) -> Result<Description, Error> {
        let standing = self.standing.clone();
        let describe = self.in_turn(|mut state, caller| async move {
            drop(caller.send(state.describe(&standing).await));
        });
        describe.await.unwrap_or_else(|| Err(cut_short()))
    }

    /// Gives up the container and all state, once earlier steps have ended. A later step starts
    /// clean, and until then the session does not count towards the cap.
    pub async fn reset(&self) {
        let reset = self.in_turn(|mut state, caller| async move {
            state.reset();
            drop(caller.send(Ok(())));
        });
        reset.await;
    }

    /// Does `work` after all that was asked for before, unless the caller has left by then.
    ///
    /// It waits and works in a task of its own. So a step is seen through after its caller has
    /// left, and a caller that stops polling holds up nobody.
    async fn in_turn<T: Send + 'static, F: Future<Output = ()> + Send>(
        &self,
        work: impl FnOnce(OwnedMutexGuard<SessionState>, Caller<T>) -> F + Send + 'static,
    ) -> Option<Result<T, Error>> {
        let mut turn = Box::pin(maybe_done(unconstrained(self.state.clone().lock_owned())));
        // This takes a place in the queue now. Tasks may start in any order.
        turn.as_mut().now_or_never();
        let (mut caller, answer) = oneshot::channel();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = caller.closed() => return,
                () = turn.as_mut() => {}
            }
            if let Some(state) = turn.as_mut().take_output() {
                work(state, caller).await;
            }
        });
        answer.await.ok()
    }
}

fn cut_short() -> Error {
    let message = "the session's task was cut short, by a listener's panic or the runtime's end";
    Error::new(ErrorKind::Unavailable, message)
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("files", &self.standing.request.files)
            .finish_non_exhaustive()
    }
}
