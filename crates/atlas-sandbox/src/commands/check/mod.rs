//! `check`: proves the isolation on the user's own engine, from inside real sandboxes.

mod promises;

use std::{
    env, io,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::{Command, ExitCode},
    time::Duration,
};

use clap::Args;
use sandbox_core::{Error, Request, RunResult, Sandbox, Status};
use serde::Serialize;
use serde_json::{Value, json};

use self::promises::{ALWAYS, CONFINEMENT_PROBES, Proof, RESIDUE_PROBES, WITH_REUSE};
use crate::{
    args::SandboxArgs,
    context::Context,
    failure::{Failure, Outcome},
    terminal,
};

const CANARY_VARIABLE: &str = "ATLAS_CHECK_CANARY";

/// Prove the isolation on your engine: probe each promise from inside a real sandbox
#[derive(Debug, Args)]
pub(crate) struct Check {
    /// Probe reused containers, and all that a run can leave behind in one
    #[arg(long)]
    reuse: bool,

    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

#[derive(Serialize)]
struct Verdict {
    name: &'static str,
    promise: &'static str,
    observed: String,
    ok: bool,
}

impl Check {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let cannot_plant = |error| Failure::input(format_args!("cannot plant the bait: {error}"));
        let canary = planted_variable().map_err(cannot_plant)?;
        let (file, listener) = planted_file_and_listener(&canary).map_err(cannot_plant)?;
        // One at a time, so that with reuse a run lands in the container of the run before.
        let sandbox = context
            .sandbox(&self.sandbox, |builder| {
                builder.reuse(self.reuse).concurrency(1).warm(if self.reuse { 1 } else { 2 })
            })
            .await?;
        let limits = sandbox.limits();
        let given = json!({
            "path": file.path().to_string_lossy(),
            "port": listener.local_addr().map_err(cannot_plant)?.port(),
            "pids": limits.pids(),
            "cpus": limits.cpus(),
            "memory_mb": limits.memory_mb(),
            "scratch_mb": limits.scratch_mb(),
        });

        let mut verdicts = Vec::new();
        for &(name, promise, proof) in
            ALWAYS.iter().chain(if self.reuse { WITH_REUSE } else { &[] })
        {
            let (ok, observed) = match proof {
                Proof::Residue => residue(&sandbox, name, &canary).await?,
                _ => confinement(&sandbox, name, proof, &given).await?,
            };
            if !self.json {
                let verdict = if ok { "ok" } else { "FAILED" };
                terminal::print(format_args!("{verdict:6}  {promise:36}  {observed}"))?;
            }
            verdicts.push(Verdict { name, promise, observed, ok });
        }
        let kept = verdicts.iter().filter(|verdict| verdict.ok).count();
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

fn planted_file_and_listener(canary: &str) -> io::Result<(tempfile::NamedTempFile, TcpListener)> {
    let readable = PermissionsExt::from_mode(0o644);
    let file = tempfile::Builder::new().prefix("atlas-bait-").permissions(readable).tempfile()?;
    std::fs::write(&file, canary)?;
    Ok((file, TcpListener::bind("127.0.0.1:0")?))
}

fn call(probes: &str, function: &str, arguments: &Value) -> Request {
    let code = format!("{probes}\nresult = {function}(**INPUT)");
    Request::new(code).input(arguments).timeout(Duration::from_secs(30)).file_contents(false)
}

fn finding(run: &RunResult) -> (bool, String) {
    run.result().unwrap_or_else(|error| (false, format!("the probe failed: {error}")))
}

async fn confinement(
    sandbox: &Sandbox,
    name: &str,
    proof: Proof,
    given: &Value,
) -> Result<(bool, String), Error> {
    let mut request = call(CONFINEMENT_PROBES, name, given);
    if let Proof::Stopped(Status::Timeout) = proof {
        request = request.timeout(Duration::from_secs(1));
    }
    let run = sandbox.run(request).await?;
    Ok(match proof {
        Proof::Stopped(status) if run.status() == status => {
            (true, format!("{status} after {:.2} s", run.duration().as_secs_f64()))
        }
        _ => finding(&run),
    })
}

async fn residue(sandbox: &Sandbox, name: &str, canary: &str) -> Result<(bool, String), Error> {
    let leave = call(RESIDUE_PROBES, &format!("leave_{name}"), &json!({"canary": canary}));
    let left = match sandbox.run(leave).await?.result::<Value>() {
        // The probe of memory must not be handed the very thing that it looks for.
        Ok(left) if left.is_number() => json!({"left": left}),
        Ok(_) => json!({}),
        Err(error) => return Ok((false, format!("the probe failed: {error}"))),
    };
    Ok(finding(&sandbox.run(call(RESIDUE_PROBES, &format!("find_{name}"), &left)).await?))
}
