//! Proves the isolation on any backend, by probing each promise from inside real sandboxes.
//!
//! ```no_run
//! # async fn example(builder: sandbox_core::SandboxBuilder) -> Result<(), sandbox_core::Error> {
//! // Started with `SECRET=atlas-canary-0123456789abcdef`, which must not show up in a sandbox.
//! let mut check = sandbox_core::Check::new(builder.build()?, "atlas-canary-0123456789abcdef")?;
//! while let Some(finding) = check.probe_next().await? {
//!     assert!(finding.holds(), "{}: {}", finding.promise(), finding.observed());
//! }
//! # Ok(()) }
//! ```

mod in_workspace;
mod promises;

use std::{io, net::TcpListener, os::unix::fs::PermissionsExt, time::Duration};

use serde::Serialize;
use serde_json::{Value, json};

use self::promises::{
    ALWAYS, CONFINEMENT_PROBES, OF_WORKSPACES, Proof, RESIDUE_PROBES, WITH_REUSE, guard_of,
};
use crate::{
    Error, ErrorKind, InputFile, Limits, Mode, Request, RunResult, Sandbox, Status,
    api::limits::MAX_TIMEOUT, workspace::Workspaces,
};

/// Probes a sandbox's promises, one after another. This is every backend's conformance suite.
#[derive(Debug)]
pub struct Check {
    subject: Subject,
    canary: String,
    /// What the probes are told of the bait and the limits.
    given: Value,
    probed: usize,
    _bait: (tempfile::NamedTempFile, TcpListener),
}

#[derive(Debug)]
enum Subject {
    Sandbox(Sandbox),
    Workspaces(Workspaces),
}

/// What one probe saw.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    name: &'static str,
    promise: &'static str,
    observed: String,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    caveat: Option<String>,
}

impl Finding {
    /// The promise, in a few words.
    pub fn promise(&self) -> &str {
        self.promise
    }

    /// What the probe saw. This comes from inside the sandbox, and is untrusted.
    pub fn observed(&self) -> &str {
        &self.observed
    }

    /// Whether the promise holds.
    pub fn holds(&self) -> bool {
        self.ok
    }

    /// What the backend says of the guard behind the promise, if it cannot give that in full, or
    /// gives it where no probe can see.
    pub fn caveat(&self) -> Option<&str> {
        self.caveat.as_deref()
    }
}

impl Check {
    /// Plants a file and a listener on the host, for the probes to look for.
    ///
    /// `canary` is `atlas-canary-` and 16 hexadecimal digits, and should be the value of one of
    /// this process's variables. Nothing else may use the sandbox meanwhile.
    pub fn new(sandbox: Sandbox, canary: &str) -> Result<Self, Error> {
        Self::of(sandbox.limits(), Subject::Sandbox(sandbox), canary)
    }

    /// The same, for the promises of workspaces. The pool must let two be open at once.
    pub fn of_workspaces(workspaces: Workspaces, canary: &str) -> Result<Self, Error> {
        Self::of(workspaces.limits(), Subject::Workspaces(workspaces), canary)
    }

    fn of(limits: Limits, subject: Subject, canary: &str) -> Result<Self, Error> {
        let cannot_plant = |error: io::Error| {
            Error::new(ErrorKind::Io, format!("cannot plant the bait: {error}")).with_source(error)
        };
        let (file, listener) = planted_file_and_listener(canary).map_err(cannot_plant)?;
        let given = json!({
            "path": file.path().to_string_lossy(),
            "port": listener.local_addr().map_err(cannot_plant)?.port(),
            "pids": limits.pids(),
            "cpus": limits.cpus(),
            "memory_mb": limits.memory_mb(),
            "scratch_mb": limits.scratch_mb(),
        });
        Ok(Self { subject, canary: canary.into(), given, probed: 0, _bait: (file, listener) })
    }

    /// Runs the next probe, or gives `None` if all have run.
    pub async fn probe_next(&mut self) -> Result<Option<Finding>, Error> {
        let finding = match &self.subject {
            Subject::Sandbox(sandbox) => self.probe_sandbox(sandbox).await?,
            Subject::Workspaces(workspaces) => self.probe_workspace(workspaces).await?,
        };
        self.probed += 1;
        Ok(finding)
    }

