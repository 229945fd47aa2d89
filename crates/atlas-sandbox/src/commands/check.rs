//! `check`: proves the isolation on the user's own engine, from inside real sandboxes.

use std::{
    env, io,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

use clap::Args;
use serde_json::json;

use crate::{
    args::{SandboxArgs, with_workspace_defaults_if_asked},
    context::Context,
    failure::{Failure, Outcome},
    terminal,
};

const CANARY_VARIABLE: &str = "ATLAS_CHECK_CANARY";

/// Prove the isolation on your engine: probe each promise from inside a real sandbox
#[derive(Debug, Args)]
#[command(mut_args = with_workspace_defaults_if_asked)]
pub(crate) struct Check {
    /// Probe reused containers, and all that a run can leave behind in one
    #[arg(long)]
    reuse: bool,

    /// Probe workspaces, with their defaults
    #[arg(long, conflicts_with = "reuse")]
    workspace: bool,

    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Check {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let cannot_plant = |error| Failure::input(format_args!("cannot plant the bait: {error}"));
        let canary = planted_variable().map_err(cannot_plant)?;
        let mut check = if self.workspace {
            sandbox_core::Check::of_workspaces(
                context.workspaces(&self.sandbox, |builder| builder.warm(2)).await?,
                &canary,
            )?
        } else {
            // One at a time, so that with reuse a run lands in the container of the run before.
            let sandbox = context.sandbox(&self.sandbox, |builder| {
                builder.reuse(self.reuse).concurrency(1).warm(if self.reuse { 1 } else { 2 })
            });
            sandbox_core::Check::new(sandbox.await?, &canary)?
        };
        let mut verdicts = Vec::new();
        while let Some(finding) = check.probe_next().await? {
            if !self.json {
                let verdict = if finding.holds() { "ok" } else { "FAILED" };
                let (promise, observed) = (finding.promise(), finding.observed());
                terminal::print(format_args!("{verdict:6}  {promise:36}  {observed}"))?;
                if let Some(caveat) = finding.caveat() {
                    terminal::print(format_args!("{:6}  Note: {caveat}", ""))?;
                }
            }
            verdicts.push(finding);
        }
        let kept = verdicts.iter().filter(|finding| finding.holds()).count();
        let ok = kept == verdicts.len();
        if self.json {
            terminal::print_json(&json!({"ok": ok, "checks": verdicts}))?;
        } else {
            let advice = if ok { "" } else { " Do not run untrusted code on this engine." };
            terminal::print(format_args!("{kept} of {} promises hold.{advice}", verdicts.len()))?;
        }
        Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// A process cannot safely change its own environment, so this starts it again with the secret in.
fn planted_variable() -> io::Result<String> {
    env::var(CANARY_VARIABLE).or_else(|_| {
        let canary = format!("atlas-canary-{:016x}", fastrand::u64(..));
        Err(Command::new(env::current_exe()?)
            .args(env::args_os().skip(1))
            .env(CANARY_VARIABLE, canary)
            .exec())
    })
}
