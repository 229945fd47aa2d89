"""Starts a command's first process, as the leader of a session of its own."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import errno
import os
import sys
from fcntl import ioctl
from termios import TIOCSCTTY, TIOCSWINSZ

from _atlas import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SHELL = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"
# Linux takes no longer argument.
MAX_ARGUMENT = (128 << 10) - 1
# What a shell exits with if it cannot start a program.
NOT_EXECUTABLE, NOT_FOUND = 126, 127
MAX_FD = os.sysconf("SC_OPEN_MAX")


class Streams:
    """Our ends of a command's streams, and its own. A terminal is all three of them."""

    def __init__(self) -> None:
        self.stdin: int | None = None
        self.outputs: list[int] = []
        self.theirs: list[int] = []

    def open_pipes(self, has_stdin: bool) -> None:
        if has_stdin:
            theirs, self.stdin = os.pipe()
        else:
            theirs = os.open(os.devnull, os.O_RDONLY)
        self.theirs.append(theirs)
        for _ in range(2):
            ours, theirs = os.pipe()
            self.outputs.append(ours)
            self.theirs.append(theirs)

    def open_terminal(self, columns: int, rows: int) -> None:
        ours, theirs = os.openpty()
        self.outputs, self.theirs = [ours], [theirs] * 3
        self.stdin = os.dup(ours)
        resize(ours, columns, rows)

    def close_theirs(self) -> None:
        for fd in set(self.theirs):
            os.close(fd)

    def close_ours(self) -> None:
        for fd in [*self.outputs, self.stdin]:
            if fd is not None:
                os.close(fd)


def resize(terminal: int, columns: int, rows: int) -> None:
    numbers = (number.to_bytes(2, sys.byteorder) for number in (rows, columns, 0, 0))
    ioctl(terminal, TIOCSWINSZ, b"".join(numbers))


def start(
    program: dict[str, Any],
    folder: str,
    env: dict[str, str],
    terminal: dict[str, int] | None,
    has_stdin: bool,
) -> tuple[int, Streams]:
    """A program that cannot be started says so and exits, as it would under a shell."""
    # Only a folder that can be entered has a `.` that can be looked up.
    os.stat(f"{folder}/.")
    streams = Streams()
    try:
        if terminal:
            streams.open_terminal(**terminal)
        else:
            streams.open_pipes(has_stdin)
        pid = os.fork()
        if pid == 0:
            try:
                _enter(streams.theirs, folder, bool(terminal), program["type"] == "context")
                _execute(_arguments(program), env)
            finally:
                os._exit(NOT_EXECUTABLE)
    except OSError:
        streams.close_ours()
        raise
    finally:
        streams.close_theirs()
    return pid, streams


def _enter(streams: list[int], folder: str, has_terminal: bool, is_supervisor: bool) -> None:
    os.setsid()
    for number, fd in enumerate(streams):
        os.dup2(fd, number)
    if has_terminal:
        ioctl(0, TIOCSCTTY, 0)
    # The link must be closed before any other process can look into this one.
    os.closerange(3, MAX_FD)
    if not is_supervisor:
        # When memory runs out the kernel should pick a command, and never PID 1.
        kernel.set_dumpable(True)
        kernel.adjust("/proc/self/oom_score_adj", b"1000")
    os.chdir(folder)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored, _signal.SIG_DFL)


def _arguments(program: dict[str, Any]) -> list[str]:
    if program["type"] == "context":
        return [sys.executable, *sys.orig_argv[1:]]
    if program["type"] == "words":
        return list(program["words"])
    script: str = program["script"]
    if len(script.encode()) <= MAX_ARGUMENT:
        return [SHELL, "-c", script]
    fd = kernel.memory_file()
    kernel.write_all(fd, script.encode())
    return [SHELL, f"/dev/fd/{fd}"]


def _execute(arguments: list[str], env: dict[str, str]) -> None:
    os.environ.update(env, PWD=os.getcwd())
    name = arguments[0]
    paths = [name] if "/" in name else [f"{folder}/{name}" for folder in search_path()]
    failure = errno.ENOENT
    for path in paths:
        try:
            os.execv(path, arguments)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            failure = error.errno or 0
    is_missing = failure == errno.ENOENT
    why = "command not found" if is_missing and "/" not in name else os.strerror(failure)
    os.write(2, f"{name[:200]}: {why}\n".encode())
    os._exit(NOT_FOUND if is_missing else NOT_EXECUTABLE)


def search_path() -> list[str]:
    return [folder or "." for folder in os.environ.get("PATH", os.defpath).split(":")]
