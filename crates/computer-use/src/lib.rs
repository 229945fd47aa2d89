//! A browser for computer-use models. Nothing here knows Docker.
//!
//! Playwright's driver and Chromium run in a container with no network. Their only way out is a
//! proxy in this process, which applies an [`Allowlist`](agent_tools::Allowlist). The host needs no
//! Node and no browser.
//!
//! ```no_run
//! use agent_tools::{Allowlist, Error};
//! use computer_use::{Action, Browser};
//!
//! async fn look(backend: impl sandbox_core::Backend) -> Result<Vec<u8>, Error> {
//!     let browser = Browser::launch(&backend, Allowlist::new().allow("example.com")?).await?;
//!     browser.goto(&"https://example.com/".parse().unwrap()).await?;
//!     browser.act(&Action::scroll((640, 400), 0, 300)).await?;
//!     let png = browser.screenshot().await?;
//!     browser.close().await;
//!     Ok(png)
//! }
//! ```
//!
//! An [`Operator`] puts a model in charge of a [`Browser`], with approvals and masking: by the
//! `computer` tool, as [`agent`] does, or by function tools. A [`Recorder`] writes a report.

mod action;
mod browser;
mod downloads;
mod driver;
mod fault;
mod inbox;
mod keys;
mod operator;
mod report;
mod secrecy;
mod snapshot;
mod stage;
mod tab;
mod tools;

pub use action::{Action, Button};
pub use browser::{Browser, BrowserBuilder};
pub use driver::recipe;
pub use operator::Operator;
pub use report::Recorder;
pub use tools::agent;

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