    async fn probe_sandbox(&self, sandbox: &Sandbox) -> Result<Option<Finding>, Error> {
        let more = if sandbox.reuses() { WITH_REUSE } else { &[] };
        let Some(&(name, promise, proof)) = ALWAYS.iter().chain(more).nth(self.probed) else {
            return Ok(None);
        };
        let (ok, observed) = match proof {
            Proof::Residue | Proof::Wiped | Proof::Sent => {
                residue(sandbox, name, proof, &self.canary).await?
            }
            _ => confinement(sandbox, name, proof, &self.given).await?,
        };
        let caveat = guard_of(name).and_then(|guard| sandbox.pool().caveat(guard));
        Ok(Some(Finding { name, promise, observed, ok, caveat }))
    }

    async fn probe_workspace(&self, workspaces: &Workspaces) -> Result<Option<Finding>, Error> {
        let Some(&(name, promise, proof)) = OF_WORKSPACES.get(self.probed) else { return Ok(None) };
        let (ok, observed) = in_workspace::probe(workspaces, name, proof, &self.given).await?;
        let caveat = guard_of(name).and_then(|guard| workspaces.pool.caveat(guard));
        Ok(Some(Finding { name, promise, observed, ok, caveat }))
    }
}

fn planted_file_and_listener(canary: &str) -> io::Result<(tempfile::NamedTempFile, TcpListener)> {
    let readable = PermissionsExt::from_mode(0o644);
    let file = tempfile::Builder::new().prefix("atlas-bait-").permissions(readable).tempfile()?;
    std::fs::write(&file, canary)?;
    Ok((file, TcpListener::bind("127.0.0.1:0")?))
}

fn call(sandbox: &Sandbox, probes: &str, expression: &str, arguments: &Value) -> Request {
    // Filling a large memory is the slowest of them.
    let limits = sandbox.limits();
    let allowed = limits.slowed(Duration::from_secs(30 + limits.memory_mb() / 50));
    let request = Request::new(format!("{probes}\nresult = {expression}"));
    let request = request.mode(Mode::Answer).cpu_limit(MAX_TIMEOUT).file_contents(false);
    request.input(arguments).timeout(allowed.min(MAX_TIMEOUT))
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
    let mut request = call(sandbox, CONFINEMENT_PROBES, &format!("{name}(**INPUT)"), given);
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

async fn residue(
    sandbox: &Sandbox,
    name: &str,
    proof: Proof,
    canary: &str,
) -> Result<(bool, String), Error> {
    let run = async |verb: &str, arguments: Value| {
        let expression = format!("[container(), {verb}_{name}(**INPUT)]");
        let mut request = call(sandbox, RESIDUE_PROBES, &expression, &arguments);
        // Both runs bring a file, since a container's size depends on that.
        if let Proof::Sent = proof {
            let (folder, text) =
                if verb == "leave" { ("left", canary) } else { ("other", "other") };
            request = request.files([InputFile::new(&format!("{folder}/{text}"), text)?]);
            request = request.env(folder, text);
        }
        sandbox.run(request).await
    };
    let failed = |error| Ok((false, format!("the probe failed: {error}")));
    // A container may reach its limit of runs between the two. One run more moves that point.
    for _ in 0..2 {
        let (first, left) =
            match run("leave", json!({"canary": canary})).await?.result::<(String, Value)>() {
                Ok(left) => left,
                Err(error) => return failed(error),
            };
        // The probe of memory must not be handed the very thing that it looks for.
        let given = if left.is_number() { json!({"left": left}) } else { json!({}) };
        let (second, found) = match run("find", given).await?.result::<(String, (bool, String))>() {
            Ok(found) => found,
            Err(error) => return failed(error),
        };
        if first == second || !(sandbox.reuses() && matches!(proof, Proof::Wiped | Proof::Sent)) {
            return Ok(found);
        }
        run("leave", json!({"canary": canary})).await?;
    }
    Ok((false, "the two runs did not share a container, so reuse was not tested".into()))
}
