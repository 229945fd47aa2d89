"""System calls that `os` lacks, and the kernel's tables."""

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


def memory_file() -> int:
    # Some builds of Python lack `os.memfd_create`.
    fd: int = _libc.memfd_create(b"stdin", 0)
    if fd < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return fd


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
            fd = os.open(path, os.O_RDONLY)
        except OSError:
            continue
        try:
            text = b""
            while part := os.read(fd, 16384):
                text += part
            return text
        except OSError:
            continue
        finally:
            os.close(fd)
    return b""


def field(text: bytes, name: bytes) -> bytes:
    """Finds the word after `name`, which starts a line of one of the kernel's tables."""
    _, _, rest = (b"\n" + text).partition(b"\n" + name)
    return rest.split(None, 1)[0] if rest else b""
