//! Sessions by name, in memory that does not grow with the number of names.

use std::{
    collections::HashMap,
    fmt,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex},
};

use super::{executor::Executor, judge::judge, session::Session, session_state::Record};
use crate::{Answer, JsonRequest, Judgement, RunResult, api::json_request::Work, lock};

/// The records of at least so many sessions without a container are kept, and of twice that at most.
const REMEMBERED: usize = 8192;
const FILTER_BITS: usize = 1 << 23;

/// Answers requests that may name a session. Made by [`Sandbox::sessions`](crate::Sandbox::sessions).
///
/// A session starts when its name is first seen. If it has expired, or its first step was refused,
/// the next step that runs is told so.
pub struct Sessions {
    executor: Arc<Executor>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Those that have a container or a request.
    open: HashMap<String, Arc<Session>>,
    dormant: Dormant,
}

/// Sessions that were never closed and have no container, by the hash of their names.
#[derive(Default)]
struct Dormant {
    hasher: RandomState,
    newer: HashMap<u64, Record>,
    older: HashMap<u64, Record>,
    /// A Bloom filter of those whose records were dropped. It is empty until one is.
    forgotten: Vec<u8>,
}

impl Sessions {
    pub(crate) fn new(executor: Arc<Executor>) -> Self {
        Self { executor, table: Mutex::default() }
    }

    /// Runs a request, as a step if it names a session, or judges it if it has tests. Whatever goes
    /// wrong is in the answer.
    pub async fn answer(&self, json: &JsonRequest) -> Answer {
        let outcome = match (&json.work, json.session()) {
            (Work::Judge(submission), _) => {
                let judged = async { judge(&self.executor, submission.clone()?).await };
                return Answer::Judged(judged.await.unwrap_or_else(Judgement::from));
            }
            (Work::Run(request), Some(name)) => {
                self.find(name).step(request.clone(), json.closes()).await
            }
            (Work::Run(request), None) => async { self.executor.run(request.clone()?).await }.await,
        };
        Answer::Run(Box::new(outcome.unwrap_or_else(RunResult::from)))
    }

    /// Ends the session of this name once its earlier steps have ended. That takes no turn.
    pub async fn close(&self, name: &str) {
        self.find(name).reset().await;
    }

    /// Whether the session of this name has a container, or is running a step.
    pub fn is_open(&self, name: &str) -> bool {
        lock(&self.table).open.get(name).is_some_and(|session| dormant(session).is_none())
    }

    fn find(&self, name: &str) -> Arc<Session> {
        let Table { open, dormant: records } = &mut *lock(&self.table);
        if let Some(session) = open.get(name) {
            return session.clone();
        }
        open.retain(|name, session| {
            dormant(session).map(|record| records.insert(name, record)).is_none()
        });
        let session = Arc::new(Session::resumed(self.executor.clone(), records.take(name)));
        open.insert(name.to_owned(), session.clone());
        session
    }
}

/// Gives the record of a session that has no container and that nobody is using.
fn dormant(session: &Arc<Session>) -> Option<Record> {
    session.state.try_lock().ok()?.dormant().filter(|_| Arc::strong_count(session) == 1)
}

/// Where in the filter a name's two bits are.
fn bits_of(key: u64) -> [(usize, u8); 2] {
    [key, key >> 32].map(|half| half as usize % FILTER_BITS).map(|bit| (bit / 8, 1 << (bit % 8)))
}

impl Dormant {
    fn insert(&mut self, name: &str, record: Record) {
        if record == Record::default() {
            return;
        }
        if self.newer.len() == REMEMBERED {
            let dropped = std::mem::replace(&mut self.older, std::mem::take(&mut self.newer));
            for (byte, bit) in dropped.into_keys().flat_map(bits_of) {
                self.forgotten.resize(FILTER_BITS / 8, 0);
                self.forgotten[byte] |= bit;
            }
        }
        self.newer.insert(self.hasher.hash_one(name), record);
    }

    fn take(&mut self, name: &str) -> Record {
        let key = self.hasher.hash_one(name);
        let is_set =
            |(byte, bit): (usize, u8)| self.forgotten.get(byte).is_some_and(|b| b & bit != 0);
        match self.newer.remove(&key).or_else(|| self.older.remove(&key)) {
            Some(record) => record,
            None if bits_of(key).into_iter().all(is_set) => Record::MAY_BE_FORGOTTEN,
            None => Record::default(),
        }
    }
}

impl fmt::Debug for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sessions").finish_non_exhaustive()
    }
}
