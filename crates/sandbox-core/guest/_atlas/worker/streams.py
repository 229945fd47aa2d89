"""The code's standard streams. Its input is a file in memory, which each step replaces."""

from __future__ import annotations

import os
import sys
from _io import FileIO, TextIOWrapper
from os import close, closerange, dup2, lseek

from _atlas import kernel, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TextIO

PIECE = 1 << 16
C_BUFFER_BYTES = 4096
NAMES = ("stdin", "stdout", "stderr")

_manners = [(stream.encoding, stream.errors) for stream in (sys.stdin, sys.stdout, sys.stderr)]


def _open(fd: int) -> TextIO:
    """Opens a standard stream as Python does without `-u`."""
    mode, by_line = "w" if fd else "r", fd == 2
    stream: Any = open(fd, mode, 1 if by_line else -1, *_manners[fd], "\n", closefd=False)  # noqa: SIM115
    stream.buffer.raw.name = f"<{NAMES[fd]}>"
    return stream  # type: ignore[no-any-return]


class BufferedOutput:
    """Made ahead of time, for the runs that want it."""

    def __init__(self) -> None:
        self.streams = {name: _open(fd) for fd, name in enumerate(NAMES) if fd}
        self.streams |= {f"__{name}__": stream for name, stream in self.streams.items()}
        self.set_buffer, self.c_stdout = native.libc("setvbuf"), native.variable("stdout")
        self.c_buffer = (native.Int * (C_BUFFER_BYTES // 4))()

    def install(self) -> None:
        vars(sys).update(self.streams)
        # What destructors print is flushed only when `sys` lets go of the last reference.
        self.streams.clear()
        self.set_buffer(self.c_stdout, self.c_buffer, 0, native.Word(C_BUFFER_BYTES))
        del os.environ["PYTHONUNBUFFERED"]


class KeptOutput:
    """Gives each step of a session standard output and error, whatever the last did to them."""

    def __init__(self, copies: tuple[int, int]) -> None:
        self.copies = dict(enumerate(copies, 1))
        self.streams = {fd: getattr(sys, NAMES[fd]) for fd in self.copies}
        # A wrapper closes what it wraps as it goes, and a log's handler may still write to that.
        self.wrappers: list[object] = []
        for fd, copy in self.copies.items():
            dup2(fd, copy, inheritable=False)

    def restore(self) -> None:
        for fd, copy in self.copies.items():
            try:
                dup2(copy, fd)
            except OSError:  # The code has closed our copy.
                pass
            name, ours = NAMES[fd], self.streams[fd]
            found = getattr(sys, name, None)
            if found is ours and _is_open(ours):
                continue
            if _is_open(ours) and _buffer_of(found) is ours.buffer:
                self.wrappers.append(found)
            raw = FileIO(fd, "w", closefd=False)
            raw.name = f"<{name}>"
            new = self.streams[fd] = TextIOWrapper(raw, *_manners[fd], "\n", write_through=True)
            vars(sys).update({name: new, f"__{name}__": new})


def _buffer_of(stream: object) -> object:
    try:
        return getattr(stream, "buffer", None) or getattr(stream, "stream", None)
    except Exception:
        return None


def _is_open(stream: Any) -> bool:
    try:
        return not stream.closed
    except ValueError:  # It has been detached.
        return False


class Stdin:
    def __init__(self) -> None:
        # Python's own has learnt that descriptor 0 is a pipe, which it no longer is.
        self.stream: TextIO | None = _open(0)
        vars(sys).update(stdin=self.stream, __stdin__=self.stream)
        self.is_empty = True

    def fill(self, size: int, read: Callable[[int], bytearray]) -> None:
        self.is_empty = not size
        # An earlier step may have left no other descriptor free.
        closerange(0, 1)
        fd = kernel.memory_file()
        while size:
            data = read(min(size, PIECE))
            kernel.write_all(fd, data)
            size -= len(data)
        lseek(fd, 0, os.SEEK_SET)
        if fd != 0:
            dup2(fd, 0)
            close(fd)

    def refill(self, size: int, read: Callable[[int], bytearray]) -> None:
        """Replaces the input, whatever an earlier step has done with it."""
        if self.is_empty and not size:
            return
        # A stream that the code put here closes what it wraps as it goes, so it must go first.
        vars(sys).update(stdin=None)
        # Code may have kept `sys.stdin.readline`, so the stream stays. This empties its buffers.
        self._seek(os.SEEK_END)
        self.fill(size, read)
        self._seek(os.SEEK_SET)
        self.stream = self.stream or _open(0)
        vars(sys).update(stdin=self.stream, __stdin__=self.stream)

    def _seek(self, whence: int) -> None:
        try:
            if self.stream is not None:
                self.stream.seek(0, whence)
        except (OSError, ValueError):  # The code has closed it.
            self.stream = None
