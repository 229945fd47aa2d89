//! Runs untrusted Python in fresh, locked-down containers. Nothing here knows Docker.
//!
//! A [`Sandbox`] takes a [`Request`] and gives a [`RunResult`]. A [`Session`] keeps variables and
//! files from one request to the next. Containers come from a [`Backend`], such as the one in
//! `sandbox-docker`.
//!
//! ```no_run
//! use sandbox_core::{Backend, Error, Request, Sandbox};
//!
//! async fn total(backend: impl Backend) -> Result<u32, Error> {
//!     let sandbox = Sandbox::new(backend);
//!     let request = Request::new("sum(INPUT['xs'])").input(serde_json::json!({"xs": [1, 2, 3]}));
//!     sandbox.run(request).await?.result()
//! }
//! ```
//!
//! The code's failure is a result, and ours is an error: a timeout is `Ok`, with
//! [`Status::Timeout`], and an engine that cannot be reached is an [`Error`].

pub mod backend;

mod bundle;
mod classify;
mod confinement;
mod describe;
mod error;
mod exchange;
mod file;
mod guest;
mod image;
mod json;
mod limits;
mod note;
mod out_dir;
mod output;
mod pool;
mod program;
mod request;
mod result;
mod sandbox;
mod session;
mod source;
mod wire;

pub use backend::Backend;
pub use describe::Description;
pub use error::{Error, ErrorKind};
pub use file::{InputFile, OutputFile};
pub use image::{Image, Recipe};
pub use limits::Limits;
pub use out_dir::OutDir;
pub use output::Output;
pub use request::Request;
pub use result::{Exception, Figure, RunResult, Status};
pub use sandbox::{Sandbox, SandboxBuilder};
pub use session::Session;

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Property tests use one seed, so that a failure in CI can be repeated anywhere.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
