//! Whether a sandbox is running, paused or gone, and the task that moves it between those.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sandbox_core::Workspace;
use tokio::{
    sync::{RwLock, RwLockReadGuard, mpsc, oneshot, watch},
    time::{Instant, sleep_until},
};

/// No phase lasts longer, so that its end can always be reckoned.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Running,
    Paused,
    Gone,
}

/// A phase, and when it began and will end.
#[derive(Debug, Clone, Copy)]
pub(super) struct Spell {
    pub(super) phase: Phase,
    pub(super) began: Timestamp,
    pub(super) ends: Timestamp,
    due: Instant,
}

impl Spell {
    fn new(phase: Phase, length: Duration) -> Self {
        let (began, length) = (Timestamp::now(), length.min(LONGEST));
        Self { phase, began, ends: began + length, due: Instant::now() + length }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Change {
    /// Runs for this long from now, if it is running.
    Timeout(Duration),
    /// Runs for at least this long from now.
    Resume(Duration),
    Pause,
    Kill,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Policy {
    pub(super) timeout: Duration,
    /// At its timeout it is paused, and not killed.
    pub(super) auto_pause: bool,
    /// A request to it resumes it.
    pub(super) auto_resume: bool,
    pub(super) keep_paused: Duration,
}

type Asked = (Change, oneshot::Sender<Phase>);

#[derive(Clone)]
pub(super) struct Life {
    pub(super) policy: Policy,
    spell: watch::Receiver<Spell>,
    changes: mpsc::Sender<Asked>,
    /// Is held for writing while it is frozen.
    awake: Arc<RwLock<()>>,
}

impl Life {
    /// Also gives the work of keeping it, which ends once the workspace has.
    pub(super) fn begin(workspace: Workspace, policy: Policy) -> (Self, impl Future<Output = ()>) {
        let (now, spell) = watch::channel(Spell::new(Phase::Running, policy.timeout));
        let (changes, asked) = mpsc::channel(1);
        let awake = Arc::<RwLock<()>>::default();
        let keeping = keep(workspace, policy, now, asked, awake.clone());
        (Self { policy, spell, changes, awake }, keeping)
    }

    /// Waits until it is not frozen, and keeps it so while the guard lasts, which must not be long.
    pub(super) async fn hold_awake(&self) -> RwLockReadGuard<'_, ()> {
        self.awake.read().await
    }

    pub(super) fn spell(&self) -> Spell {
        *self.spell.borrow()
    }

    /// Returns, once the change is made, the phase that it found.
    pub(super) async fn change(&self, change: Change) -> Phase {
        let (reply, found) = oneshot::channel();
        // If the keeper has ended, the reply is dropped.
        let _ = self.changes.send((change, reply)).await;
        found.await.unwrap_or(Phase::Gone)
    }

    /// Returns once it is paused or gone, with which.
    pub(super) async fn stopped(&self) -> Phase {
        let mut spell = self.spell.clone();
        let next = spell.wait_for(|spell| spell.phase != Phase::Running).await;
        next.map_or(Phase::Gone, |spell| spell.phase)
    }
}

/// One task makes every change, so none is left half made by a caller that hangs up.
async fn keep(
    workspace: Workspace,
    policy: Policy,
    now: watch::Sender<Spell>,
    mut asked: mpsc::Receiver<Asked>,
    awake: Arc<RwLock<()>>,
) {
    let mut frozen = None;
    loop {
        let Spell { phase, began, due, .. } = *now.borrow();
        let (change, reply) = tokio::select! {
            Some((change, reply)) = asked.recv() => (change, Some(reply)),
            () = workspace.ended() => (Change::Kill, None),
            () = sleep_until(due) => match phase {
                Phase::Running if policy.auto_pause => (Change::Pause, None),
                _ => (Change::Kill, None),
            },
        };
        let running = |length| Spell::new(Phase::Running, length);
        // Freezing and thawing fail only if the workspace is lost, which the next turn finds.
        match (change, phase) {
            (Change::Timeout(length), Phase::Running) => {
                now.send_replace(Spell { began, ..running(length) });
            }
            (Change::Resume(length), Phase::Running) if running(length).due > due => {
                now.send_replace(Spell { began, ..running(length) });
            }
            (Change::Resume(length), Phase::Paused) => {
                let _ = workspace.thaw().await;
                drop(frozen.take());
                now.send_replace(running(length));
            }
            (Change::Pause, Phase::Running) => {
                now.send_replace(Spell::new(Phase::Paused, policy.keep_paused));
                frozen = Some(awake.write().await);
                let _ = workspace.freeze().await;
            }
            (Change::Kill, _) => {
                now.send_replace(Spell::new(Phase::Gone, Duration::ZERO));
                workspace.close().await;
            }
            _ => {}
        }
        if let Some(reply) = reply {
            let _ = reply.send(phase);
        }
        if matches!(change, Change::Kill) {
            return;
        }
    }
}
