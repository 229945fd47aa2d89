//! The library's part of the soak: many callers, with failures mixed in. It prints a line for each
//! answer that is right, and `main.py` watches it from outside.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use futures_util::{StreamExt, TryStreamExt, stream};
use sandbox_core::{Limits, Request, Sandbox, Status};
use sandbox_docker::Docker;

const CALLERS: usize = 64;

/// Code that fails, its time limit in seconds, and the status that it must get.
type Bomb = (String, f64, String);

#[derive(Debug, Parser)]
struct Options {
    runs: u64,
    /// One run in so many is a bomb
    bomb_every: u64,
    /// As JSON
    bombs: String,
    #[arg(long)]
    reuse: bool,
}

async fn call(sandbox: Sandbox, number: u64, bomb: Option<Bomb>) -> Result<()> {
    let (code, seconds, status) = bomb.unwrap_or(("INPUT * 3".into(), 60.0, "ok".into()));
    let request = Request::new(format!("print(INPUT)\n{code}")).input(number).file_contents(false);
    let run = sandbox.run(request.timeout(Duration::from_secs_f64(seconds))).await?;
    let is_own = run.stdout().starts_with(&format!("{number}\n"))
        && run.result::<u64>().ok() == (run.status() == Status::Ok).then_some(number * 3);
    ensure!(is_own && serde_json::to_value(run.status())? == status, "{number}: {run:?}");
    println!("{}", if run.ok() { "run" } else { "bomb" });
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { runs, bomb_every, bombs, reuse } = Options::parse();
    let bombs: Vec<Bomb> = serde_json::from_str(&bombs)?;
    let limits = Limits::default().with_memory_mb(128);
    let sandbox = Sandbox::builder(Docker::connect().await?).reuse(reuse).limits(limits).build()?;
    let calls = stream::iter(0..runs).map(async |number| {
        let bomb = (number % bomb_every == 0).then(|| fastrand::choice(&bombs).cloned()).flatten();
        tokio::spawn(call(sandbox.clone(), number, bomb)).await?
    });
    let outcome = calls.buffer_unordered(CALLERS).try_collect().await;
    sandbox.shutdown().await;
    outcome
}
