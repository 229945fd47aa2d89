//! A workspace's commands beside the engine's exec API, and its start beside the baseline recipe.

use anyhow::{Context, Result, ensure};
use sandbox_core::{
    Image,
    workspace::{Command, Workspace},
};
use tokio::io::{self, AsyncReadExt};

use crate::{
    BASELINE, Bench, TRIVIAL,
    table::{Samples, row},
};

const ECHO: [&str; 2] = ["echo", "42"];
const IN_SHELL: [&str; 3] = ["bash", "-c", "echo 42"];
const EXEC_API: &str = "the engine's exec API";
const FILE_BYTES: u64 = 200 << 20;

async fn checked(workspace: &Workspace, command: Command) -> Result<()> {
    let output = workspace.exec(command).await?;
    ensure!(output.exit().success() && output.stdout() == b"42\n", "wrong answer: {output:?}");
    Ok(())
}

pub async fn measure(bench: &Bench) -> Result<Vec<String>> {
    let remark = commands_and_files(bench).await?;
    let image = bench.docker.prepare(&Image::dev()).await?;
    let pool = Workspace::builder().pool(bench.docker.clone())?;
    let [mut ready, mut theirs] = <[Samples; 2]>::default();
    for _ in 0..bench.samples {
        pool.warm_up().await?;
        bench.baseline.settle(1).await?;
        // Only a command's answer shows that it was ready.
        let first = async {
            let workspace = pool.open().await?;
            checked(&workspace, Command::new(ECHO)).await.map(|()| workspace)
        };
        ready.time(first).await?.close().await;
        pool.warm_up().await?;
        bench.baseline.settle(1).await?;
        theirs.time(bench.baseline.run(image.name(), TRIVIAL, "42")).await?;
    }
    pool.shutdown().await;
    row("a warm workspace, opened, and its first command", &ready, BASELINE, &theirs);
    Ok(vec![remark])
}

async fn commands_and_files(bench: &Bench) -> Result<String> {
    bench.baseline.settle(0).await?;
    let workspace = Workspace::builder().start(&bench.docker).await?;
    let id = bench.baseline.sandbox_containers().await?.pop().context("no container")?;
    for (work, words) in
        [("`echo` in a workspace", &ECHO[..]), ("the same through `bash -c`", &IN_SHELL)]
    {
        let [mut ours, mut theirs] = <[Samples; 2]>::default();
        for _ in 0..bench.samples {
            ours.time(checked(&workspace, Command::new(words.to_vec()))).await?;
            ensure!(theirs.time(bench.baseline.exec(&id, words)).await? == "42\n");
            bench.baseline.settle(1).await?;
        }
        row(work, &ours, EXEC_API, &theirs);
    }
    let [mut written, mut read] = <[Samples; 2]>::default();
    for _ in 0..bench.rounds {
        let fs = workspace.fs();
        written
            .time(async { Ok(fs.write_from("big", io::repeat(7).take(FILE_BYTES)).await?) })
            .await?;
        let copy = async { Ok(io::copy(&mut fs.open("big").await?, &mut io::sink()).await?) };
        ensure!(read.time(copy).await? == FILE_BYTES);
        fs.remove("big").await?;
    }
    workspace.close().await;
    let (written, read) = (written.cell(), read.cell());
    Ok(format!("A 200 MB file goes into a workspace in {written} ms, and comes out in {read} ms."))
}
