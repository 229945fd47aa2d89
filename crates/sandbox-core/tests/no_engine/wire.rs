//! The guest's end of a link, written apart from the code under test.

use std::io;

use sandbox_core::backend::{Control, Process};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

pub const OPEN: u8 = 0;
pub const CLOSE: u8 = 3;
pub const FACTS: &str = r#"{"pid": 1, "uid": 65534, "capabilities": false, "no_new_privileges": true,
    "seccomp": true, "user_namespaces": false, "network": false, "memory_bytes": 1, "swap": false,
    "pids": 1, "milli_cpus": 1}"#;

pub fn frame(kind: u8, lane: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let payload = payload.as_ref();
    [&[kind], &lane.to_be_bytes()[..], &(payload.len() as u32).to_be_bytes(), payload].concat()
}

pub struct Wire {
    pub hear: DuplexStream,
    pub say: DuplexStream,
}

impl Wire {
    pub fn new(control: impl Control) -> (Self, Process) {
        let ((stdin, hear), (say, stdout)) = (duplex(1 << 20), duplex(1 << 16));
        (Self { hear, say }, Process::new(stdin, stdout, control))
    }

    /// Reads the bundle and the hello, and reports a sound confinement.
    pub async fn boot(&mut self) -> io::Result<()> {
        self.sized().await?;
        let (lane, hello) = self.next_request().await?;
        let mount = |place| json!({"place": place, "in_memory": true, "no_exec": true, "bytes": 1});
        let mut facts: Value = serde_json::from_str(FACTS)?;
        facts["writable"] = hello["folders"].as_array().unwrap().iter().map(mount).collect();
        let facts = frame(b'b', lane, facts.to_string());
        let answer = [b"\0atlas-guest\0".into(), facts, frame(CLOSE, lane, "")];
        self.say.write_all(&answer.concat()).await
    }

    pub async fn next(&mut self) -> io::Result<(u8, u32, Vec<u8>)> {
        Ok((self.hear.read_u8().await?, self.hear.read_u32().await?, self.sized().await?))
    }

    /// Gives the next lane that the host opens, and its header.
    pub async fn next_request(&mut self) -> io::Result<(u32, Value)> {
        loop {
            if let (OPEN, lane, header) = self.next().await? {
                return Ok((lane, serde_json::from_slice(&header)?));
            }
        }
    }

    async fn sized(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.hear.read_u32().await? as usize];
        self.hear.read_exact(&mut bytes).await.map(|_| bytes)
    }
}
