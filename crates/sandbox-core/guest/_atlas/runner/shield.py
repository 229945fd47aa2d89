"""Keeps the code from changing the supervisor's limits, priority and CPUs.

The kernel lets a process do that to any other of its own user, and a container without privileges
has only one user. So a seccomp filter, which every worker inherits, refuses those calls.
"""

from __future__ import annotations

import os

from _atlas import seccomp
from _atlas.seccomp import (
    ALLOW,
    FIRST_ARGUMENT,
    IF_ABOVE,
    IF_EQUAL,
    JUMP,
    LOAD,
    REFUSE,
    RETURN,
    SECOND_ARGUMENT,
)

# For each ABI: setpriority, ioprio_set, and the calls whose first argument is a process, which are
# prlimit64, sched_setparam, sched_setscheduler, sched_setaffinity and sched_setattr.
GENERIC = (140, 30, (261, 118, 119, 122, 274))
CALLS = {
    seccomp.X86_64: (141, 251, (302, 142, 144, 203, 314)),
    seccomp.I386: (97, 289, (340, 154, 156, 241, 351)),
    seccomp.AARCH64: GENERIC,
    seccomp.ARM: (97, 314, (369, 154, 156, 241, 380)),
    seccomp.RISCV64: GENERIC,
}
PRIO_PROCESS, IOPRIO_WHO_PROCESS = 0, 1


def install() -> None:
    """Call this once every thread of ours exists. `check` tells if the kernel has no filters."""
    try:
        last_own = max(map(int, os.listdir("/proc/self/task")))
        seccomp.install(rules(last_own))
    except OSError:
        return


def rules(last_own: int) -> list[seccomp.Line]:
    labels = {
        abi: {nice: "nice", io_nice: "I/O nice"} | dict.fromkeys(by_process, "by process")
        for abi, (nice, io_nice, by_process) in CALLS.items()
    }
    return [
        *seccomp.dispatch(labels),
        # A group or a user would take us in too.
        "nice",
        (LOAD, FIRST_ARGUMENT, "", ""),
        (IF_EQUAL, PRIO_PROCESS, "second", "refuse"),
        "I/O nice",
        (LOAD, FIRST_ARGUMENT, "", ""),
        (IF_EQUAL, IOPRIO_WHO_PROCESS, "second", "refuse"),
        "second",
        (LOAD, SECOND_ARGUMENT, "", ""),
        (JUMP, 1, "", ""),
        "by process",
        (LOAD, FIRST_ARGUMENT, "", ""),
        (IF_EQUAL, 0, "allow", ""),
        (IF_ABOVE, last_own, "allow", ""),
        "refuse",
        (RETURN, REFUSE, "", ""),
        "allow",
        (RETURN, ALLOW, "", ""),
    ]
