//! Running Python in a container: from a request to a verdict.

mod bounds;
mod calls;
mod classify;
pub(crate) mod describe;
mod exchange;
pub(crate) mod executor;
mod json;
pub(crate) mod judge;
mod mail;
mod note;
mod order;
mod preload;
mod program;
mod reply;
pub(crate) mod runner;
mod services;
pub(crate) mod session;
mod session_state;
pub(crate) mod sessions;
mod source;
mod standing;
