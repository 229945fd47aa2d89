//! A workspace's tools, over MCP and in an agent.

use std::time::Duration;

use agent_tools::{Agent, Toolset};
use atlas_tests::{
    cli, engine,
    model::{Script, call, message},
    needs_engine, needs_variable,
};
use serde_json::{Value, json};

use crate::{
    exec::{on_host, with_repo},
    workspace::said,
};

#[tokio::test]
async fn a_coding_agent_finishes_its_job_over_mcp() {
    let mut client = cli::peer(&needs_variable!("ATLAS_TEST_PYTHON"), "mcp_coding.py");
    let folder = with_repo(
        r"printf 'def total(items):\n    return sum(items) - 1\n' > prices.py; echo '[tox]' > tox.ini
          printf 'from prices import total\ndef test_total(): assert total([1, 2]) == 3\n' > test_prices.py
          git add -A; git commit -qm start",
    )
    .await;
    client.arg(cli::program("atlas-sandbox"));
    client.args(["mcp", "--workspace", "--repo", "repo", "--out", "out"]).current_dir(&folder);
    cli::finish(&mut client, "").await.success();

    let repo = folder.path().join("repo");
    assert_eq!(on_host(&repo, "git status --short").await, "");
    let applied =
        on_host(&repo, "git apply --index ../out/changes.patch; git status --short; cat prices.py");
    assert_eq!(
        applied.await,
        "A  app/server.py\nM  prices.py\nD  tox.ini\ndef total(items):\n    return sum(items)\n"
    );
    on_host(&repo, "cmp prices.py ../out/prices.py").await;
    cli::run(&["mcp", "--repo", "."]).await.refused(2, &["--workspace"]).await;
}

#[tokio::test]
async fn a_model_is_told_what_it_can_mend_and_no_more_than_fits() {
    let python = needs_variable!("ATLAS_TEST_PYTHON");
    let (workspace, _) =
        engine::workspace(|limits| limits.with_timeout(Duration::from_secs(8)).with_pids(16)).await;
    said(&workspace, "mkfifo pipe; seq 9 > nine; echo a | iconv -t utf-16 > wide; mkdir folder")
        .await;
    let shell = |command: &str, timeout_s: Value| {
        call("shell", json!({"command": command, "timeout_s": timeout_s}))
    };
    let read = |path: &str| call("read_file", json!({"path": path, "offset": 3, "limit": 2}));
    // It takes every process that is left, once the shell has gone.
    let hog = "python3 -c 'import os, time\nwhile True:\n try: os.fork() or time.sleep(900)\n except OSError: pass' & sleep 1";
    let calls = [
        (shell("seq 1000000; head -c 99999 /dev/zero >&2", Value::Null), "cut: too long"),
        (shell("echo so far; sleep 900", json!(0.5)), "limit of 0.5 s. Give a larger"),
        (shell("sleep 900", json!(1e300)), "limit of 8 s. Run it in the background"),
        (shell("true", json!(-1)), "above 0"),
        (call("shell", json!({"command": "true", "cwd": "/"})), "unknown field `cwd`"),
        (shell(hog, Value::Null), "limit of 16 processes"),
        (read("nine"), "3\t3\n4\t4\nThere is more. Go on with `offset` 5."),
        (read("none"), "ENOENT"),
        (read("pipe"), "FIFO"),
        (read("wide"), "UTF-16"),
        (read("/bin/sh"), "binary"),
        (read("."), "\"folder/\", \"nine\""),
        (call("write_file", json!({"path": "/etc/x", "content": ""})), "read-only; use /workspace"),
        (shell("echo back", Value::Null), "were all killed"),
    ];
    let script = Script::playing(
        calls.iter().map(|(call, _)| json!([call])).chain([json!([message("done")])]),
    )
    .await;
    let agent = Agent::new(script.model()).toolset(Toolset::workspace(&workspace).await.unwrap());
    assert_eq!(agent.run("Try.").await.unwrap().answer(), Some("done"));
    let told = script.told().await;
    assert_eq!(told.len(), calls.len());
    for (told, (_, phrase)) in told.iter().zip(calls) {
        assert!(
            told.contains(phrase) && told.len() <= 12_000 && !told.contains("aise"),
            "{phrase}: {told:.900}"
        );
    }
    script.validate(&python).await;
}

#[tokio::test]
async fn a_workspace_that_has_gone_ends_the_run() {
    needs_engine!();
    let (workspace, _) = engine::workspace(|limits| limits).await;
    let tools = Toolset::workspace(&workspace).await.unwrap();
    workspace.close().await;
    let script = Script::playing([json!([call("shell", json!({"command": "true"}))])]).await;
    let error = Agent::new(script.model()).toolset(tools).run("Try.").await.unwrap_err();
    assert!(error.to_string().contains("the workspace was closed"), "{error}");
}
