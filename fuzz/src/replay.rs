//! A backend whose guest boots soundly, and then says the fuzzer's bytes.

use sandbox_core::{
    Backend, Error,
    backend::{Control, Ending, Launch, Process},
};
use serde_json::json;
use tokio::io::{AsyncWriteExt, duplex, sink};

/// Those of a sound confinement.
fn facts(launch: &Launch) -> Vec<u8> {
    let mount = |place| json!({"place": place, "in_memory": true, "no_exec": true, "bytes": 1});
    let writable: Vec<_> = launch.scratch.folders().iter().map(mount).collect();
    let facts = json!({
        "pid": 1, "uid": 1, "capabilities": false, "no_new_privileges": true, "seccomp": true,
        "user_namespaces": false, "writable": writable, "network": false, "memory_bytes": 1,
        "swap": false, "pids": 1, "milli_cpus": 1,
    });
    facts.to_string().into()
}

#[derive(Debug)]
pub struct Replay(pub Vec<u8>);

#[async_trait::async_trait]
impl Backend for Replay {
    async fn launch(&self, launch: &Launch) -> Result<Process, Error> {
        let ((mut say, stdout), bytes) = (duplex(4096), self.0.clone());
        let facts = facts(launch);
        tokio::spawn(async move {
            let length = (facts.len() as u32).to_be_bytes();
            say.write_all(&[b"\0atlas-guest\0b\0\0\0\x01", &length[..], &facts].concat()).await?;
            // The clock is paused, so this ends once the host has opened its lanes and is waiting.
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            say.write_all(&bytes).await
        });
        Ok(Process::new(sink(), stdout, Replay(Vec::new())))
    }

    fn cpus(&self) -> usize {
        1
    }
}

#[async_trait::async_trait]
impl Control for Replay {
    async fn kill(&mut self) {}

    async fn ending(&self) -> Ending {
        Ending::default()
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(work)
}
