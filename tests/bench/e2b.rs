//! From creating a sandbox to the end of its first command, through E2B's own SDK.

use std::time::Duration;

use anyhow::{Context, Result};
use atlas_tests::cli::{self, Live};
use sandbox_core::Image;
use serde_json::json;

use crate::{
    BASELINE, Bench, TRIVIAL, script,
    table::{Samples, row},
};

/// One for each template, and one for runs.
const WARM: usize = 3;

pub async fn measure(bench: &Bench) -> Result<Vec<String>> {
    let image = bench.docker.prepare(&Image::dev()).await?;
    let program = script("e2b_sdk.py")?;
    let mut served = cli::atlas(&["serve", "--e2b", "--warm=1", "--"]);
    served.arg(program.as_std().get_program()).args(program.as_std().get_args());
    let mut client = Live::start(&mut served);
    client.line().await;
    let [mut ours, mut theirs] = <[Samples; 2]>::default();
    for _ in 0..bench.samples {
        bench.baseline.settle(WARM).await?;
        let seconds = client.ask(&json!("echo 42")).await.as_f64().context("no time")?;
        ours.add(Duration::from_secs_f64(seconds));
        // The client cannot tell when the container's replacement is ready.
        tokio::time::sleep(Duration::from_secs(1)).await;
        bench.baseline.settle(WARM).await?;
        theirs.time(bench.baseline.run(image.name(), TRIVIAL, "42")).await?;
    }
    drop(client.stdin);
    client.child.wait().await?;
    row(
        "through E2B's SDK: a warm sandbox, created, and its first `echo`",
        &ours,
        BASELINE,
        &theirs,
    );
    Ok(Vec::new())
}
