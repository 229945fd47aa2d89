//! The engine as the `docker` command shows it, which is independent of the code under test.

use std::{process::Stdio, sync::LazyLock};

use sandbox_core::{Image, Limits, Sandbox, SandboxBuilder, Workspace};
use sandbox_docker::{Docker, DockerBuilder};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{eventually, unique};

pub fn is_running() -> bool {
    static RUNNING: LazyLock<bool> = LazyLock::new(|| {
        let version = std::process::Command::new("docker").arg("version").output();
        version.is_ok_and(|output| output.status.success())
    });
    *RUNNING
}

/// Runs `docker`, and gives its output or its complaint.
pub async fn docker_with_input(arguments: &[&str], input: &str) -> Result<String, String> {
    let mut command = Command::new("docker");
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

pub async fn docker(arguments: &[&str]) -> String {
    docker_with_input(arguments, "")
        .await
        .unwrap_or_else(|error| panic!("docker {arguments:?}: {error}"))
}

pub async fn name_of(image: Image) -> String {
    Docker::connect().await.unwrap().prepare(&image).await.unwrap().name().to_owned()
}

/// An image that is removed when this is dropped.
pub struct TestImage(pub String);

impl TestImage {
    pub async fn build(dockerfile: &str) -> Self {
        let name = unique("atlas-test/image");
        docker_with_input(&["build", "-q", "--network=none", "-t", &name, "-"], dockerfile)
            .await
            .unwrap();
        Self(name)
    }
}

impl Drop for TestImage {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["rmi", "-f", &self.0]).output();
    }
}

/// A network with no route out, which is removed when this is dropped.
pub struct TestNetwork(pub String);

impl TestNetwork {
    pub async fn create() -> Self {
        let name = unique("atlas-test");
        docker(&["network", "create", "--internal", &name]).await;
        Self(name)
    }
}

impl Drop for TestNetwork {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["network", "rm", &self.0]).output();
    }
}

/// The containers that have one label.
#[derive(Clone)]
pub struct Containers(String);

impl Containers {
    pub fn of_process(pid: u32) -> Self {
        Self(format!("label=atlas.sandbox.pid={pid}"))
    }

    pub async fn connect(builder: DockerBuilder) -> (Docker, Self) {
        let label = unique("test");
        let docker = builder.label("atlas.test", &label).connect().await.unwrap();
        (docker, Self(format!("label=atlas.test={label}")))
    }

    pub async fn all(&self) -> Vec<String> {
        docker(&["ps", "-aq", "--filter", &self.0]).await.lines().map(String::from).collect()
    }

    pub async fn running(&self) -> Vec<String> {
        docker(&["ps", "-q", "--filter", &self.0]).await.lines().map(String::from).collect()
    }

    pub async fn gone_within(&self, seconds: u64) {
        eventually("no container is left", seconds, async || self.all().await.is_empty()).await;
    }
}

pub async fn sandbox(
    adjust: impl FnOnce(SandboxBuilder) -> SandboxBuilder,
) -> (Sandbox, Containers) {
    let (docker, containers) = Containers::connect(Docker::builder()).await;
    (adjust(Sandbox::builder(docker).warm(0)).build().unwrap(), containers)
}

pub async fn workspace(adjust: impl FnOnce(Limits) -> Limits) -> (Workspace, Containers) {
    let (docker, containers) = Containers::connect(Docker::builder()).await;
    let builder = Workspace::builder().limits(adjust(Limits::workspace()));
    (builder.start(&docker).await.unwrap(), containers)
}
