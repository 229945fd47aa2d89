//! Judges what a guest sees of its own confinement, before it is given any code.

use serde::Deserialize;

use super::Launch;
use crate::{Error, ErrorKind, api::limits::MB};

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Facts {
    pid: u32,
    uid: u32,
    capabilities: bool,
    no_new_privileges: bool,
    seccomp: bool,
    read_only_root: bool,
    no_exec_scratch: bool,
    /// Of the largest writable folder.
    scratch_bytes: u64,
    network: bool,
    memory_bytes: Option<u64>,
    pids: Option<u64>,
    /// The quota of CPU time, in thousandths of its period.
    milli_cpus: Option<u64>,
}

impl Facts {
    /// A guest with a kernel of its own cannot see the filter and cgroups around that kernel. For
    /// those we then have only the engine's word.
    pub(crate) fn verify(&self, launch: &Launch, shares_kernel: bool) -> Result<(), Error> {
        let limits = &launch.limits;
        let at_most = |seen: Option<u64>, limit| !shares_kernel || seen.is_some_and(|n| n <= limit);
        let guards = [
            (self.pid == 1, "a process namespace of its own"),
            (self.uid != 0, "an unprivileged user"),
            (!self.capabilities, "dropped capabilities"),
            (self.no_new_privileges || !shares_kernel, "no-new-privileges"),
            (self.seccomp || !shares_kernel, "a seccomp filter"),
            (self.read_only_root, "a read-only root"),
            (self.no_exec_scratch || launch.scratch.is_executable(), "no-exec scratch"),
            (at_most(Some(self.scratch_bytes), limits.scratch_mb() * MB), "the scratch limit"),
            (!self.network, "network isolation"),
            (at_most(self.memory_bytes, limits.memory_mb() * MB), "the memory limit"),
            (at_most(self.pids, limits.pids()), "the process limit"),
            (at_most(self.milli_cpus, (limits.cpus() * 1000.0).ceil() as u64), "the CPU limit"),
        ];
        let missing: Vec<_> =
            guards.iter().filter(|(holds, _)| !holds).map(|&(_, name)| name).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let message = format!(
            "the engine started a container without {}, so nothing was run; use an engine that \
             enforces this (a rootless one needs cgroup v2 with cpu, memory and pids delegated)",
            missing.join(", ")
        );
        Err(Error::new(ErrorKind::Unconfined, message))
    }
}
