"""What the guest sees of its own confinement. The host decides whether that is enough."""

from __future__ import annotations

import os

from _atlas import kernel

IFF_UP = 1


def observe(folders: list[str]) -> dict[str, object]:
    status = kernel.read("/proc/self/status")
    scratch = [os.statvfs(folder) for folder in folders]
    return {
        "pid": os.getpid(),
        "uid": os.geteuid(),
        "capabilities": any(
            int(kernel.field(status, name) or b"0", 16) for name in (b"CapPrm:", b"CapBnd:")
        ),
        "no_new_privileges": kernel.field(status, b"NoNewPrivs:") == b"1",
        "seccomp": kernel.field(status, b"Seccomp:") == b"2",
        "read_only_root": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
        "no_exec_scratch": all(mount.f_flag & os.ST_NOEXEC for mount in scratch),
        "scratch_bytes": max(size_of(mount) for mount in scratch),
        "network": has_network(),
        "memory_bytes": limit("memory.max", "memory/memory.limit_in_bytes"),
        "pids": limit("pids.max", "pids/pids.max"),
        "milli_cpus": milli_cpus(),
    }


def size_of(mount: os.statvfs_result) -> int:
    """A file system in memory that has no limit says that it has no blocks."""
    return mount.f_blocks * mount.f_frsize or 1 << 62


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
