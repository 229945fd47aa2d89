//! Each promise, and the probe in `probes/` that tests it.

use crate::{Status, backend::Guard};

pub(super) const CONFINEMENT_PROBES: &str = include_str!("probes/confinement.py");
pub(super) const RESIDUE_PROBES: &str = include_str!("probes/residue.py");
pub(super) const WORKSPACE_PROBES: &str = include_str!("probes/workspace.py");

#[derive(Debug, Clone, Copy)]
pub(super) enum Proof {
    /// The probe gives its own verdict.
    Finding,
    /// The probe must be stopped, with this status. If it returns, the guard is missing.
    Stopped(Status),
    /// One run leaves something, and the next looks for it.
    Residue,
    /// The same, where a reused container is wiped and kept. With reuse, the two runs must have
    /// shared one, or finding nothing proves nothing.
    Wiped,
    /// As that, where the first run is sent a file and a variable.
    Sent,
}

use Proof::{Finding, Residue, Sent, Stopped, Wiped};

pub(super) const ALWAYS: &[(&str, &str, Proof)] = &[
    ("computes", "code runs, and its answer comes back", Finding),
    ("network", "no network", Finding),
    ("read_only_root", "read-only root", Finding),
    ("host_variable", "no variable of the host", Finding),
    ("host_file", "no file of the host", Finding),
    ("not_root", "not root", Finding),
    ("no_capabilities", "no capabilities", Finding),
    ("no_privilege_gain", "no gain of privileges", Finding),
    ("seccomp", "system calls are filtered", Finding),
    ("no_exec_scratch", "scratch is no-exec", Finding),
    ("thread_bomb", "a thread bomb stops", Finding),
    ("fork_bomb", "a fork bomb stops", Finding),
    ("endless_loop", "an endless loop times out", Stopped(Status::Timeout)),
    ("memory_bomb", "a memory bomb is killed", Stopped(Status::Oom)),
    ("scratch_fills", "scratch fills", Finding),
    ("cpu_limit", "CPU time is limited", Finding),
    ("small_limits", "no core dumps, bounded open files", Finding),
    ("supervisor_out_of_reach", "the supervisor is out of reach", Finding),
    ("files", "no file carries over", Wiped),
    ("process", "no process carries over", Residue),
];

pub(super) const WITH_REUSE: &[(&str, &str, Proof)] = &[
    ("memory", "no memory carries over", Wiped),
    ("sent_files", "no file or variable that was sent carries over", Sent),
    ("locked_tree", "no locked folder carries over", Residue),
    ("deep_tree", "no deep tree carries over", Residue),
    ("scratch_attributes", "no mode or attribute carries over", Residue),
    ("limits", "no resource limit carries over", Residue),
    ("priority", "no priority carries over", Residue),
    ("affinity", "no CPU affinity carries over", Residue),
    ("ipc", "no System V object carries over", Residue),
    ("queue", "no POSIX queue carries over", Residue),
    ("port", "no closed connection carries over", Residue),
    ("descriptors", "no descriptor in flight carries over", Residue),
    ("random", "no random state carries over", Wiped),
];

/// The guard that a probe tests, for those that test one.
pub(super) fn guard_of(probe: &str) -> Option<Guard> {
    Some(match probe {
        "network" => Guard::Network,
        "read_only_root" | "writable_elsewhere" => Guard::Mounts,
        "not_root" => Guard::User,
        "no_capabilities" => Guard::Capabilities,
        "no_privilege_gain" => Guard::NoNewPrivileges,
        "seccomp" => Guard::Seccomp,
        "no_exec_scratch" => Guard::NoExec,
        "thread_bomb" | "fork_bomb" => Guard::Processes,
        "memory_bomb" => Guard::Memory,
        "scratch_fills" | "bounded_folders" => Guard::Scratch,
        "cpu_limit" => Guard::Cpu,
        "supervisor_out_of_reach" => Guard::Supervisor,
        "ipc" | "queue" | "port" | "descriptors" => Guard::Residue,
        _ => return None,
    })
}

#[derive(Debug, Clone, Copy)]
pub(super) enum WorkspaceProof {
    /// The probe gives its own verdict.
    Finding,
    /// The probe must be killed at its time limit, and leave no child.
    TimedOut,
    /// The probe must be killed for its memory, and the next command must run.
    OutOfMemory,
    /// One workspace leaves files and processes, and the next looks for them.
    Traces,
}

pub(super) const OF_WORKSPACES: &[(&str, &str, WorkspaceProof)] = {
    use WorkspaceProof::{Finding, OutOfMemory, TimedOut, Traces};
    &[
        ("computes", "a command runs, and gives a file", Finding),
        ("network", "no network", Finding),
        ("writable_elsewhere", "read-only but for four folders", Finding),
        ("bounded_folders", "those are bounded, and in memory", Finding),
        ("host_variable", "no variable of the host", Finding),
        ("host_file", "no file of the host", Finding),
        ("not_root", "not root", Finding),
        ("no_capabilities", "no capabilities", Finding),
        ("no_privilege_gain", "no gain of privileges", Finding),
        ("seccomp", "system calls are filtered", Finding),
        ("thread_bomb", "a thread bomb stops", Finding),
        ("fork_bomb", "a fork bomb stops", Finding),
        ("endless_loop", "an endless loop times out", TimedOut),
        ("whole_group", "a time limit kills children too", TimedOut),
        ("memory_bomb", "a memory bomb is killed, and no more", OutOfMemory),
        ("scratch_fills", "scratch fills", Finding),
        ("cpu_limit", "CPU time is limited", Finding),
        ("small_limits", "no core dumps, bounded open files", Finding),
        ("supervisor_out_of_reach", "the supervisor is out of reach", Finding),
        ("traces", "no file or process carries over", Traces),
    ]
};
