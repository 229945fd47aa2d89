//! HumanEval through `batch`, against bare Python and a fork loop.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    Bench,
    rivals::{BARE, FLOOR, Rivals},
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

async fn batch(rivals: &Rivals<'_>, programs: &[String], reuse: bool) -> Result<Vec<bool>> {
    let lines: Vec<_> = programs.iter().map(|code| json!({"code": code})).collect();
    let results = rivals.batch(&lines, reuse).await;
    Ok(results.iter().map(|result| result["ok"] == true && result["completed"] == true).collect())
}

async fn bare(rivals: &Rivals<'_>, programs: &[String]) -> Result<Vec<bool>> {
    let finished = rivals.bare(programs.iter().map(|code| (code.as_str(), ""))).await;
    Ok(finished.iter().map(|run| run.code == Some(0)).collect())
}

pub async fn measure(bench: &Bench, rivals: &Rivals<'_>, path: &Path) -> Result<Vec<String>> {
    let (right, wrong) =
        programs(path).with_context(|| format!("cannot read {}", path.display()))?;
    let tenfold = vec![right.clone(); 10].concat();
    let [mut reused, mut plain, mut floor] = <[Samples; 3]>::default();
    for _ in 0..bench.rounds {
        bench.baseline.settle(0).await?;
        ensure!(reused.time(batch(rivals, &tenfold, true)).await? == vec![true; tenfold.len()]);
        floor.time(rivals.floor(&Vec::from_iter(tenfold.iter().map(String::as_str)))).await?;
        ensure!(plain.time(bare(rivals, &tenfold)).await? == vec![true; tenfold.len()]);
    }
    let work = format!("HumanEval × 10, `batch --reuse`, {} at once", rivals.jobs);
    row(&work, &reused, BARE, &plain);
    row(&work, &reused, FLOOR, &floor);

    ensure!(batch(rivals, &right, false).await? == vec![true; right.len()], "a solution failed");
    let expected = bare(rivals, &wrong).await?;
    for reuse in [false, true] {
        ensure!(
            batch(rivals, &wrong, reuse).await? == expected,
            "verdicts differ from bare Python's"
        );
    }
    let (all, passing) = (right.len(), expected.iter().filter(|&&passed| passed).count());
    Ok(vec![format!(
        "HumanEval: {all} of {all} in both modes. With `return None`, {passing} pass, and every \
         verdict in both modes is bare Python's."
    )])
}
