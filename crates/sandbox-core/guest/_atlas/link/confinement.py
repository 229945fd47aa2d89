"""What the guest sees of its own confinement. The host decides whether that is enough."""

from __future__ import annotations

import os
import stat

from _atlas import kernel

IFF_UP = 1
# Writing to these stores no file. POSIX queues are small, and a run that leaves one is noticed.
HOLD_NO_FILES = (b"proc", b"sysfs", b"devpts", b"mqueue")


def privileges(doubts_filter: bool) -> dict[str, object]:
    """This and `surroundings` give the fields of `Facts` in `backend/facts.rs`."""
    status = kernel.read("/proc/self/status")
    has_filter = kernel.field(status, b"Seccomp:") == b"2"
    return {
        "pid": os.getpid(),
        "uid": os.geteuid(),
        "capabilities": any(
            int(kernel.field(status, name) or b"0", 16) for name in (b"CapPrm:", b"CapBnd:")
        ),
        "no_new_privileges": kernel.has_no_new_privileges(),
        "seccomp": has_filter and not (doubts_filter and kernel.may_make_user_namespace()),
    }


def surroundings() -> dict[str, object]:
    return {
        "user_namespaces": kernel.may_make_user_namespace(),
        "writable": writable_mounts(),
        "network": has_network(),
        "memory_bytes": limit("memory.max", "memory/memory.limit_in_bytes"),
        "swap": may_swap(),
        "pids": limit("pids.max", "pids/pids.max"),
        "milli_cpus": milli_cpus(),
    }


def writable_mounts() -> list[dict[str, object]]:
    # Of two mounts in one place, the later hides the earlier.
    rows = {row[1]: row for row in map(bytes.split, kernel.read("/proc/mounts").splitlines())}
    found: list[dict[str, object]] = []
    for _, escaped, kind, options, *_ in rows.values():
        if options.startswith(b"ro") or kind in HOLD_NO_FILES:
            continue
        place = unescaped(escaped)
        if not could_store(place):
            continue
        usage = os.statvfs(place)
        found.append(
            {
                "place": place.encode(errors="replace").decode(),
                "in_memory": kind == b"tmpfs",
                "no_exec": bool(usage.f_flag & os.ST_NOEXEC),
                # A file system in memory that has no limit says that it has no blocks.
                "bytes": usage.f_blocks * usage.f_frsize or None,
            }
        )
    return found


def unescaped(place: bytes) -> str:
    """The kernel writes a space, say, as a backslash and three octal digits."""
    first, *rest = place.split(b"\\")
    return os.fsdecode(first + b"".join(bytes([int(part[:3], 8)]) + part[3:] for part in rest))


def could_store(place: str) -> bool:
    """A folder that we cannot write to may yet have one in it that we can."""
    try:
        mode = os.stat(place).st_mode
    except (FileNotFoundError, PermissionError):
        return False
    if stat.S_ISDIR(mode) and not is_the_engines(place):
        return True
    return not stat.S_ISCHR(mode) and os.access(place, os.W_OK)


def is_the_engines(place: str) -> bool:
    """The engine fills these with devices and limits, and puts in them no folder that is open."""
    return place == "/dev" or (place + "/").startswith(kernel.CGROUP)


def may_swap() -> bool:
    if limit("memory.swap.max") == 0:
        return False
    # Version 1 limits memory and swap together.
    both = limit("memory/memory.memsw.limit_in_bytes")
    if both is not None and both == limit("memory/memory.limit_in_bytes"):
        return False
    return kernel.field(kernel.read("/proc/meminfo"), b"SwapTotal:") != b"0"


def has_network() -> bool:
    # Some kernels give every namespace tunnel interfaces. They are down, and lead nowhere.
    lines = kernel.read("/proc/net/dev").decode().splitlines()[2:]
    names = {line.partition(":")[0].strip() for line in lines} - {"lo"}
    flags = [kernel.read(f"/sys/class/net/{name}/flags") for name in names]
    return any(not text or int(text, 16) & IFF_UP for text in flags)


def limit(*files: str) -> int | None:
    """Reads a cgroup limit. None means that there is none to be seen."""
    words = kernel.read(*(kernel.CGROUP + file for file in files)).split()
    return int(words[0]) if words and words[0].isdigit() else None


def milli_cpus() -> int | None:
    names = ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    words = b" ".join(kernel.read(kernel.CGROUP + name) for name in names).split()
    if len(words) != 2 or not all(word.isdigit() for word in words):
        return None
    return 1000 * int(words[0]) // int(words[1])
