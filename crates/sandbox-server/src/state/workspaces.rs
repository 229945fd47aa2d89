//! The workspaces that are open, by id, until they are closed or expire.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Deref,
    sync::{Arc, Mutex},
    time::Duration,
};

use sandbox_core::{Error, Workspace};
use tokio::time::{Instant, sleep};

use crate::{lock, secret::random_id};

pub(crate) struct Open {
    pub(crate) workspace: Workspace,
    /// Variables for each of its commands.
    pub(crate) environment: BTreeMap<String, String>,
    last_used: Mutex<Instant>,
}

/// Keeps a workspace from expiring. Its idle time counts from when the last of these is dropped.
pub(crate) struct InUse(Arc<Open>);

impl Deref for InUse {
    type Target = Open;

    fn deref(&self) -> &Open {
        &self.0
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        *lock(&self.last_used) = Instant::now();
    }
}

pub(crate) struct Table {
    by_id: Mutex<HashMap<String, Arc<Open>>>,
    pub(crate) idle: Duration,
}

impl Table {
    pub(crate) fn new(idle: Duration) -> Self {
        Self { by_id: Mutex::default(), idle }
    }

    pub(crate) fn add(
        &self,
        workspace: Workspace,
        environment: BTreeMap<String, String>,
    ) -> Result<(String, InUse), Error> {
        let (id, last_used) = (random_id()?, Mutex::new(Instant::now()));
        let open = Arc::new(Open { workspace, environment, last_used });
        lock(&self.by_id).insert(id.clone(), open.clone());
        Ok((id, InUse(open)))
    }

    pub(crate) fn find(&self, id: &str) -> Option<InUse> {
        lock(&self.by_id).get(id).cloned().map(InUse)
    }

    pub(crate) fn remove(&self, id: &str) {
        lock(&self.by_id).remove(id);
    }

    pub(crate) fn count(&self) -> usize {
        lock(&self.by_id).len()
    }

    /// Never returns. A workspace ends when it is dropped.
    pub(crate) async fn keep_expiring(&self) {
        let is_wanted = |open: &Arc<Open>| {
            Arc::strong_count(open) > 1 || lock(&open.last_used).elapsed() < self.idle
        };
        loop {
            sleep((self.idle / 4).clamp(Duration::from_millis(50), Duration::from_secs(10))).await;
            lock(&self.by_id).retain(|_, open| is_wanted(open));
        }
    }
}
