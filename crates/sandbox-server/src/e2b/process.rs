//! A command that is running. It outlives the request that started it.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use sandbox_core::workspace::{Child, Lane};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Config {
    pub(super) cmd: String,
    pub(super) args: Vec<String>,
    pub(super) envs: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cwd: Option<String>,
}

pub(super) struct Process {
    pub(super) child: Child,
    pub(super) config: Config,
    pub(super) tag: Option<String>,
    pub(super) has_terminal: bool,
    /// There is none if it was not asked for, or has been closed.
    pub(super) stdin: Mutex<Option<Lane>>,
    /// How much of its stdout, and of its stderr, some caller has been sent.
    pub(super) sent: [AtomicU64; 2],
}
