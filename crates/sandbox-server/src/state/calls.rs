//! Calls of host functions that wait for a caller's reply.

use std::{collections::HashMap, sync::Mutex};

use sandbox_core::FunctionError;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use crate::{lock, secret::random_id};

/// There is no value if it is null.
pub(crate) type Outcome = Result<Option<Box<RawValue>>, FunctionError>;

#[derive(Default)]
pub(crate) struct Calls(Mutex<HashMap<String, oneshot::Sender<Outcome>>>);

/// A call, which is forgotten when this is dropped.
pub(crate) struct Waiting<'a> {
    calls: &'a Calls,
    pub(crate) id: String,
    pub(crate) outcome: oneshot::Receiver<Outcome>,
}

impl Calls {
    pub(crate) fn begin(&self) -> Result<Waiting<'_>, sandbox_core::Error> {
        let (id, (sender, outcome)) = (random_id()?, oneshot::channel());
        lock(&self.0).insert(id.clone(), sender);
        Ok(Waiting { calls: self, id, outcome })
    }

    /// Returns false if no such call is waiting.
    pub(crate) fn finish(&self, id: &str, outcome: Outcome) -> bool {
        lock(&self.0).remove(id).is_some_and(|sender| sender.send(outcome).is_ok())
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        lock(&self.calls.0).remove(&self.id);
    }
}
