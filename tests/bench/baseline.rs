//! The usual way to do this job: for each run create, start, wait, inspect, read the log, remove.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bollard::{
    Docker, container::LogOutput, exec::StartExecResults, models::ExecConfig,
    query_parameters as query,
};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

pub struct Baseline {
    pub api: Docker,
}

impl Baseline {
    pub async fn connect() -> Result<Self> {
        Ok(Self { api: Docker::connect_with_defaults()?.negotiate_version().await? })
    }

    pub async fn run(&self, image: &str, code: &str, expected: &str) -> Result<()> {
        let settings = serde_json::from_value(json!({
            "Image": image,
            "Cmd": ["python3", "-c", code],
            "User": "65534:65534",
            "WorkingDir": "/tmp",
            "Env": ["HOME=/tmp", "OPENBLAS_NUM_THREADS=1"],
            "HostConfig": {
                "NetworkMode": "none",
                "ReadonlyRootfs": true,
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "Tmpfs": {"/tmp": "rw,noexec,size=16m,mode=1777"},
                "Memory": 256 << 20,
                "MemorySwap": 256 << 20,
                "NanoCpus": 1_000_000_000,
                "PidsLimit": 64,
                "LogConfig": {"Type": "json-file", "Config": {"max-size": "1m"}},
            },
        }))?;
        let id = self.api.create_container(None, settings).await?.id;
        let outcome = self.read(&id).await;
        let force = query::RemoveContainerOptions { force: true, ..Default::default() };
        self.api.remove_container(&id, Some(force)).await?;
        let stdout = outcome?;
        ensure!(stdout.trim() == expected, "the baseline printed {stdout:?}");
        Ok(())
    }

    async fn read(&self, id: &str) -> Result<String> {
        self.api.start_container(id, None).await?;
        self.api.wait_container(id, None).next().await.transpose()?;
        self.api.inspect_container(id, None).await?;
        let both = query::LogsOptions { stdout: true, stderr: true, ..Default::default() };
        let log: Vec<_> = self.api.logs(id, Some(both)).try_collect().await?;
        Ok(log
            .iter()
            .filter(|line| matches!(line, LogOutput::StdOut { .. }))
            .map(|l| l.to_string())
            .collect())
    }

    /// The engine's own way to run a command in a container: create, start, read, inspect.
    pub async fn exec(&self, id: &str, command: &[&str]) -> Result<String> {
        let settings = json!({"Cmd": command, "AttachStdout": true, "AttachStderr": true});
        let exec =
            self.api.create_exec(id, serde_json::from_value::<ExecConfig>(settings)?).await?;
        let StartExecResults::Attached { output, .. } = self.api.start_exec(&exec.id, None).await?
        else {
            anyhow::bail!("the engine did not attach");
        };
        let printed = output.map_ok(|piece| piece.to_string()).try_collect().await?;
        ensure!(self.api.inspect_exec(&exec.id).await?.exit_code == Some(0));
        Ok(printed)
    }

    pub async fn sandbox_containers(&self) -> Result<Vec<String>> {
        let filters = Some(HashMap::from([("label".into(), vec!["atlas.sandbox".into()])]));
        let options = query::ListContainersOptions { all: true, filters, ..Default::default() };
        Ok(self
            .api
            .list_containers(Some(options))
            .await?
            .into_iter()
            .filter_map(|c| c.id)
            .collect())
    }

    /// Waits until only `warm` containers of ours exist, so that our work in the background slows
    /// neither side's next sample.
    pub async fn settle(&self, warm: usize) -> Result<()> {
        for _ in 0..1000 {
            let is_quiet = self.sandbox_containers().await?.len() <= warm;
            tokio::time::sleep(std::time::Duration::from_millis(30)).await;
            if is_quiet {
                return Ok(());
            }
        }
        anyhow::bail!("other sandboxes are using this engine; stop them first")
    }
}
