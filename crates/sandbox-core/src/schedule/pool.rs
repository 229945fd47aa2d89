//! Containers started ahead of time, each handed out once.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Error, ErrorKind, Limits, lock,
    schedule::guest::{Guest, Launcher},
};

/// An engine that fails is tried again after each of these pauses. No code has been sent yet.
const RETRIES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(1000)];

struct Slot {
    limits: Limits,
    guest: Prospect,
}

enum Prospect {
    Idle(Box<Guest>),
    /// The channel closes when the launch has ended.
    Starting(JoinHandle<Result<Guest, Error>>, watch::Receiver<()>),
}

impl Prospect {
    fn is_ready(&self) -> bool {
        match self {
            Self::Idle(_) => true,
            Self::Starting(task, _) => task.is_finished(),
        }
    }

    fn launch_channel(&self) -> Option<watch::Receiver<()>> {
        match self {
            Self::Idle(_) => None,
            Self::Starting(_, channel) => Some(channel.clone()),
        }
    }

    async fn get(self) -> Result<Guest, Error> {
        match self {
            Self::Idle(guest) => Ok(*guest),
            Self::Starting(task, _) => task.await.unwrap_or_else(|_| Err(Error::closed())),
        }
    }
}

pub(crate) struct Pool {
    launcher: Arc<Launcher>,
    capacity: usize,
    slots: Mutex<VecDeque<Slot>>,
    /// Counts the requests that are waiting for a container.
    waiting: TaskTracker,
}

impl Pool {
    pub(crate) fn new(launcher: Launcher, capacity: usize) -> Self {
        let (slots, waiting) = Default::default();
        Self { launcher: Arc::new(launcher), capacity, slots, waiting }
    }

    pub(crate) fn closing(&self) -> &CancellationToken {
        &self.launcher.closing
    }

    /// Gives a live guest with these limits: a warm one, or else one that is on its way, or else a
    /// new one. It has run no code, unless it `may_be_used`.
    pub(crate) async fn take(&self, limits: Limits, may_be_used: bool) -> Result<Guest, Error> {
        let _waiting = self.waiting.token();
        while let Some(prospect) = self.claim(&limits, may_be_used) {
            match prospect.get().await {
                Ok(mut guest) => {
                    if guest.is_alive().await {
                        return Ok(guest);
                    }
                    tracing::debug!("a warm container was lost");
                    self.discard_all();
                }
                Err(error) => tracing::debug!(%error, "a warm container failed to start"),
            }
        }
        let mut pauses = RETRIES.into_iter();
        loop {
            let began = tokio::time::Instant::now();
            let launched = self.start(limits).get().await;
            let passing = launched.as_ref().is_err_and(|e| e.kind() == ErrorKind::Unavailable);
            match pauses.next() {
                Some(pause) if passing && began.elapsed().as_secs() < 10 => {
                    tokio::time::sleep(pause).await;
                }
                _ => return launched,
            }
        }
    }

    pub(crate) fn is_waited_on(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn claim(&self, limits: &Limits, may_be_used: bool) -> Option<Prospect> {
        let mut slots = lock(&self.slots);
        let suits = |slot: &Slot| {
            let used = matches!(&slot.guest, Prospect::Idle(guest) if guest.runs > 0);
            slot.limits.same_container(limits) && (may_be_used || !used)
        };
        let ready = slots.iter().position(|slot| suits(slot) && slot.guest.is_ready());
        let at = ready.or_else(|| slots.iter().position(suits))?;
        slots.remove(at).map(|slot| slot.guest)
    }

    /// The launch is a task of its own, so that a caller who gives up does not cut short the
    /// building of an image. If nobody takes the guest, it is dropped, and so removed.
    fn start(&self, limits: Limits) -> Prospect {
        let launcher = self.launcher.clone();
        let (waiting, (ended, ending)) = (self.waiting.clone(), watch::channel(()));
        let task = self.launcher.alive.spawn(async move {
            let _ended = ended;
            let closing = &launcher.closing;
            if closing.is_cancelled() {
                return Err(Error::closed());
            }
            let mut launch = std::pin::pin!(launcher.launch(limits, || !waiting.is_empty()));
            // Abandoning a launch would leave its container to be removed later, after shutdown.
            let grace = closing.cancelled().then(|()| tokio::time::sleep(Duration::from_secs(2)));
            tokio::select! {
                launched = &mut launch => launched,
                () = grace => Err(Error::closed()),
            }
        });
        Prospect::Starting(task, ending)
    }

    /// Starts guests with these limits: enough to fill the pool, or if it is full of other kinds,
    /// one in place of the oldest.
    pub(crate) fn replenish(&self, limits: Limits) {
        if self.capacity == 0 || self.closing().is_cancelled() {
            return;
        }
        let mut slots = lock(&self.slots);
        if slots.len() >= self.capacity && !slots.iter().any(|s| s.limits.same_container(&limits)) {
            slots.pop_front();
        }
        while slots.len() < self.capacity {
            slots.push_back(Slot { limits, guest: self.start(limits) });
        }
    }

    /// Whatever has cost us one container has often taken all, and each could cost a long wait.
    pub(crate) fn discard_all(&self) {
        lock(&self.slots).clear();
    }

    /// Takes back a guest that is fit for another run.
    pub(crate) fn put_back(&self, guest: Guest) {
        let mut slots = lock(&self.slots);
        if !self.closing().is_cancelled() {
            slots.push_back(Slot { limits: guest.limits, guest: Prospect::Idle(Box::new(guest)) });
        }
        if slots.len() > self.capacity {
            slots.pop_front();
        }
    }

    /// Fills the pool, and waits until it is ready.
    pub(crate) async fn warm_up(&self, limits: Limits) -> Result<(), Error> {
        let first = match self.claim(&limits, true) {
            Some(prospect) => prospect,
            None => self.start(limits),
        };
        self.put_back(first.get().await?);
        self.replenish(limits);
        let starting: Vec<_> =
            lock(&self.slots).iter().filter_map(|slot| slot.guest.launch_channel()).collect();
        for mut ending in starting {
            let _closed = ending.changed().await;
        }
        Ok(())
    }

    /// Returns once every container is gone.
    pub(crate) async fn close(&self) {
        self.closing().cancel();
        self.discard_all();
        self.launcher.alive.close();
        self.launcher.alive.wait().await;
    }
}
