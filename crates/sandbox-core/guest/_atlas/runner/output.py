"""Caps one output stream: the head goes to the host as it comes, the tail when the run ends."""

from __future__ import annotations

import os

from _atlas import kernel
from _atlas.link import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    import mmap

# A pipe cannot be made larger than this without privileges.
MAX_PIPE = 1 << 20


class Output:
    def __init__(self, host: wire.Host, fd: int, kinds: tuple[int, int], keep: int) -> None:
        self.host = host
        self.fd = fd
        self.head_kind, self.tail_kind = kinds
        self.keep = keep
        self.total = 0
        self.tail: mmap.mmap | None = None
        self.tail_size = 0

    def pump(self, buffer: memoryview) -> int | None:
        """Moves what is waiting, and returns its size: 0 at the end, None if there is nothing."""
        try:
            count = os.readv(self.fd, [buffer])
        except BlockingIOError:
            return None
        head = max(0, min(count, self.keep - self.total))
        if head:
            self.host.send(self.head_kind, buffer[:head])
        if count > head:
            self._remember(buffer[head:count])
        self.total += count
        return count

    def _remember(self, data: memoryview) -> None:
        if self.tail is None:
            self.tail = kernel.private_buffer(2 * self.keep + wire.CHUNK)
        if self.tail_size + len(data) > len(self.tail):
            self.tail.move(0, self.tail_size - self.keep, self.keep)
            self.tail_size = self.keep
        self.tail[self.tail_size : self.tail_size + len(data)] = data
        self.tail_size += len(data)

    def finish(self, buffer: memoryview) -> int:
        """Sends the rest, and returns the number of bytes left out between head and tail."""
        # A session's background job holds the pipe open, so its end may never come.
        limit = self.total + MAX_PIPE
        while self.total < limit and self.pump(buffer):
            pass
        if self.tail is None:
            return 0
        kept = min(self.keep, self.tail_size)
        self.host.send(
            self.tail_kind, memoryview(self.tail)[self.tail_size - kept : self.tail_size]
        )
        return self.total - self.keep - kept
