//! The work of a grader: many short programs, files, the judge, and much output.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    Bench, TRIVIAL,
    rivals::{BARE, FLOOR, Rivals},
    table::{Samples, row},
};

const SOLUTION: &str = "\
n = int(input())
values = sorted(map(int, input().split()))
print(sum(values[: n // 2]))
";

pub async fn reuse(bench: &Bench, rivals: &Rivals<'_>) -> Result<Vec<String>> {
    const RUNS: usize = 3000;
    let batch = async |line: Value| {
        let results = rivals.batch(&vec![line; RUNS], true).await;
        let is_right = |result: &&Value| result["stdout"] == "42\n" && result["files"] == json!([]);
        ensure!(results.iter().filter(is_right).count() == RUNS, "a result is wrong");
        Ok(())
    };
    let [mut ours, mut with_file, mut bare, mut floor] = <[Samples; 4]>::default();
    for _ in 0..bench.rounds {
        bench.baseline.settle(0).await?;
        ours.time(batch(json!({"code": TRIVIAL}))).await?;
        with_file.time(batch(json!({"code": TRIVIAL, "files": {"sol.py": "x = 1"}}))).await?;
        let finished = bare.time(async { Ok(rivals.bare([(TRIVIAL, ""); RUNS]).await) }).await?;
        ensure!(finished.iter().all(|run| run.stdout == "42\n"));
        floor.time(rivals.floor(&[TRIVIAL; RUNS])).await?;
    }
    let work = format!("{RUNS} trivial programs, `batch --reuse`, {} at once", rivals.jobs);
    row(&work, &ours, BARE, &bare);
    row(&work, &ours, FLOOR, &floor);
    row("the same, with one small file each", &with_file, "with none", &ours);
    Ok(Vec::new())
}

/// A correct submission as a line of `batch`, and each of its tests' input and answer.
pub fn submission(tests: usize) -> (Value, Vec<(String, String)>) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut test = |_| {
        let mut values: Vec<_> = (0..100).map(|_| random.u64(..1000)).collect();
        let stdin =
            format!("100\n{}\n", Vec::from_iter(values.iter().map(u64::to_string)).join(" "));
        values.sort();
        (stdin, format!("{}\n", values[..50].iter().sum::<u64>()))
    };
    let tests: Vec<_> = (0..tests).map(&mut test).collect();
    let as_json = tests.iter().map(|(stdin, expect)| json!({"stdin": stdin, "expect": expect}));
    let line = json!({"code": SOLUTION, "cpu_limit_s": 2, "tests": as_json.collect::<Vec<_>>()});
    (line, tests)
}

pub async fn judge(bench: &Bench, rivals: &Rivals<'_>) -> Result<Vec<String>> {
    const SUBMISSIONS: usize = 40;
    const TESTS: usize = 50;
    let (line, tests) = submission(TESTS);
    let all = || tests.iter().cycle().take(SUBMISSIONS * TESTS);
    let [mut ours, mut bare] = <[Samples; 2]>::default();
    for _ in 0..bench.rounds {
        bench.baseline.settle(0).await?;
        let lines = vec![line.clone(); SUBMISSIONS];
        let replies = ours.time(async { Ok(rivals.batch(&lines, false).await) }).await?;
        ensure!(replies.iter().filter(|reply| reply["passed"] == TESTS).count() == SUBMISSIONS);
        let runs = all().map(|(stdin, _)| (SOLUTION, stdin.as_str()));
        let finished = bare.time(async { Ok(rivals.bare(runs).await) }).await?;
        ensure!(finished.iter().zip(all()).all(|(run, (_, expect))| run.stdout == *expect));
    }
    let work = format!("{SUBMISSIONS} submissions of {TESTS} tests, a fresh container each");
    row(&work, &ours, BARE, &bare);
    Ok(Vec::new())
}

/// Every CPU is kept busy, so that wall time counts the work of the supervisor and the engine too.
pub async fn printing(bench: &Bench, rivals: &Rivals<'_>) -> Result<Vec<String>> {
    const RUNS: usize = 100;
    const CODE: &str = "for i in range(300_000): print(i)";
    let [mut ours, mut bare] = <[Samples; 2]>::default();
    for _ in 0..bench.rounds {
        bench.baseline.settle(0).await?;
        let lines = vec![json!({"code": CODE, "mode": "plain"}); RUNS];
        let results = ours.time(async { Ok(rivals.batch(&lines, true).await) }).await?;
        let is_whole = |stdout: &str| stdout.ends_with("\n299999\n");
        ensure!(
            results.iter().filter(|r| r["stdout"].as_str().is_some_and(is_whole)).count() == RUNS
        );
        let finished = bare.time(async { Ok(rivals.bare([(CODE, ""); RUNS]).await) }).await?;
        ensure!(finished.iter().all(|run| is_whole(&run.stdout)));
    }
    row(&format!("{RUNS} programs that print 300,000 lines, `plain`, reused"), &ours, BARE, &bare);
    Ok(Vec::new())
}
