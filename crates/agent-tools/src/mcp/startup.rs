//! Makes the tools in the background, so that no request waits for longer than its client will.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use sandbox_core::ErrorKind as Sandbox;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, ErrorKind, Toolset, lock, settings::FOR_MODEL};

/// Clients commonly give up on a request after 60 s.
const LISTING_WAIT: Duration = Duration::from_secs(30);
const BUILD_WAIT: Duration = Duration::from_secs(25);
const LOOK_EVERY: Duration = Duration::from_millis(100);

type Making = Pin<Box<dyn Future<Output = Result<Toolset, Error>> + Send>>;

pub(super) struct Maker {
    pub(super) make: Box<dyn Fn() -> Making + Send + Sync>,
    pub(super) outline: Option<Toolset>,
    pub(super) building: Box<dyn Fn() -> Option<String> + Send + Sync>,
}

#[derive(Clone)]
enum State {
    NotBegun,
    /// With the failure of the attempt before.
    Making(Option<Error>),
    Made(Result<Toolset, Error>),
}

pub(super) enum Listing {
    Real(Toolset),
    Outline(Toolset),
}

pub(super) struct Startup {
    maker: Maker,
    state: Arc<watch::Sender<State>>,
    attempt: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Startup {
    pub(super) fn new(maker: Maker) -> Self {
        let state = Arc::new(watch::Sender::new(State::NotBegun));
        Self { maker, state, attempt: Mutex::default() }
    }

    /// A wrong setting is an error even if there is an outline, since no waiting will mend it.
    pub(super) async fn for_listing(&self) -> Result<Listing, Error> {
        let outline = self.maker.outline.clone();
        let is_late = |waited| waited > LISTING_WAIT || self.building().is_some();
        match self.made_unless(|waited| outline.is_some() && is_late(waited)).await {
            Some(Ok(tools)) => Ok(Listing::Real(tools)),
            Some(Err(error)) if outline.is_none() || is_in_settings(&error) => Err(error),
            _ => Ok(Listing::Outline(outline.unwrap_or_default())),
        }
    }

    /// An error is what the model is told.
    pub(super) async fn for_call(&self) -> Result<Toolset, String> {
        let cause = |error: &Error| error.message().spelled(FOR_MODEL);
        match self.made_unless(|waited| waited > BUILD_WAIT && self.building().is_some()).await {
            Some(Ok(tools)) => Ok(tools),
            Some(Err(error)) => Err(format!(
                "The sandbox cannot start, so nothing was run: {}. Tell the user, and call again \
                 once that is mended.",
                cause(&error)
            )),
            None => {
                let earlier = match &*self.state.borrow() {
                    State::Making(Some(error)) => {
                        format!(" The attempt before this one failed: {}.", cause(error))
                    }
                    _ => String::new(),
                };
                Err(format!(
                    "The sandbox's image is being built ({}), so nothing was run. That happens \
                     once, and takes some minutes. Tell the user, and call again.{earlier}",
                    self.building().unwrap_or_default()
                ))
            }
        }
    }

    /// How far the build of an image has come, if the tools are waiting for one.
    pub(super) fn building(&self) -> Option<String> {
        let is_making = matches!(*self.state.borrow(), State::Making(_));
        is_making.then(|| (self.maker.building)()).flatten()
    }

    /// Ends with true once the tools are made, and with false if the server ends first.
    pub(super) fn when_made(&self) -> impl Future<Output = bool> + use<> {
        let mut state = self.state.subscribe();
        async move { state.wait_for(|state| matches!(state, State::Made(Ok(_)))).await.is_ok() }
    }

    async fn made_unless(
        &self,
        gives_up: impl Fn(Duration) -> bool,
    ) -> Option<Result<Toolset, Error>> {
        let (began, mut state) = (Instant::now(), self.state.subscribe());
        self.begin();
        loop {
            if let State::Made(made) = &*state.borrow_and_update() {
                return Some(made.clone());
            }
            if gives_up(began.elapsed()) {
                return None;
            }
            let _ = timeout(LOOK_EVERY, state.changed()).await;
        }
    }

    /// Starts an attempt, unless one has succeeded or is under way.
    fn begin(&self) {
        let mut attempt = lock(&self.attempt);
        let earlier = match &*self.state.borrow() {
            State::NotBegun => None,
            State::Made(Err(error)) => Some(error.clone()),
            State::Making(_) | State::Made(Ok(_)) => return,
        };
        self.state.send_replace(State::Making(earlier));
        let making = AbortOnDropHandle::new(tokio::spawn((self.maker.make)()));
        let state = self.state.clone();
        *attempt = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let made = making.await.unwrap_or_else(|panic| Err(Error::invalid(panic.to_string())));
            state.send_replace(State::Made(made));
        })));
    }
}

fn is_in_settings(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Sandbox(kind) => matches!(
            kind,
            Sandbox::InvalidInput
                | Sandbox::InputTooLarge
                | Sandbox::ImageMissing
                | Sandbox::ImageUnusable
                | Sandbox::Io
                | Sandbox::Os
        ),
        kind => kind == ErrorKind::InvalidInput,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    /// Each attempt builds for a minute, and the first one fails.
    fn slow() -> Startup {
        let attempts = AtomicUsize::new(0);
        let make = move || -> Making {
            let is_first = attempts.fetch_add(1, Relaxed) == 0;
            Box::pin(async move {
                tokio::time::sleep(Duration::from_secs(60)).await;
                let failure = sandbox_core::Error::new(Sandbox::Unavailable, "no room on the disk");
                if is_first { Err(failure.into()) } else { Ok(Toolset::new()) }
            })
        };
        let building = Box::new(|| Some("Installing".to_owned()));
        Startup::new(Maker { make: Box::new(make), outline: Some(Toolset::new()), building })
    }

    #[tokio::test(start_paused = true)]
    async fn a_build_that_fails_between_calls_is_reported_and_tried_again() {
        let startup = slow();
        assert!(matches!(startup.for_listing().await, Ok(Listing::Outline(_))));
        let first = startup.for_call().await.unwrap_err();
        assert!(first.contains("being built (Installing)") && !first.contains("failed"), "{first}");
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert!(startup.for_call().await.unwrap_err().contains("failed: no room on the disk"));
        assert!(startup.when_made().await);
        assert!(matches!(startup.for_listing().await, Ok(Listing::Real(_))));
        assert_eq!(startup.building(), None);
    }
}
