//! A tool-calling loop on the Responses API, and tools that need not trust the model: Python in a
//! sandbox, a shell and files in a workspace, and a text browser behind an allowlist. Nothing here
//! knows Docker.
//!
//! ```no_run
//! use agent_tools::{Agent, Error, OpenAi, RunPython};
//! use sandbox_core::{InputFile, Sandbox};
//!
//! async fn ask(sandbox: Sandbox) -> Result<Option<String>, Error> {
//!     let python = RunPython::builder(sandbox).files(InputFile::from_path("app.log")?).build().await?;
//!     let agent = Agent::analyst(OpenAi::builder().build()?, python);
//!     let outcome = agent.run("Which hour had the most errors?").await?;
//!     Ok(outcome.answer().map(String::from))
//! }
//! ```
//!
//! Implement [`Tool`] to add a tool of your own.

#[cfg(feature = "mcp")]
pub mod mcp;
pub mod settings;

mod agent;
mod allowlist;
mod analyst;
mod approval;
mod briefing;
mod browser;
mod builtin;
mod context;
mod conversation;
mod credentials;
mod declined;
mod error;
mod event;
mod http;
mod made;
mod model;
mod outcome;
#[cfg(feature = "mcp")]
mod outline;
mod pictures;
mod python;
mod quoted;
mod schema;
mod terminal;
mod tool;
mod toolset;
mod untrusted;
mod view;
mod workspace;

pub use agent::Agent;
pub use allowlist::Allowlist;
pub use approval::{Approval, ApproveActions, Approver, Decider, DenyAll, Question};
pub use async_trait::async_trait;
pub use browser::TextBrowser;
pub use builtin::BuiltinTool;
pub use context::Context;
pub use credentials::Credentials;
pub use declined::DeclinedLinks;
pub use error::{Error, ErrorKind};
pub use event::{Event, Transcript};
pub use model::{Model, OpenAi, OpenAiBuilder, Price};
pub use outcome::{Ending, Outcome, Usage};
pub use python::{Code, RunPython, RunPythonBuilder};
pub use quoted::quoted;
pub use sandbox_egress::{Refusal, Resolver};
pub use schemars;
pub use tool::{Tool, ToolError, ToolOutput};
pub use toolset::Toolset;
pub use untrusted::untrusted;

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Does work that may block on a thread of its own. A panic there is a panic here.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is ending, and will drop this task.
        Err(Err(_)) => std::future::pending().await,
    }
}
