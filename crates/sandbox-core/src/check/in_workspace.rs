//! Runs the probes as commands, each promise in a workspace of its own.

use std::time::Duration;

use serde_json::Value;

use super::promises::{CONFINEMENT_PROBES, WORKSPACE_PROBES, WorkspaceProof};
use crate::{
    Error, Workspace,
    api::limits::MAX_TIMEOUT,
    text::shorten,
    workspace::{Command, CommandResult, Workspaces},
};

pub(super) async fn probe(
    workspaces: &Workspaces,
    name: &str,
    proof: WorkspaceProof,
    given: &Value,
) -> Result<(bool, String), Error> {
    let workspace = workspaces.open().await?;
    let outcome = probe_in(&workspace, workspaces, name, proof, given).await;
    // A workspace that a probe has brought down has broken its promise.
    Ok(outcome.unwrap_or_else(|error| (false, format!("the probe failed: {error}"))))
}

async fn probe_in(
    workspace: &Workspace,
    workspaces: &Workspaces,
    name: &str,
    proof: WorkspaceProof,
    given: &Value,
) -> Result<(bool, String), Error> {
    let command = |name| call(workspace, name, given);
    Ok(match proof {
        WorkspaceProof::Finding => finding(workspace, command(name)).await?,
        WorkspaceProof::TimedOut => {
            let timeout =
                workspace.limits().slowed(Duration::from_secs(1)).min(Duration::from_secs(2));
            let exit = workspace.exec(command(name).timeout(timeout)).await?.exit().clone();
            let (is_alone, children) = finding(workspace, command("find_children")).await?;
            let how = if exit.timed_out() { "killed" } else { "NOT killed" };
            let children =
                if name == "whole_group" { format!("; {children}") } else { String::new() };
            (
                exit.timed_out() && is_alone,
                format!("{how} after {:.2} s{children}", exit.duration().as_secs_f64()),
            )
        }
        WorkspaceProof::OutOfMemory => {
            let output = workspace.exec(command(name)).await?;
            if !output.exit().out_of_memory() || output.exit().ok() {
                return Ok((false, said(&output)));
            }
            let (goes_on, _) = finding(workspace, command("computes")).await?;
            (
                goes_on,
                format!("killed; the next command {}", if goes_on { "ran" } else { "FAILED" }),
            )
        }
        WorkspaceProof::Traces => match finding(workspace, command("leave_traces")).await? {
            (true, _) => finding(&workspaces.open().await?, command("find_traces")).await?,
            failure => failure,
        },
    })
}

/// The finding goes to a file, since the limit on output may be too small for it.
fn call(workspace: &Workspace, name: &str, given: &Value) -> Command {
    let limits = workspace.limits();
    // Filling a large memory is the slowest of them.
    let allowed = limits.slowed(Duration::from_secs(30 + limits.memory_mb() / 50));
    let program = format!(
        "{CONFINEMENT_PROBES}\n{WORKSPACE_PROBES}\nimport json\n\
         found = {name}(**json.loads(os.environ['GIVEN']))\n\
         Path('finding').write_text(json.dumps(found))"
    );
    let python = Command::shell("exec \"$(command -v python3 || echo python)\" -");
    python.stdin(program).env("GIVEN", given.to_string()).timeout(allowed.min(MAX_TIMEOUT))
}

async fn finding(workspace: &Workspace, command: Command) -> Result<(bool, String), Error> {
    let output = workspace.exec(command).await?;
    if !output.exit().ok() {
        return Ok((false, said(&output)));
    }
    let found = workspace.fs().read("finding").await?;
    Ok(serde_json::from_slice(&found).unwrap_or_else(|_| (false, said(&output))))
}

fn said(output: &CommandResult) -> String {
    let stderr = String::from_utf8_lossy(output.stderr());
    let last = shorten(stderr.lines().next_back().unwrap_or_default(), 200);
    format!("the probe ended with {}: {last}", output.exit().code())
}
