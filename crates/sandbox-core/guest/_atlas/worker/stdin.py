"""The code's standard input: a file in memory, replaced at each step of a session."""

from __future__ import annotations

import os
import sys

from _atlas import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TextIO

PIECE = 1 << 16


class Stdin:
    def __init__(self) -> None:
        self.is_empty = True
        self.stream: TextIO | None = None

    def load(self, size: int, read: Callable[[int], bytearray]) -> None:
        if self.is_empty and not size:
            return
        self.is_empty = not size
        # A stream that the code put here closes what it wraps as it goes, so it must go first.
        vars(sys).update(stdin=None)
        # Code may have kept `sys.stdin.readline`, so the stream stays. This empties its buffers.
        self._seek(os.SEEK_END)
        # An earlier step may have left no other descriptor free.
        os.closerange(0, 1)
        fd = kernel.memory_file()
        while size:
            data = read(min(size, PIECE))
            kernel.write_all(fd, data)
            size -= len(data)
        os.lseek(fd, 0, os.SEEK_SET)
        if fd != 0:
            os.dup2(fd, 0)
            os.close(fd)
        self._seek(os.SEEK_SET)
        if self.stream is None:
            self.stream = open(  # noqa: SIM115
                0, encoding="utf-8", errors="surrogateescape", newline="\n", closefd=False
            )
        vars(sys).update(stdin=self.stream, __stdin__=self.stream)

    def _seek(self, whence: int) -> None:
        try:
            if self.stream is not None:
                self.stream.seek(0, whence)
        except (OSError, ValueError):  # The code has closed it.
            self.stream = None
