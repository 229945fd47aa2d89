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
/// Times `true` from inside, with no link: what the kernel and the image's file system take.
const FLOOR: &str = "import os, statistics, time
def once():
    time.sleep(0.03)
    began = time.perf_counter()
    os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)
    return time.perf_counter() - began
print(1000 * statistics.median(once() for _ in range(30)))";
const EXEC_API: &str = "the engine's exec API";
const FILE_BYTES: u64 = 200 << 20;

async fn checked(workspace: &Workspace, (words, printed): (&[&str], &str)) -> Result<()> {
    let output = workspace.exec(Command::new(words.to_vec())).await?;
    ensure!(
        output.exit().ok() && output.stdout() == printed.as_bytes(),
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
        row(
            &format!("`{}` in a workspace, after a pause", words.join(" ")),
            &ours,
            EXEC_API,
            &theirs,
        );
    }
    let (words, _) = COMMANDS[0];
    let [mut ours, mut theirs] = <[Samples; 2]>::default();
    for _ in 0..bench.rounds {
        for _ in 0..bench.samples {
            ours.time(checked(&workspace, COMMANDS[0])).await?;
        }
        for _ in 0..bench.samples {
            ensure!(theirs.time(bench.baseline.exec(&id, words)).await?.is_empty());
        }
    }
    row("`true`, one straight after another", &ours, EXEC_API, &theirs);
    let floor = workspace.exec(Command::new(["python3", "-c", FLOOR])).await?;
    let floor: f64 = str::from_utf8(floor.stdout())?.trim().parse()?;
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
    Ok(format!(
        "From inside, after a pause, `true` takes {floor:.2} ms. A 200 MB file goes into a workspace in {written} ms, and comes out in {read} ms."
    ))
}
