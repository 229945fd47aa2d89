"""System calls that `os` lacks, and the counters that the kernel keeps for the container."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import mmap
import os

SIGINT: int = _signal.SIGINT
SIGKILL: int = _signal.SIGKILL
SIGSTOP: int = _signal.SIGSTOP
SIGCONT: int = _signal.SIGCONT

CGROUP = "/sys/fs/cgroup/"
PR_SET_DUMPABLE = 4

_libc = ctypes.CDLL(None, use_errno=True)
_prctl = _libc.prctl
_fflush = _libc.fflush
syscall = _libc.syscall


def set_dumpable(dumpable: bool) -> None:
    """A process that is not dumpable cannot be traced, or opened through /proc, by its own user."""
    if _prctl(PR_SET_DUMPABLE, int(dumpable), 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "prctl(PR_SET_DUMPABLE) failed")


def flush_c_streams() -> None:
    _fflush(None)


def child_signals() -> int:
    """Returns a descriptor that is readable when a child has changed state.

    PID 1 is immune to every signal that it has no handler for, so it must have none.
    """
    _signal.signal(SIGINT, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [_signal.SIGCHLD])
    mask = ctypes.create_string_buffer(128)
    _libc.sigaddset(mask, _signal.SIGCHLD)
    fd: int = _libc.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK)
    if fd < 0:
        raise OSError(ctypes.get_errno(), "signalfd failed")
    return fd


def restore_signals() -> None:
    """Undoes `child_signals` in a worker."""
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    on_interrupt(_signal.default_int_handler)


def on_interrupt(handler: object) -> None:
    _signal.signal(SIGINT, handler)


def signal_all(signal: int) -> bool:
    """Signals every process but PID 1, and tells whether there was any."""
    try:
        os.kill(-1, signal)
    except ProcessLookupError:
        return False
    return True


def private_buffer(size: int) -> mmap.mmap:
    """Memory that no child inherits. The supervisor holds a run's data nowhere else."""
    buffer = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    buffer.madvise(mmap.MADV_DONTFORK)
    return buffer


def read(*paths: str) -> bytes:
    """Reads the first of some small files that exists, or gives nothing."""
    for path in paths:
        try:
            with open(path, "rb", buffering=0) as file:
                return file.read()
        except OSError:
            continue
    return b""


def field(text: bytes, name: bytes) -> bytes:
    """Finds the word after `name` in one of the kernel's tables."""
    words = text.split()
    return words[words.index(name) + 1] if name in words else b""


class Counter:
    """A number in a cgroup file. Each source is a path, and the label before the number if any."""

    def __init__(self, *sources: tuple[str, bytes]) -> None:
        self.fd = -1
        self.label = b""
        for path, label in sources:
            if os.access(CGROUP + path, os.R_OK):
                self.fd, self.label = os.open(CGROUP + path, os.O_RDONLY), label
                break

    def read(self) -> int:
        if self.fd < 0:
            return 0
        text = os.pread(self.fd, 1024, 0)
        return int((field(text, self.label) if self.label else text) or 0)


class Meters:
    """What the container has used. The code can read these, and cannot change them."""

    def __init__(self) -> None:
        self.oom_kills = Counter(
            ("memory.events", b"oom_kill"), ("memory/memory.oom_control", b"oom_kill")
        )
        self.forks_refused = Counter(("pids.events", b"max"), ("pids/pids.events", b"max"))
        self.cpu = Counter(("cpu.stat", b"usage_usec"), ("cpuacct/cpuacct.usage", b""))

    def cpu_us(self) -> int:
        if self.cpu.fd < 0:
            times = os.times()
            return int((times.children_user + times.children_system) * 1e6)
        return self.cpu.read() if self.cpu.label else self.cpu.read() // 1000
