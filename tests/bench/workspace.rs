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

/// Each with what it prints.
const COMMANDS: [(&[&str], &str); 3] =
    [(&["true"], ""), (&["echo", "42"], "42\n"), (&["bash", "-c", "echo 42"], "42\n")];
const EXEC_API: &str = "the engine's exec API";
const FILE_BYTES: u64 = 200 << 20;

async fn checked(workspace: &Workspace, (words, printed): (&[&str], &str)) -> Result<()> {
    let output = workspace.exec(Command::new(words.to_vec())).await?;
    ensure!(
        output.exit().success() && output.stdout() == printed.as_bytes(),
        "wrong answer: {output:?}"
    );
    Ok(())
}

pub async fn measure(bench: &Bench) -> Result<Vec<String>> {
    let remark = commands_and_files(bench).await?;
    let image = bench.docker.prepare(&Image::dev()).await?;
    let pool = Workspace::builder().pool(bench.docker.clone())?;
    let [mut ready, mut used, mut theirs] = <[Samples; 3]>::default();
    for _ in 0..bench.samples {
        pool.warm_up().await?;
        bench.baseline.settle(1).await?;
        // It is ready once it has answered a call.
        let open = async {
            let workspace = pool.open().await?;
            ensure!(workspace.fs().list(".").await?.is_empty());
            Ok(workspace)
        };
        ready.time(open).await?.close().await;
        pool.warm_up().await?;
        bench.baseline.settle(1).await?;
        let open_and_use = async {
            let workspace = pool.open().await?;
            checked(&workspace, COMMANDS[1]).await.map(|()| workspace)
        };
        used.time(open_and_use).await?.close().await;
        pool.warm_up().await?;
        bench.baseline.settle(1).await?;
        theirs.time(bench.baseline.run(image.name(), TRIVIAL, "42")).await?;
    }
    pool.shutdown().await;
    row("a warm workspace, opened and listed", &ready, BASELINE, &theirs);
    row("a warm workspace, opened, and its first `echo`", &used, BASELINE, &theirs);
    Ok(vec![remark])
}

async fn commands_and_files(bench: &Bench) -> Result<String> {
    bench.baseline.settle(0).await?;
    let workspace = Workspace::builder().start(&bench.docker).await?;
    let id = bench.baseline.sandbox_containers().await?.pop().context("no container")?;
    for (words, printed) in COMMANDS {
        let [mut ours, mut theirs] = <[Samples; 2]>::default();
        for _ in 0..bench.samples {
            ours.time(checked(&workspace, (words, printed))).await?;
            ensure!(theirs.time(bench.baseline.exec(&id, words)).await? == printed);
            bench.baseline.settle(1).await?;
        }
        row(&format!("`{}` in a workspace", words.join(" ")), &ours, EXEC_API, &theirs);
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
