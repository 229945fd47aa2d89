//! Counts the lines of a log that is too long for a model to count by reading.
#![allow(clippy::print_stdout)]

use std::{env, error::Error, fs};

use agent_tools::{Agent, OpenAi, RunPython};
use sandbox_core::Sandbox;
use sandbox_docker::Docker;
use serde_json::{Value, json};

const QUESTION: &str = "In the timestamped log lines of INPUT['text'], how many lines are there at \
    each level, and with each ORB error code? When is the first WARN?";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let data = env::var("ORBIT_DATA").unwrap_or_else(|_| "datasets/orbit".into());
    let issues = fs::read_to_string(format!("{data}/issues/issues.jsonl"))
        .map_err(|error| format!("cannot read the issues in {data}: {error}; set ORBIT_DATA"))?;
    let issues: Vec<Value> = issues.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let has_logs =
        |issue: &&Value| issue["title"].as_str().is_some_and(|t| t.contains("full debug logs"));
    let issue =
        issues.iter().find(has_logs).ok_or("no issue has \"full debug logs\" in its title")?;
    let posts = [issue].into_iter().chain(issue["comments"].as_array().into_iter().flatten());
    let text = posts.filter_map(|post| post["body"].as_str()).collect::<Vec<_>>().join("\n");

    let model = OpenAi::builder().build()?;
    let sandbox = Sandbox::new(Docker::connect().await?);
    let python = RunPython::builder(sandbox.clone()).input(json!({"text": text})).build().await?;
    let outcome = Agent::analyst(model, python).max_steps(4).run(QUESTION).await;
    sandbox.shutdown().await;

    let outcome = outcome?;
    println!("{}", outcome.answer().ok_or_else(|| outcome.ending().to_string())?);
    Ok(())
}
