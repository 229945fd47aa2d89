//! HumanEval through `batch`, against bare Python.

use std::{fs::File, io::Read, path::Path, process::Stdio};

use anyhow::{Context, Result, ensure};
use atlas_tests::cli;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    Bench,
    table::{Samples, row},
};

/// Each problem with its solution, and with `return None` in its place.
fn programs(path: &Path) -> Result<(Vec<String>, Vec<String>)> {
    let mut text = String::new();
    flate2::read::GzDecoder::new(File::open(path)?).read_to_string(&mut text)?;
    let problems = text.lines().map(|line| {
        let problem: Value = serde_json::from_str(line)?;
        let part = |name: &str| problem[name].as_str().unwrap_or_default();
        let with = |body| {
            format!("{}{body}\n{}\ncheck({})\n", part("prompt"), part("test"), part("entry_point"))
        };
        Ok((with(part("canonical_solution")), with("    return None\n")))
    });
    problems.collect()
}

async fn batch(programs: &[String], jobs: usize, reuse: bool) -> Result<Vec<bool>> {
    let lines: String =
        programs.iter().map(|code| format!("{}\n", json!({"code": code}))).collect();
    let mut command = cli::atlas(&["batch", "--jobs", &jobs.to_string()]);
    let results =
        cli::finish(command.args(reuse.then_some("--reuse")), lines).await.success().json_lines();
    Ok(results.iter().map(|result| result["ok"] == true && result["completed"] == true).collect())
}

async fn bare(python: &str, programs: &[String], jobs: usize) -> Result<Vec<bool>> {
    let run = async |(at, code): (usize, &String)| {
        let status = Command::new(python).args(["-c", code]).stderr(Stdio::null()).status().await?;
        anyhow::Ok((at, status.success()))
    };
    // Unordered, so that a slow program idles no other worker here either.
    let runs = stream::iter(programs.iter().enumerate()).map(run).buffer_unordered(jobs);
    let mut verdicts: Vec<_> = runs.try_collect().await?;
    verdicts.sort();
    Ok(verdicts.into_iter().map(|(_, passed)| passed).collect())
}

pub async fn measure(bench: &Bench, path: &Path, python: &str) -> Result<Vec<String>> {
    let (right, wrong) =
        programs(path).with_context(|| format!("cannot read {}", path.display()))?;
    let version = "import sys; print(sys.version)";
    let ours = cli::run(&["run", "-c", version]).await.success().stdout;
    let theirs =
        String::from_utf8(Command::new(python).args(["-c", version]).output().await?.stdout)?;
    let number = |text: &str| text.split(' ').next().map(String::from);
    ensure!(
        number(&ours) == number(&theirs),
        "the image has {ours}and {python} is {theirs}; pass --python"
    );

    let jobs = bench.cpus;
    let tenfold = vec![right.clone(); 10].concat();
    let (mut reused, mut plain) = <(Samples, Samples)>::default();
    for _ in 0..bench.rounds {
        bench.baseline.settle(0).await?;
        ensure!(reused.time(batch(&tenfold, jobs, true)).await? == vec![true; tenfold.len()]);
        ensure!(plain.time(bare(python, &tenfold, jobs)).await? == vec![true; tenfold.len()]);
    }
    let work = format!("HumanEval × 10, `batch --reuse`, {jobs} at once, whole process");
    row(&work, &reused, "bare `python -c`", &plain);

    ensure!(batch(&right, jobs, false).await? == vec![true; right.len()], "a solution failed");
    let expected = bare(python, &wrong, jobs).await?;
    for reuse in [false, true] {
        ensure!(
            batch(&wrong, jobs, reuse).await? == expected,
            "verdicts differ from bare Python's"
        );
    }
    let (all, passing) = (right.len(), expected.iter().filter(|&&passed| passed).count());
    Ok(vec![format!(
        "HumanEval: {all} of {all} in both modes. With `return None`, {passing} pass, and every \
         verdict in both modes is bare Python's."
    )])
}
