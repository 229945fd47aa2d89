//! Runs untrusted Python in fresh, locked-down containers. Nothing here knows Docker.
//!
//! A [`Sandbox`] takes a [`Request`] and gives a [`RunResult`]. A [`Session`] keeps variables and
//! files from one request to the next. [`Sandbox::judge`] grades code against tests. A [`Workspace`]
//! has a shell, live files and background work. Containers come from a [`Backend`], such as the one
//! in `sandbox-docker`.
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
pub mod gateway;
pub mod workspace;

mod api;
mod bundle;
mod check;
mod link;
mod patience;
mod python;
mod sandbox;
mod schedule;
mod text;

pub use api::answer::Answer;
pub use api::displayed::Displayed;
pub use api::error::{Error, ErrorKind};
pub use api::exclusions::Exclusions;
pub use api::file::{InputFile, OutputFile};
pub use api::functions::{Call, FunctionError, Functions};
pub use api::json_request::{JsonRequest, ReplyTo};
pub use api::judgement::{Judgement, TestResult, Verdict};
pub use api::limits::Limits;
pub use api::out_dir::OutDir;
pub use api::output::Output;
pub use api::remedy::{Message, Remedy, Setting, Spelling};
pub use api::request::{Mode, Request};
pub use api::result::{Exception, Figure, RunResult, Status};
pub use api::submission::{Compare, Submission, Test};
pub use backend::Backend;
pub use backend::image::{Image, Recipe};
pub use check::{Check, Finding};
pub use python::describe::Description;
pub use python::session::Session;
pub use python::sessions::Sessions;
pub use sandbox::{Sandbox, SandboxBuilder};
pub use schedule::queue::Load;
pub use workspace::Workspace;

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
