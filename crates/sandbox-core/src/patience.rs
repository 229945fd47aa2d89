//! Time limits that count only the time for which this process was able to listen.
//!
//! After Ctrl-Z, or a long block on a full pipe, every ordinary timer fires at once, before the
//! answers that came meanwhile have been read. Here a pause of any length costs one tick.

use std::{pin::Pin, time::Duration};

use tokio::time::{Instant, Sleep, sleep};

const TICK: Duration = Duration::from_millis(500);

/// How much longer we will wait.
#[derive(Debug)]
pub(crate) struct Patience {
    /// What is left after the tick that is running.
    left: Duration,
    tick: Pin<Box<Sleep>>,
}

impl Patience {
    pub(crate) fn new(allowed: Duration) -> Self {
        let first = allowed.min(TICK);
        Self { left: allowed - first, tick: Box::pin(sleep(first)) }
    }

    pub(crate) fn extend(&mut self, more: Duration) {
        self.left = self.left.saturating_add(more);
    }

    pub(crate) fn cut_to(&mut self, most: Duration) {
        self.left = self.left.min(most);
    }

    /// Gives `None` if patience runs out first. Cancelling this loses no time that was counted.
    pub(crate) async fn wait_for<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.run_out() => None,
        }
    }

    async fn run_out(&mut self) {
        loop {
            self.tick.as_mut().await;
            if self.left.is_zero() {
                return;
            }
            let next = self.left.min(TICK);
            self.left -= next;
            self.tick.as_mut().reset(Instant::now() + next);
        }
    }
}

/// Gives `None` if `work` takes longer than `allowed`. Time for which this process was stopped
/// does not count.
pub fn patiently<T>(
    allowed: Duration,
    work: impl Future<Output = T>,
) -> impl Future<Output = Option<T>> {
    // Each async function that it passes through would otherwise double the size of the future.
    let work = Box::pin(work);
    async move { Patience::new(allowed).wait_for(work).await }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pause_costs_one_tick_and_waiting_costs_its_time() {
        let mut patience = Patience::new(10 * TICK);
        tokio::time::advance(1000 * TICK).await;
        let woke = Instant::now();
        assert_eq!(patience.wait_for(pending::<()>()).await, None);
        assert_eq!(woke.elapsed(), 9 * TICK);
    }
}
