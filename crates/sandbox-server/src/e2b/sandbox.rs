//! One of E2B's sandboxes: a workspace, and what that protocol keeps beside it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use jiff::Timestamp;
use sandbox_core::{Error, Spelling, Workspace};

use super::{
    fault::Fault,
    kernel::Kernel,
    life::{Life, Phase},
    process::Process,
};
use crate::{secret::Secret, state::workspaces::InUse};

pub(super) const HOME: &str = "/home/user";
pub(super) const USER: &str = "user";

pub(super) struct Sandbox {
    /// It is also the workspace's.
    pub(super) id: String,
    /// Opens this sandbox, and no other.
    pub(super) token: Secret,
    pub(super) template: String,
    pub(super) metadata: BTreeMap<String, String>,
    pub(super) created: Timestamp,
    pub(super) life: Life,
    pub(super) open: InUse,
    pub(super) spelling: Spelling,
    /// The commands that are running.
    pub(super) processes: Mutex<HashMap<u32, Arc<Process>>>,
    /// Its contexts, the newest last.
    pub(super) kernels: Mutex<Vec<Arc<Kernel>>>,
}

impl Sandbox {
    pub(super) fn workspace(&self) -> &Workspace {
        &self.open.workspace
    }

    pub(super) fn fault(&self, error: Error) -> Fault {
        Fault::in_workspace(&error, self.spelling)
    }

    /// Returns once it is paused or gone, with what a request that is under way should be told.
    pub(super) async fn stopped(&self) -> Fault {
        not_running(self.life.stopped().await)
    }
}

pub(super) fn not_running(phase: Phase) -> Fault {
    Fault::gone(match phase {
        Phase::Paused => "it is paused, until `connect` resumes it",
        _ => "it was killed or lost, or reached its timeout",
    })
}

/// A relative path starts at the home folder, as does `~`.
pub(super) fn resolve(path: &str) -> String {
    let from_home = if path == "~" { "" } else { path.strip_prefix("~/").unwrap_or(path) };
    let start = if path.starts_with('/') { "" } else { HOME };
    let parts = start.split('/').chain(from_home.split('/'));
    format!("/{}", parts.filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_becomes_absolute() {
        for (given, expected) in [
            ("", HOME),
            (".", HOME),
            ("~", HOME),
            ("~/a", "/home/user/a"),
            ("~a", "/home/user/~a"),
            ("./a//b/", "/home/user/a/b"),
            ("link/../a", "/home/user/link/../a"),
            ("/", "/"),
            ("//tmp/./a", "/tmp/a"),
        ] {
            assert_eq!(resolve(given), expected);
        }
    }
}
