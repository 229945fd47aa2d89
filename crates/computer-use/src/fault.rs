//! How a call to the browser can go wrong, before we know whether the browser is lost.

use std::time::Duration;

use futures_util::FutureExt;
use sandbox_core::backend::patiently;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub(crate) enum Fault {
    /// The driver gave an error, perhaps because Chromium has crashed.
    Driver(playwright_rs::Error),
    /// What was asked cannot be done, for this reason.
    Refused(String),
    TimedOut,
}

impl From<playwright_rs::Error> for Fault {
    fn from(error: playwright_rs::Error) -> Self {
        Self::Driver(error)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Driver(error.into())
    }
}

pub(crate) fn refused<T>(why: impl Into<String>) -> Result<T> {
    Err(Fault::Refused(why.into()))
}

pub(crate) fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    patiently(limit, call).map(|outcome| outcome.unwrap_or(Err(Fault::TimedOut)))
}
