//! An HTTP server for a [`Sandbox`](sandbox_core::Sandbox) and its workspaces. Nothing here knows
//! an engine.
//!
//! ```no_run
//! # async fn example(backend: impl sandbox_core::Backend + Clone) -> Result<(), sandbox_core::Error> {
//! use sandbox_core::{Sandbox, Workspace};
//! use sandbox_server::Server;
//!
//! let (sandbox, workspaces) = (Sandbox::new(backend.clone()), Workspace::builder().pool(backend)?);
//! let server = Server::builder(sandbox, workspaces).bind("127.0.0.1:0").await?;
//! println!("{} {}", server.url(), server.token());
//! server.serve(std::future::pending()).await;
//! # Ok(()) }
//! ```
//!
//! The routes are described by the server's own `/openapi.json`.

mod api;
mod ceilings;
mod connections;
mod e2b;
mod http;
mod mcp;
mod problem;
mod routes;
mod sandbox_fusion;
mod secret;
mod server;
mod state;

pub use ceilings::Ceilings;
pub use e2b::E2b;
pub use server::{Server, ServerBuilder};

/// The settings that this crate's messages point at.
pub mod settings {
    use sandbox_core::Setting;

    /// The address to listen at.
    pub const ADDRESS: Setting = Setting::new("address");
    /// The bearer token.
    pub const TOKEN: Setting = Setting::new("token");
    /// The images that a request may name.
    pub const IMAGES: Setting = Setting::new("images");
    /// The templates that E2B's clients may name.
    pub const E2B_TEMPLATES: Setting = Setting::new("E2b::template");
    /// The ceiling on wall time.
    pub const CEILING_TIMEOUT: Setting = Setting::new("Ceilings::timeout");
    /// The ceiling on memory.
    pub const CEILING_MEMORY: Setting = Setting::new("Ceilings::memory_mb");
    /// The ceiling on scratch.
    pub const CEILING_SCRATCH: Setting = Setting::new("Ceilings::scratch_mb");
    /// The ceiling on output.
    pub const CEILING_OUTPUT: Setting = Setting::new("Ceilings::output_chars");
    /// The ceiling on a request's body.
    pub const CEILING_BODY: Setting = Setting::new("Ceilings::body_mb");
}

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
