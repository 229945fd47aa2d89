//! Many runs from many callers, with failures mixed in. Each answer must be its own request's, and
//! memory, descriptors and containers must not grow.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use atlas_tests::{engine::Containers, memory_kib};
use clap::Parser;
use futures_util::{StreamExt, TryStreamExt, stream};
use sandbox_core::{Limits, Request, Sandbox, Status};
use sandbox_docker::Docker;

const CALLERS: usize = 64;
const STAGES: u64 = 10;

/// Code that fails, its time limit in seconds, and the status that it must get.
const FAULTS: [(&str, f64, Status); 7] = [
    ("1 / 0", 30.0, Status::Exception),
    ("import os; os._exit(3)", 30.0, Status::Exit),
    ("import ctypes; ctypes.string_at(0)", 30.0, Status::Signal),
    ("while True: print('flood')", 0.2, Status::Timeout),
    ("b'x' * 2**30", 30.0, Status::Oom),
    ("import os\nwhile True:\n    try: os.fork()\n    except OSError: pass", 0.2, Status::Timeout),
    ("open('big', 'wb').write(bytes(20 << 20))", 30.0, Status::Exception),
];

#[derive(Debug, Parser)]
struct Options {
    /// Runs in a fresh container each; one in 10 fails
    #[arg(long, default_value_t = 1_000)]
    fresh: u64,

    /// Runs in reused containers; one in 500 fails
    #[arg(long, default_value_t = 100_000)]
    reused: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    println!("| Mode | Runs | Seconds | Resident MB | Descriptors | Containers |");
    println!("| --- | --- | --- | --- | --- | --- |");
    soak(false, options.fresh, 10).await?;
    soak(true, options.reused, 500).await
}

async fn call(sandbox: Sandbox, number: u64, fault_every: u64) -> Result<()> {
    let (code, seconds, status) = match number % fault_every {
        0 => FAULTS[(number / fault_every) as usize % FAULTS.len()],
        _ => ("INPUT * 3", 30.0, Status::Ok),
    };
    let request = Request::new(format!("print('run', INPUT)\n{code}")).input(number);
    let run =
        sandbox.run(request.timeout(Duration::from_secs_f64(seconds)).file_contents(false)).await?;
    let is_own = run.stdout().starts_with(&format!("run {number}\n"));
    let answer = run.result::<u64>().ok();
    ensure!(
        run.status() == status && is_own && answer == run.ok().then_some(number * 3),
        "{number}: {run:?}"
    );
    Ok(())
}

async fn soak(reuse: bool, runs: u64, fault_every: u64) -> Result<()> {
    let (docker, containers) = Containers::connect(Docker::builder()).await;
    let limits = Limits::default().with_memory_mb(64);
    let sandbox = Sandbox::builder(docker).reuse(reuse).limits(limits).build()?;
    let (began, mode) = (Instant::now(), if reuse { "reused" } else { "fresh" });
    let mut first = None;
    for stage in 1..=STAGES {
        let numbers = stream::iter((stage - 1) * runs / STAGES..stage * runs / STAGES);
        let calls =
            numbers.map(async |n| tokio::spawn(call(sandbox.clone(), n, fault_every)).await?);
        calls.buffer_unordered(CALLERS).try_collect::<()>().await?;

        let resident = memory_kib(std::process::id(), "VmRSS") as f64 / 1024.0;
        let (descriptors, count) =
            (std::fs::read_dir("/dev/fd")?.count(), containers.all().await.len());
        let (done, seconds) = (stage * runs / STAGES, began.elapsed().as_secs());
        println!("| {mode} | {done} | {seconds} | {resident:.1} | {descriptors} | {count} |");
        let (resident_then, descriptors_then) = *first.get_or_insert((resident, descriptors));
        // Containers that are being made or removed come and go, each with a few descriptors.
        let in_flight = 6 * sandbox.concurrency();
        ensure!(resident < resident_then + 8.0, "memory grew");
        ensure!(descriptors <= descriptors_then + 2 * in_flight, "descriptors grew");
        ensure!(count <= in_flight, "containers piled up");
    }
    sandbox.shutdown().await;
    ensure!(containers.all().await.is_empty(), "containers were left");
    Ok(())
}
