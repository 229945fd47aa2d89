//! Who runs now, who waits, and who is turned away.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Error, ErrorKind, Message, Setting};

pub(crate) struct Queue {
    running: Semaphore,
    /// Those that run and those that wait.
    admitted: Semaphore,
}

/// The right to run, until it is dropped.
pub(crate) struct Turn<'a> {
    _permits: [SemaphorePermit<'a>; 2],
}

impl Queue {
    pub(crate) fn new(concurrency: usize, max_queued: usize) -> Self {
        Self {
            running: Semaphore::new(concurrency),
            admitted: Semaphore::new(concurrency + max_queued),
        }
    }

    /// Turns are given in the order in which they were asked for.
    pub(crate) async fn turn(&self) -> Result<Turn<'_>, Error> {
        let admitted = self.admitted.try_acquire().map_err(|_| {
            let message = Message::from("the sandbox's queue is full; wait for runs to end");
            Error::from_message(
                ErrorKind::Busy,
                message.advise(", or raise {}", [Setting::MAX_QUEUED]),
            )
        })?;
        let running = self.running.acquire().await.map_err(|_| Error::closed())?;
        Ok(Turn { _permits: [admitted, running] })
    }
}
