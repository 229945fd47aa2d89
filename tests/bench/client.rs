//! Through the Python client and its own server: one warm run, and grading in bulk.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use atlas_tests::cli::{self, Live};
use serde_json::{Value, json};

use crate::{
    BASELINE, Bench, TRIVIAL, grading,
    rivals::Rivals,
    script,
    table::{Samples, row},
};

pub async fn measure(bench: &Bench, rivals: &Rivals<'_>) -> Result<Vec<String>> {
    warm(bench).await?;
    let judged = |tests| grading::submission(tests).0;
    for (work, line, count, reuse) in [
        ("submissions of 50 tests, a fresh container each", judged(50), 40, false),
        ("submissions of 10 tests, reused", judged(10), 400, true),
        ("trivial programs, reused", json!({"code": TRIVIAL}), 3000, true),
    ] {
        let lines = vec![line; count];
        let (ours, theirs) = bulk(bench, rivals, &lines, reuse).await?;
        row(&format!("from Python: {count} {work}"), &ours, "`batch`", &theirs);
    }
    Ok(Vec::new())
}

async fn warm(bench: &Bench) -> Result<()> {
    let mut client = Live::start(script("client.py")?.arg("warm"));
    client.line().await;
    let [mut ours, mut theirs] = <[Samples; 2]>::default();
    for _ in 0..bench.samples {
        bench.baseline.settle(1).await?;
        let seconds = client.ask(&json!(TRIVIAL)).await.as_f64().context("no time")?;
        ours.add(Duration::from_secs_f64(seconds));
        // The client cannot tell when the container's replacement is ready.
        tokio::time::sleep(Duration::from_secs(1)).await;
        bench.baseline.settle(1).await?;
        theirs.time(bench.baseline.run(&bench.image, TRIVIAL, "42")).await?;
    }
    drop(client.stdin);
    client.child.wait().await?;
    row("from Python: warm run, fresh container", &ours, BASELINE, &theirs);
    Ok(())
}

/// Each side is a whole process, which reads the same lines.
async fn bulk(
    bench: &Bench,
    rivals: &Rivals<'_>,
    lines: &[Value],
    reuse: bool,
) -> Result<(Samples, Samples)> {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let [mut ours, mut theirs] = <[Samples; 2]>::default();
    for _ in 0..bench.rounds {
        let mut client = script("client.py")?;
        client.args([if reuse { "reused" } else { "fresh" }, &rivals.jobs.to_string()]);
        bench.baseline.settle(0).await?;
        let right = ours.time(async { Ok(cli::finish(&mut client, &text).await) }).await?;
        ensure!(right.success().json() == lines.len(), "a result is wrong");
        bench.baseline.settle(0).await?;
        let results = theirs.time(async { Ok(rivals.batch(lines, reuse).await) }).await?;
        ensure!(results.iter().filter(|result| result["ok"] == true).count() == lines.len());
    }
    Ok((ours, theirs))
}
