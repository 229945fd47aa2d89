//! Who runs now, who waits, and who is turned away.
//!
//! Each caller has a line of its own, in which requests keep their order. A free turn goes to the
//! line with the fewest running, and a full queue turns away the newest of the longest line. So a
//! caller with one request is not held up by another's thousand.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::{Error, ErrorKind, Message, Setting, lock};

/// Requests that name no caller share a line.
pub(crate) type Caller = Option<Arc<str>>;

/// How busy a [`Sandbox`](crate::Sandbox) is, with all that share its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// Requests that have their turn.
    pub running: usize,
    /// Requests that wait for one.
    pub waiting: usize,
    /// Sessions that hold a container.
    pub sessions: usize,
}

#[derive(Debug)]
pub(crate) struct Queue {
    pub(crate) concurrency: usize,
    max_queued: usize,
    max_sessions: usize,
    session_places: Arc<Semaphore>,
    lines: Mutex<Lines>,
}

#[derive(Debug, Default)]
struct Lines {
    by_caller: HashMap<Caller, Line>,
    running: usize,
    waiting: usize,
    /// Counts arrivals and turns.
    clock: u64,
}

#[derive(Debug, Default)]
struct Line {
    running: usize,
    /// When it last got a turn, or else began.
    served_at: u64,
    /// By when they came. One whose sender is dropped has been turned away.
    waiting: BTreeMap<u64, oneshot::Sender<()>>,
}

/// A place in a line, and then the right to run, until it is dropped.
pub(crate) struct Turn<'a> {
    queue: &'a Queue,
    caller: Caller,
    came_at: u64,
    call: oneshot::Receiver<()>,
    is_running: bool,
}

impl Lines {
    fn join(&mut self, caller: Caller, call: oneshot::Sender<()>) -> u64 {
        self.clock += 1;
        self.waiting += 1;
        let new = Line { served_at: self.clock, ..Line::default() };
        self.by_caller.entry(caller).or_insert(new).waiting.insert(self.clock, call);
        self.clock
    }

    fn call_next(&mut self) {
        let lines = self.by_caller.values_mut().filter(|line| !line.waiting.is_empty());
        if let Some(line) = lines.min_by_key(|line| (line.running, line.served_at))
            && let Some((_, call)) = line.waiting.pop_first()
        {
            self.clock += 1;
            (line.running, line.served_at) = (line.running + 1, self.clock);
            (self.running, self.waiting) = (self.running + 1, self.waiting - 1);
            // A turn that is dropped leaves its line first, so someone listens.
            let _ = call.send(());
        }
    }

    fn turn_one_away(&mut self) {
        let newest = |line: &Line| line.waiting.keys().next_back().copied();
        let lines = self.by_caller.values_mut();
        if let Some(line) = lines.max_by_key(|line| (line.waiting.len(), newest(line))) {
            self.waiting -= usize::from(line.waiting.pop_last().is_some());
        }
    }
}

impl Queue {
    pub(crate) fn new(concurrency: usize, max_queued: usize, max_sessions: usize) -> Self {
        let session_places = Arc::new(Semaphore::new(max_sessions));
        Self { concurrency, max_queued, max_sessions, session_places, lines: Mutex::default() }
    }

