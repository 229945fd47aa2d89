//! The sites of `peers/origin.py`.

use std::{fs, path::PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::cli::{self, Live};

pub struct Origin {
    pub http: u16,
    pub https: u16,
    pub other_https: u16,
    folder: TempDir,
    _server: Live,
}

impl Origin {
    pub async fn start(python: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut server = Live::start(cli::peer(python, "origin.py").current_dir(&folder));
        let ports: Vec<_> = server.line().await.split(' ').map(|n| n.parse().unwrap()).collect();
        Self { http: ports[0], https: ports[1], other_https: ports[2], folder, _server: server }
    }

    /// A file of the folder that it serves.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn authority(&self) -> Vec<u8> {
        fs::read(self.file("ca.pem")).unwrap()
    }

    /// The binary, trusting these sites, and with no proxy of this machine's.
    pub fn atlas(&self, arguments: &[&str]) -> Command {
        let mut command = cli::atlas(arguments);
        for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        command.env("SSL_CERT_FILE", self.file("ca.pem"));
        command
    }

    /// Puts the code's URL of each site for `$HTTP`, `$HTTPS` and `$OTHER`.
    pub fn fill(&self, code: &str) -> String {
        code.replace("$HTTPS", &format!("https://host.sandbox.internal:{}", self.https))
            .replace("$OTHER", &format!("https://host.sandbox.internal:{}", self.other_https))
            .replace("$HTTP", &format!("http://host.sandbox.internal:{}", self.http))
    }

    /// Each GET since this was last asked: its `port`, its `path`, and its headers in lower case.
    pub fn take_requests(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.file("requests.jsonl")).unwrap_or_default();
        fs::write(self.file("requests.jsonl"), "").unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
