//! Bounds the bytes of one run, and the idle time of each of its connections.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use sandbox_core::gateway::Connection;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::{
    io::{InspectReader, InspectWriter},
    sync::CancellationToken,
};

use super::notes::Notes;

#[derive(Clone)]
pub(super) struct Meter {
    megabytes: u64,
    idle_timeout: Duration,
    passed: Arc<AtomicU64>,
    spent: CancellationToken,
    notes: Notes,
}

impl Meter {
    pub(super) fn new(megabytes: u64, idle_timeout: Duration, notes: Notes) -> Self {
        let (passed, spent) = Default::default();
        Self { megabytes, idle_timeout, passed, spent, notes }
    }

    /// Gives the connection to `serve`, and drops that at a limit.
    pub(super) async fn watch<F: Future>(
        &self,
        connection: Box<dyn Connection>,
        serve: impl FnOnce(Box<dyn Connection>) -> F,
    ) {
        let (last_byte, meter) = (watch::Sender::new(Instant::now()), self.clone());
        let active = last_byte.subscribe();
        let count = move |bytes: &[u8]| {
            last_byte.send_replace(Instant::now());
            meter.count(bytes.len() as u64);
        };
        let counted = InspectReader::new(InspectWriter::new(connection, count.clone()), count);
        let idle = async {
            let silence = || active.borrow().elapsed();
            while let Some(left) = self.idle_timeout.checked_sub(silence()).filter(|t| !t.is_zero())
            {
                sleep(left).await;
            }
        };
        tokio::select! {
            biased;
            () = self.spent.cancelled() => self.notes.over_transfer(self.megabytes),
            _ = serve(Box::new(counted)) => {}
            () = idle => self.notes.idle(self.idle_timeout),
        }
    }

    fn count(&self, bytes: u64) {
        if self.passed.fetch_add(bytes, Relaxed) + bytes > self.megabytes.saturating_mul(1 << 20) {
            self.spent.cancel();
        }
    }
}
