//! Three ways to run many programs at the same concurrency: `batch`, bare Python, and a fork loop.

use std::process::Stdio;

use anyhow::{Result, ensure};
use atlas_tests::cli::{self, Finished};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::process::Command;

pub const BARE: &str = "bare `python -c`";
pub const FLOOR: &str = "the floor";

pub struct Rivals<'a> {
    python: &'a str,
    pub jobs: usize,
}

impl<'a> Rivals<'a> {
    /// `python` must be of the image's version.
    pub async fn new(python: &'a str, jobs: usize) -> Result<Self> {
        let rivals = Self { python, jobs };
        let version = "import sys; print(sys.version.split()[0], end='')";
        let ours = cli::run(&["run", "-c", version]).await.success().stdout;
        let theirs = rivals.bare([(version, "")]).await.remove(0).stdout;
        ensure!(ours == theirs, "the image has {ours} and {python} is {theirs}; pass --python");
        Ok(rivals)
    }

    fn python(&self) -> Command {
        let mut command = Command::new(self.python);
        command.env_remove("PYTHONUNBUFFERED");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The whole process, with the start and the removal of its containers.
    pub async fn batch(&self, lines: &[Value], reuse: bool) -> Vec<Value> {
        let lines: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let mut command = cli::atlas(&["batch", "--jobs", &self.jobs.to_string()]);
        cli::finish(command.args(reuse.then_some("--reuse")), lines).await.success().json_lines()
    }

    /// Runs each program with its stdin, and reads its output.
    pub async fn bare<'b>(
        &self,
        runs: impl IntoIterator<Item = (&'b str, &'b str)>,
    ) -> Vec<Finished> {
        let run = async |(at, (code, stdin)): (usize, (&str, &str))| {
            (at, cli::finish(self.python().args(["-c", code]), stdin).await)
        };
        // Unordered, so that a slow program idles no other worker here either.
        let runs = stream::iter(runs.into_iter().enumerate()).map(run).buffer_unordered(self.jobs);
        let mut finished: Vec<_> = runs.collect().await;
        finished.sort_by_key(|&(at, _)| at);
        finished.into_iter().map(|(_, finished)| finished).collect()
    }

    pub async fn floor(&self, programs: &[&str]) -> Result<()> {
        let mut command = self.python();
        command.arg(atlas_tests::path("tests/bench/floor.py")).arg(self.jobs.to_string());
        let finished =
            cli::finish(command.stdout(Stdio::null()), serde_json::to_vec(programs)?).await;
        ensure!(finished.code == Some(0), "the fork loop failed: {finished:?}");
        Ok(())
    }
}