    pub(crate) async fn turn(&self, caller: Caller) -> Result<Turn<'_>, Error> {
        let mut turn = self.join(caller);
        (&mut turn.call).await.map_err(|_| {
            let message = Message::from("the sandbox's queue is full; wait for runs to end");
            Error::from_message(
                ErrorKind::Busy,
                message.advise(", or raise {}", [Setting::MAX_QUEUED]),
            )
        })?;
        turn.is_running = true;
        Ok(turn)
    }

    fn join(&self, caller: Caller) -> Turn<'_> {
        let (sender, call) = oneshot::channel();
        let mut lines = lock(&self.lines);
        let came_at = lines.join(caller.clone(), sender);
        if lines.running < self.concurrency {
            lines.call_next();
        } else if lines.waiting > self.max_queued {
            lines.turn_one_away();
        }
        Turn { queue: self, caller, came_at, call, is_running: false }
    }

    pub(crate) fn session_place(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.session_places.clone().try_acquire_owned().map_err(|_| {
            let message =
                Message::from(format!("{} sessions are open; close one", self.max_sessions))
                    .advise(", or raise {}", [Setting::MAX_SESSIONS]);
            Error::from_message(ErrorKind::Busy, message)
        })
    }

    pub(crate) fn load(&self) -> Load {
        let Lines { running, waiting, .. } = *lock(&self.lines);
        let sessions = self.max_sessions - self.session_places.available_permits();
        Load { running, waiting, sessions }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let lines = &mut *lock(&self.queue.lines);
        let Some(line) = lines.by_caller.get_mut(&self.caller) else { return };
        let was_called = self.is_running || self.call.try_recv().is_ok();
        line.running -= usize::from(was_called);
        lines.waiting -= usize::from(line.waiting.remove(&self.came_at).is_some());
        if line.running == 0 && line.waiting.is_empty() {
            lines.by_caller.remove(&self.caller);
        }
        if was_called {
            lines.running -= 1;
            lines.call_next();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn join<'a>(queue: &'a Queue, caller: &str, count: usize) -> Vec<Turn<'a>> {
        (0..count).map(|_| queue.join(Some(caller.into()))).collect()
    }

    fn is_called(turn: &Turn<'_>) -> bool {
        !turn.call.is_empty()
    }

    #[test]
    fn a_small_caller_gets_the_next_turn_and_a_large_one_keeps_its_order() {
        let queue = Queue::new(2, 100, 1);
        let (mut large, small) = (join(&queue, "large", 50), join(&queue, "small", 1));
        large.remove(0);
        assert!(is_called(&small[0]) && !is_called(&large[1]));
        drop(small);
        assert!(is_called(&large[1]) && !is_called(&large[2]));
    }

    #[test]
    fn with_one_turn_callers_alternate() {
        let queue = Queue::new(1, 100, 1);
        let mut all = join(&queue, "a", 5);
        all.extend(join(&queue, "b", 2));
        let mut order = String::new();
        while let Some(at) = all.iter().position(is_called) {
            order += all.remove(at).caller.as_deref().unwrap();
        }
        assert_eq!(order, "aababaa");
    }

    #[test]
    fn a_full_queue_turns_away_the_newest_of_the_longest_line() {
        let queue = Queue::new(1, 3, 1);
        let mut all = join(&queue, "large", 5);
        all.extend(join(&queue, "small", 2));
        let is_refused = |turn: &mut Turn<'_>| {
            turn.call.is_empty()
                && turn.call.try_recv() == Err(oneshot::error::TryRecvError::Closed)
        };
        let refused: Vec<_> = all.iter_mut().map(is_refused).collect();
        assert_eq!(refused, [false, false, false, true, true, false, true]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_turn_is_lost_whoever_leaves(steps in prop::collection::vec((any::<bool>(), 0..9_usize), 0..80)) {
            let queue = Queue::new(2, 3, 1);
            let mut turns = Vec::new();
            for (joins, number) in steps {
                if joins {
                    turns.extend(join(&queue, &(number % 3).to_string(), 1));
                } else if number < turns.len() {
                    turns.remove(number);
                }
                let Load { running, waiting, .. } = queue.load();
                prop_assert_eq!(running, turns.iter().filter(|turn| is_called(turn)).count());
                prop_assert!(running <= 2 && waiting <= 3 && (waiting == 0 || running == 2));
            }
            drop(turns);
            prop_assert!(lock(&queue.lines).by_caller.is_empty());
            prop_assert_eq!(queue.load(), Load { running: 0, waiting: 0, sessions: 0 });
        }
    }
}
