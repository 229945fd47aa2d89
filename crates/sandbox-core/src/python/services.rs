//! What the host answers while one program runs: its proxy, and its functions.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinSet;

use super::{
    bounds::MAX_CALLS_AT_ONCE,
    calls::Calls,
    order::{self, Door},
    program::Program,
};
use crate::{
    api::result::WordedNote,
    gateway::access::{Access, MAX_CONNECTIONS, Mark, PROXY_PORT},
    link::connection::Lanes,
};

/// Dropping it closes every connection and drops every call.
pub(super) struct Services {
    /// What the supervisor is to listen for, if anything.
    pub(super) order: Option<order::Services>,
    access: Option<(Access, Mark)>,
    calls: Option<Arc<Calls>>,
    tasks: JoinSet<()>,
}

impl Services {
    pub(super) fn start(lanes: &Lanes, program: &Program) -> Self {
        let mut tasks = JoinSet::new();
        // A context uses the proxy of its workspace.
        let proxy = program.access.as_ref().filter(|_| !program.is_context).map(|access| {
            let acceptor = lanes.listen(MAX_CONNECTIONS);
            let door = Door { listener: acceptor.number, most: MAX_CONNECTIONS };
            tasks.spawn(access.clone().serve(acceptor));
            door
        });
        let functions = &program.functions;
        let calls = (!functions.handlers.is_empty()).then(|| Calls::new(functions.clone()));
        let for_calls = calls.clone().map(|calls| {
            let acceptor = lanes.listen(MAX_CALLS_AT_ONCE);
            let door = Door { listener: acceptor.number, most: MAX_CALLS_AT_ONCE };
            tasks.spawn(calls.serve(acceptor));
            door
        });
        let order = (!tasks.is_empty()).then_some(order::Services {
            proxy,
            proxy_port: PROXY_PORT,
            calls: for_calls,
            max_wait_ms: functions.max_wait.as_millis(),
        });
        let access = program.access.as_ref().map(|access| (access.clone(), access.mark()));
        Self { order, access, calls, tasks }
    }

    pub(super) fn extra_time(&self) -> Duration {
        self.calls.as_ref().map_or(Duration::ZERO, |calls| calls.extra_time())
    }

    pub(super) fn stop(&mut self) {
        self.tasks.abort_all();
    }

    /// Stops them, and gives the gateway's notes.
    pub(super) fn into_notes(self) -> Vec<WordedNote> {
        self.access.map(|(access, mark)| access.notes_since(mark)).unwrap_or_default()
    }
}
