//! What every guest here has in common.

use sandbox_core::backend::{Control, Ending, Launch};
use serde_json::json;

pub fn frame(kind: u8, lane: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let payload = payload.as_ref();
    [&[kind], &lane.to_be_bytes()[..], &(payload.len() as u32).to_be_bytes(), payload].concat()
}

/// The greeting, and the facts of a sound confinement.
pub fn boot(launch: &Launch) -> Vec<u8> {
    let mount = |place| json!({"place": place, "in_memory": true, "no_exec": true, "bytes": 1});
    let writable: Vec<_> = launch.scratch.folders().iter().map(mount).collect();
    let facts = json!({
        "pid": 1, "uid": 1, "capabilities": false, "no_new_privileges": true, "seccomp": true,
        "user_namespaces": false, "writable": writable, "network": false, "memory_bytes": 1,
        "swap": false, "pids": 1, "milli_cpus": 1,
    });
    [b"\0atlas-guest\0".into(), frame(b'b', 1, facts.to_string())].concat()
}

/// The control of a guest that is no process.
pub struct Harmless;

#[async_trait::async_trait]
impl Control for Harmless {
    async fn kill(&mut self) {}

    async fn ending(&self) -> Ending {
        Ending::default()
    }
}
