"""Starts a command's first process, in a session of its own."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import errno
import os
import sys
from fcntl import ioctl
from termios import TIOCSCTTY, TIOCSWINSZ

from _atlas import kernel
from _atlas.processes import KILL_FIRST
from _atlas.workspace.quick_start import IGNORED_SIGNALS, QuickStart, search_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _atlas.workspace.resources import Resources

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

    def open_pipes(self, source: int | None) -> None:
        """Without a source, stdin is a pipe too."""
        if source is None:
            theirs, self.stdin = os.pipe()
        else:
            theirs = os.dup(source)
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


class Spawner:
    def __init__(self, resources: Resources) -> None:
        # What `pip install` adds goes here. A PATH of the caller's own is searched after it.
        folders = [os.path.expanduser("~/.local/bin"), *search_path(dict(os.environ))]
        self.env = dict(os.environ, PATH=":".join(folders))
        self.quick_start = QuickStart(resources)
        self.nothing = os.open(os.devnull, os.O_RDONLY)

    def start(
        self,
        program: dict[str, Any],
        folder: str,
        env: dict[str, str],
        terminal: dict[str, int] | None,
        has_stdin: bool,
        leads_session: bool,
    ) -> tuple[int, int, Streams]:
        """Gives its number and its session's. One that cannot start exits, as under a shell."""
        # Only a folder that can be entered has a `.` that can be looked up.
        os.stat(f"{folder}/.")
        streams, arguments, env = Streams(), _arguments(program), self.env | env
        is_supervisor, pid, session = program["type"] == "context", None, 0
        try:
            if terminal:
                streams.open_terminal(**terminal)
            else:
                streams.open_pipes(None if has_stdin else self.nothing)
            if not terminal and not leads_session:
                pid, session = _fork_under_a_leader()
            elif not terminal and not is_supervisor:
                pid = self.quick_start.start(arguments, folder, env, streams.theirs)
            pid = os.fork() if pid is None else pid
            if pid == 0:
                try:
                    if not session:
                        os.setsid()
                    _enter(streams.theirs, folder, bool(terminal), is_supervisor)
                    _execute(arguments, env | {"PWD": os.getcwd()})
                finally:
                    os._exit(NOT_EXECUTABLE)
        except OSError:
            streams.close_ours()
            raise
        finally:
            streams.close_theirs()
        return pid, session or pid, streams


def _fork_under_a_leader() -> tuple[int, int]:
    """As `fork`, and gives the child's new session too. Its leader leaves at once."""
    ours, theirs = os.pipe()
    with open(ours, "rb", 0) as report:
        with open(theirs, "wb", 0) as reporter:
            if (leader := os.fork()) == 0:
                pid = None
                try:
                    os.setsid()
                    leader = os.getpid()
                    if pid := os.fork():
                        reporter.write(b"%d" % pid)
                finally:
                    if pid != 0:
                        os._exit(0)
                return 0, leader
        if not (number := report.read(16)):
            raise OSError(errno.EAGAIN, "")
    return int(number), leader


def _arguments(program: dict[str, Any]) -> list[str]:
    if program["type"] == "context":
        return [sys.executable, *sys.orig_argv[1:]]
    if program["type"] == "words":
        return list(program["words"])
    return [SHELL, "-c", program["script"]]


def _enter(streams: list[int], folder: str, has_terminal: bool, is_supervisor: bool) -> None:
    for number, fd in enumerate(streams):
        os.dup2(fd, number)
    if has_terminal:
        ioctl(0, TIOCSCTTY, 0)
    # The link must be closed before any other process can look into this one.
    os.closerange(3, MAX_FD)
    if not is_supervisor:
        kernel.set_dumpable(True)
        kernel.adjust("/proc/self/oom_score_adj", KILL_FIRST)
    os.chdir(folder)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    for ignored in IGNORED_SIGNALS:
        _signal.signal(ignored, _signal.SIG_DFL)


def _execute(arguments: list[str], env: dict[str, str]) -> None:
    name, last = arguments[0], arguments[-1].encode()
    # The host lets only a script be so long.
    if len(last) > MAX_ARGUMENT:
        fd = kernel.memory_file()
        kernel.write_all(fd, last)
        arguments = [name, f"/dev/fd/{fd}"]
    paths = [name] if "/" in name else [f"{folder}/{name}" for folder in search_path(env)]
    failure = errno.ENOENT
    for path in paths:
        try:
            os.execve(path, arguments, env)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            failure = error.errno or 0
    is_missing = failure == errno.ENOENT
    why = "command not found" if is_missing and "/" not in name else os.strerror(failure)
    os.write(2, f"{name[:200]}: {why}\n".encode())
    os._exit(NOT_FOUND if is_missing else NOT_EXECUTABLE)
