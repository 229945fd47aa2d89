"""System calls that `os` lacks, and the kernel's tables."""

from __future__ import annotations

import _ctypes
import _signal  # type: ignore[import-not-found]
import mmap
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SIGINT: int = _signal.SIGINT
SIGKILL: int = _signal.SIGKILL
SIGSTOP: int = _signal.SIGSTOP
SIGCONT: int = _signal.SIGCONT

CGROUP = "/sys/fs/cgroup/"
PR_SET_DUMPABLE = 4
SA_NOCLDSTOP = 1
# In `struct sigaction`, read as ints, the flags follow a pointer and a set of 1,024 signals.
FLAGS_AT = (sys.maxsize.bit_length() + 1 + 1024) // 32


# This much of `ctypes` is all that we need, and importing it whole takes a tenth of our start-up.
class _Int(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "i"


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = _Int


class _Libc:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


def _checked(name: str) -> Callable[..., int]:
    function = _Function((name, _Libc))  # type: ignore[arg-type]

    def call(*arguments: object) -> int:
        result: int = function(*arguments)
        if result < 0:
            raise OSError(_ctypes.get_errno(), f"{name} failed")
        return result

    return call


_prctl, _memfd_create = map(_checked, ("prctl", "memfd_create"))
_sigaction, _signalfd = map(_checked, ("sigaction", "signalfd"))
_fflush, syscall = (_Function((name, _Libc)) for name in ("fflush", "syscall"))  # type: ignore[arg-type]


def set_dumpable(dumpable: bool) -> None:
    """A process that is not dumpable cannot be traced, or opened through /proc, by its own user."""
    _prctl(PR_SET_DUMPABLE, int(dumpable), 0, 0, 0)


def flush_c_streams() -> None:
    _fflush(None)


def memory_file() -> int:
    # Some builds of Python lack `os.memfd_create`.
    return _memfd_create(b"stdin", 0)


def child_signals() -> int:
    """Returns a descriptor that is readable when a child has ended.

    PID 1 is immune to every signal that it has no handler for, so it must have none.
    """
    _signal.signal(SIGINT, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [_signal.SIGCHLD])
    ignore_child_stops()
    mask = (1 << _signal.SIGCHLD - 1).to_bytes(8, sys.byteorder).ljust(128, b"\0")
    return _signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK)


def ignore_child_stops() -> None:
    """A session's processes are stopped and continued at each step, which is no news to anyone."""
    action = (_Int * (FLAGS_AT + 8))()
    _sigaction(_signal.SIGCHLD, None, action)
    action[FLAGS_AT] |= SA_NOCLDSTOP
    _sigaction(_signal.SIGCHLD, action, None)


def handles_children() -> bool:
    return callable(_signal.getsignal(_signal.SIGCHLD))


class AlarmPaused:
    """Keeps the code's timer from running out during work that is ours."""

    def __enter__(self) -> None:
        self.timer = _signal.setitimer(_signal.ITIMER_REAL, 0)

    def __exit__(self, *error: object) -> None:
        if self.timer[0]:
            _signal.setitimer(_signal.ITIMER_REAL, *self.timer)


def restore_signals() -> None:
    """Undoes `child_signals` in a worker."""
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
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


def adjust(path: str, value: bytes) -> None:
    """Writes one of the kernel's settings, if it exists and may be written."""
    try:
        fd = os.open(path, os.O_WRONLY)
        try:
            os.write(fd, value)
        finally:
            os.close(fd)
    except OSError:
        return


def field(text: bytes, name: bytes) -> bytes:
    """Finds the word after `name`, which starts a line of one of the kernel's tables."""
    _, _, rest = (b"\n" + text).partition(b"\n" + name)
    return rest.split(None, 1)[0] if rest else b""
