//! How each guard stands on an engine, and what to do if it is missing.
//!
//! The guest's view decides, since engines misreport themselves in both directions. Only under a
//! runtime with a kernel of its own, where the guest cannot see, does the engine's word count.

use sandbox_core::backend::{Confinement, Guard};

use crate::{engine::Engine, error::Fault};

const ALTERED: &str =
    "something alters the request; take away any proxy or plugin before the engine's socket";
const DELEGATE: &str = "a rootless engine needs cgroup v2, and `Delegate=cpu memory pids` in a \
    drop-in for systemd's user@.service";
const UNSEEN: &str = "under this runtime no container can see it, so `docker info` has to claim \
    it; mend that, or use runc or crun";
const UNDER_GVISOR: [(Guard, &str); 4] = [
    (Guard::Memory, "it holds, but counts gVisor's own memory, and a kill looks like exit 1"),
    (Guard::Processes, "it holds, but gVisor needs memory for each, which may run out first"),
    (Guard::Supervisor, "under gVisor, code can end PID 1, and so void its own verdict"),
    (Guard::Residue, "gVisor does not list System V objects, POSIX queues or closing connections"),
];

pub(crate) fn shares_kernel(runtime: &str) -> bool {
    !is_gvisor(runtime) && !runtime.contains("kata")
}

pub(crate) fn is_gvisor(runtime: &str) -> bool {
    runtime.contains("runsc") || runtime.contains("gvisor")
}

fn remedies(engine: &Engine) -> fn(Guard) -> &'static str {
    if engine.is_rootless() { rootless_remedy } else { remedy }
}

fn rootless_remedy(guard: Guard) -> &'static str {
    match guard {
        Guard::Memory | Guard::Swap | Guard::Processes | Guard::Cpu => DELEGATE,
        _ => remedy(guard),
    }
}

fn remedy(guard: Guard) -> &'static str {
    match guard {
        Guard::Memory => "boot the engine's kernel with `cgroup_enable=memory`",
        Guard::Processes => "give the engine a kernel that has the pids controller of cgroups",
        Guard::Cpu => "give the engine a kernel that was built with CONFIG_CFS_BANDWIDTH",
        Guard::Swap => {
            "boot the engine's kernel with `swapaccount=1`, or turn swap off with `swapoff -a`"
        }
        Guard::Seccomp => {
            "take `unconfined` out of the engine's settings, or upgrade to Docker 23 or later"
        }
        Guard::UserNamespaces => "let the engine's seccomp profile allow a filter to be added",
        Guard::NoNewPrivileges => {
            "if this is Ubuntu's Docker snap, install Docker from apt in its place; otherwise \
             check the engine's AppArmor or SELinux policy"
        }
        Guard::Mounts => {
            "take the mount out of the engine's defaults, such as `volumes` in containers.conf"
        }
        Guard::ProcessNamespace => "have the engine add no init, and share no process namespace",
        _ => ALTERED,
    }
}

pub(crate) fn confinement(engine: &Engine, runtime: &str, mut said: Confinement) -> Confinement {
    said = said.remedies(remedies(engine));
    if !engine.claims_a_filter() {
        said = said.doubt_filter();
    }
    if is_gvisor(runtime) {
        for (guard, how) in UNDER_GVISOR {
            said = said.weaker(guard, how);
        }
    }
    said
}

/// Refuses an engine that says that it lacks a guard which the guest will not be able to see.
pub(crate) fn take_its_word(engine: &Engine) -> Result<(), Fault> {
    let info = &engine.info;
    let claims = [
        (Guard::Seccomp, Some(engine.claims_a_filter())),
        (Guard::Memory, info.memory_limit),
        (Guard::Swap, info.swap_limit),
        (Guard::Processes, info.pids_limit),
        (Guard::Cpu, info.cpu_cfs_quota),
    ];
    match claims.into_iter().find(|&(_, claim)| claim != Some(true)) {
        Some((guard, _)) => Err(Fault::Unenforceable { what: guard.to_string(), remedy: UNSEEN }),
        None => Ok(()),
    }
}

/// The guard that an engine's warning or error says that it cannot give.
pub(crate) fn disowned_by(message: &str) -> Option<Guard> {
    let message = message.to_lowercase();
    let signs = ["does not support", "discarded", "is not available"];
    let subjects = [
        ("swap", Guard::Swap),
        ("memory limit", Guard::Memory),
        ("controller `memory`", Guard::Memory),
        ("pids", Guard::Processes),
        ("cpu", Guard::Cpu),
    ];
    let (_, guard) = subjects.into_iter().find(|(subject, _)| message.contains(subject))?;
    signs.iter().any(|sign| message.contains(sign)).then_some(guard)
}

pub(crate) fn unenforceable(engine: &Engine, guard: Guard) -> Fault {
    Fault::Unenforceable { what: guard.to_string(), remedy: remedies(engine)(guard) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_controller_is_told_from_a_passing_fault() {
        for (message, guard) in [
            ("kernel does not support swap limit capabilities. Memory limited", Some(Guard::Swap)),
            ("NanoCPUs can not be set, as your kernel does not support", Some(Guard::Cpu)),
            ("the requested cgroup controller `pids` is not available", Some(Guard::Processes)),
            ("mkdir /sys/fs/cgroup/cpuset/docker: no such file or directory", None),
        ] {
            assert_eq!(disowned_by(message), guard, "{message}");
        }
    }
}
