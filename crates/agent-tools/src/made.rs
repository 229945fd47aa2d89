//! A file that a tool's call made, and where it can be had.

use std::{
    panic::AssertUnwindSafe,
    path::PathBuf,
    sync::{Arc, Weak},
};

use sandbox_core::Session;

/// A tool's output holds one, and is unwind safe. A session that panics reports its state as lost.
pub(crate) type SharedSession = Arc<AssertUnwindSafe<Session>>;

#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "mcp"), expect(dead_code, reason = "only a server offers files"))]
pub(crate) struct Made {
    /// Its path in the working directory.
    pub(crate) name: String,
    pub(crate) size: u64,
    pub(crate) place: Kept,
}

#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "mcp"), expect(dead_code, reason = "only a server offers files"))]
pub(crate) enum Kept {
    /// The path is absolute.
    OnHost(PathBuf),
    /// `is_there` is dead once the session has lost the files that it had then.
    InSession { name: String, session: SharedSession, is_there: Weak<()> },
}
