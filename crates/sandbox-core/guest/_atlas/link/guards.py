"""The guards that PID 1 adds before any code exists, since not every engine can be asked for them.

The code inherits them, and cannot undo them.
"""

from __future__ import annotations

from _atlas import kernel, seccomp
from _atlas.seccomp import ALLOW, FIRST_ARGUMENT, IF_ANY_BIT, LOAD, NO_SUCH_CALL, REFUSE, RETURN

# For each ABI: clone, unshare, and add_key, which request_key and keyctl follow.
GENERIC = (220, 97, 217)
CALLS = {
    seccomp.X86_64: (56, 272, 248),
    seccomp.I386: (120, 310, 286),
    seccomp.AARCH64: GENERIC,
    seccomp.ARM: (120, 337, 309),
    seccomp.RISCV64: GENERIC,
}
CLONE3 = 435
# Where the kernel pipes cores to a program on the host, it ignores every limit but this one.
NO_CORE = 1


def add(open_files: int) -> None:
    kernel.lower_limit(kernel.RLIMIT_NOFILE, open_files)
    kernel.lower_limit(kernel.RLIMIT_CORE, NO_CORE)
    try:
        seccomp.install(rules())
    except OSError:
        # The engine's filter may do as well. The host is told whether it does.
        return


def rules() -> list[seccomp.Line]:
    """Refuses what Docker's filter does, and Podman's allows to a process without capabilities.

    A user namespace would give capabilities, and with them much more of the kernel to attack. A
    keyring belongs to a user, and so to every container that runs as that user.
    """
    labels = {
        abi: {clone: "by flags", unshare: "by flags", CLONE3: "clone3"}
        | dict.fromkeys(range(add_key, add_key + 3), "refuse")
        for abi, (clone, unshare, add_key) in CALLS.items()
    }
    return [
        *seccomp.dispatch(labels),
        # Its flags are in memory, which a filter cannot read. The C library falls back on clone.
        "clone3",
        (RETURN, NO_SUCH_CALL, "", ""),
        "by flags",
        (LOAD, FIRST_ARGUMENT, "", ""),
        (IF_ANY_BIT, kernel.CLONE_NEWUSER, "refuse", ""),
        (RETURN, ALLOW, "", ""),
        "refuse",
        (RETURN, REFUSE, "", ""),
    ]
