//! Code as models write it, with the right outcome of each. The cases are data, in `tests/cases`.

use atlas_tests::{cli, needs_engine, needs_variable, path};
use tokio::process::Command;

async fn check(cases: &str, flags: &[&str]) {
    let mut command = Command::new("python3");
    command
        .current_dir(path("tests/cases"))
        .args(["check.py", cases])
        .arg(cli::program("atlas-sandbox"))
        .args(cli::AMPLE_TIME);
    let output = command.args(flags).env_remove("ATLAS_SANDBOX_IMAGE").output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn python() {
    needs_engine!();
    check("python.jsonl", &[]).await;
}

#[tokio::test]
async fn python_in_reused_containers() {
    needs_engine!();
    check("python.jsonl", &["--reuse"]).await;
}

#[tokio::test]
async fn grading() {
    needs_engine!();
    check("grading.jsonl", &[]).await;
    check("grading.jsonl", &["--reuse"]).await;
}

#[tokio::test]
async fn the_judge_and_those_who_would_cheat_it() {
    needs_engine!();
    check("judge.jsonl", &[]).await;
    check("judge.jsonl", &["--reuse"]).await;
}

#[tokio::test]
async fn grading_and_the_judge_in_the_plain_image() {
    let image = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    check("grading.jsonl", &["--reuse", "--image", &image]).await;
    check("judge.jsonl", &["--reuse", "--image", &image]).await;
}

#[tokio::test]
async fn sessions() {
    needs_engine!();
    check("sessions.jsonl", &[]).await;
}

#[tokio::test]
async fn data() {
    needs_engine!();
    check("data.jsonl", &["--image", "data"]).await;
}

#[tokio::test]
async fn data_in_reused_containers() {
    needs_engine!();
    check("data.jsonl", &["--image", "data", "--reuse"]).await;
}

#[tokio::test]
async fn notebook() {
    needs_engine!();
    check("notebook.jsonl", &["--image", "data"]).await;
}

#[tokio::test]
async fn analysis() {
    needs_engine!();
    check("analysis.jsonl", &["--image", "analysis", "--memory", "1024"]).await;
}

#[tokio::test]
async fn python_and_sessions_in_the_plain_image() {
    let image = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    check("python.jsonl", &["--image", &image]).await;
    check("sessions.jsonl", &["--image", &image]).await;
}

#[tokio::test]
async fn no_act_on_the_supervisor_voids_a_verdict() {
    needs_engine!();
    check("supervisor.jsonl", &[]).await;
    check("supervisor.jsonl", &["--reuse"]).await;
}
