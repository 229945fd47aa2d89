"""Keeps the code from changing the supervisor's limits, priority and CPUs.

The kernel lets a process do that to any other of its own user, and a container without privileges
has only one user. So a seccomp filter, which every worker inherits, refuses those calls.
"""

from __future__ import annotations

import errno
import os

from _atlas import kernel

# For each ABI: setpriority, ioprio_set, and the calls whose first argument is a process, which are
# prlimit64, sched_setparam, sched_setscheduler, sched_setaffinity and sched_setattr.
GENERIC = (140, 30, (261, 118, 119, 122, 274))
CALLS = {
    0xC000003E: (141, 251, (302, 142, 144, 203, 314)),  # x86-64, and x32
    0x40000003: (97, 289, (340, 154, 156, 241, 351)),  # i386
    0xC00000B7: GENERIC,  # AArch64
    0x40000028: (97, 314, (369, 154, 156, 241, 380)),  # Arm
    0xC00000F3: GENERIC,  # RISC-V 64
}
X32_BIT = 0x40000000
PRIO_PROCESS, IOPRIO_WHO_PROCESS = 0, 1

# Classic BPF. Each ABI above is little-endian.
LOAD, AND, JUMP, IF_EQUAL, IF_ABOVE, RETURN = 0x20, 0x54, 0x05, 0x15, 0x25, 0x06
NUMBER, ABI, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM

TYPE_CHECKING = False
if TYPE_CHECKING:
    # A label, or an operation, its operand, and where to go if true and if false ("" is onwards).
    Line = str | tuple[int, int, str, str]


def install() -> None:
    """Call this once every thread of ours exists. `check` tells if the kernel has no filters."""
    try:
        last_own = max(map(int, os.listdir("/proc/self/task")))
        kernel.add_seccomp_filter(assemble(rules(last_own)))
    except OSError:
        return


def rules(last_own: int) -> list[Line]:
    lines: list[Line] = []
    for abi, (nice, io_nice, by_process) in CALLS.items():
        lines += [
            (LOAD, ABI, "", ""),
            (IF_EQUAL, abi, "", f"after {abi}"),
            (LOAD, NUMBER, "", ""),
            (AND, 0xFFFFFFFF ^ X32_BIT, "", ""),
            *[(IF_EQUAL, number, "by process", "") for number in by_process],
            (IF_EQUAL, nice, "nice", ""),
            (IF_EQUAL, io_nice, "I/O nice", "allow"),
            f"after {abi}",
        ]
    return [
        *lines,
        (RETURN, ALLOW, "", ""),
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


def assemble(lines: list[Line]) -> bytes:
    places: dict[str, int] = {}
    steps: list[tuple[int, int, str, str]] = []
    for line in lines:
        if isinstance(line, str):
            places[line] = len(steps)
        else:
            steps.append(line)
    code = b""
    for following, (operation, operand, *labels) in enumerate(steps, 1):
        skips = [places[label] - following if label else 0 for label in labels]
        code += bytes([operation, 0, *skips]) + operand.to_bytes(4, "little")
    return code
