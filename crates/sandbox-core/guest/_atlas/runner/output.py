"""Takes the code's output streams to the host."""

from __future__ import annotations

import mmap
import os

from _atlas import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _atlas.runner.host import Host

# A pipe cannot be made larger than this without privileges.
MAX_PIPE = 1 << 20
MAX_UNHEARD = 64 << 10


class Unheard:
    """The end of what has been written to a stream since the last step."""

    def __init__(self) -> None:
        self.kept = bytearray()
        self.dropped = 0

    def read(self, fd: int) -> bool:
        """Returns False at the stream's end."""
        self.kept += (data := os.read(fd, MAX_UNHEARD))
        self.dropped += max(0, len(self.kept) - MAX_UNHEARD)
        del self.kept[:-MAX_UNHEARD]
        return bool(data)

    def take(self) -> memoryview:
        mark = b"[... %d bytes omitted ...]\n" % self.dropped if self.dropped else b""
        taken, self.kept, self.dropped = mark + self.kept, bytearray(), 0
        return memoryview(taken)


class Output:
    """Caps a stream: the head goes to the host as it comes, and the tail when the run ends."""

    def __init__(self, host: Host, fd: int, letter: int, keep: int) -> None:
        self.host = host
        self.fd = fd
        self.letter = letter
        self.keep = keep
        self.total = 0
        # What the host has not had room for of the head is `held[held_from:held_to]`.
        self.held: mmap.mmap | None = None
        self.held_from = self.held_to = 0
        self.tail: mmap.mmap | None = None
        self.tail_size = 0

    def backlog(self) -> int:
        return self.held_to - self.held_from

    def is_blocked(self) -> bool:
        return False

    def pump(self, buffer: memoryview) -> int | None:
        """Moves what is waiting, and returns its size: 0 at the end, None if there is nothing."""
        try:
            count = os.readv(self.fd, [buffer])
        except BlockingIOError:
            return None
        self.add(buffer[:count], len(buffer))
        return count

    def add(self, data: memoryview, most_at_once: int) -> None:
        head = max(0, min(len(data), self.keep - self.total))
        if head and not self.backlog() and head <= self.host.lane.room():
            self.host.lane.put(self.letter, data[:head])
        elif head:
            self._hold(data[:head])
        if len(data) > head:
            self._remember(data[head:], most_at_once)
        self.total += len(data)

    def _hold(self, data: memoryview) -> None:
        if self.held is None:
            self.held = kernel.private_buffer(self.keep)
        self.held[self.held_to : self.held_to + len(data)] = data
        self.held_to += len(data)

    def catch_up(self) -> None:
        """Queues as much of the backlog as there is room for."""
        while self.held is not None and (size := min(self.backlog(), self.host.lane.room())) > 0:
            start = self.held_from
            self.host.lane.put(self.letter, memoryview(self.held)[start : start + size])
            self.held_from += size
            # What has been sent must not count towards the code's memory.
            first, last = (at - at % mmap.PAGESIZE for at in (start, self.held_from))
            self.held.madvise(mmap.MADV_DONTNEED, first, last - first)
        if not self.backlog():
            self.held, self.held_from, self.held_to = None, 0, 0

    def _remember(self, data: memoryview, most_at_once: int) -> None:
        if self.tail is None:
            self.tail = kernel.private_buffer(2 * self.keep + most_at_once)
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
        if self.held is not None:
            self.host.send(self.letter, memoryview(self.held)[self.held_from : self.held_to])
        if self.tail is None:
            return 0
        kept = min(self.keep, self.tail_size)
        self.host.send(self.letter, memoryview(self.tail)[self.tail_size - kept : self.tail_size])
        return self.total - self.keep - kept


class WholeOutput(Output):
    """Passes all of a stream on, and holds none: the code waits while the host has no room."""

    def pump(self, buffer: memoryview) -> int | None:
        room = self.host.lane.room()
        if room <= 0:
            return None
        try:
            count = os.readv(self.fd, [buffer[:room]])
        except BlockingIOError:
            return None
        if count:
            self.host.lane.put(self.letter, buffer[:count])
        return count

    def is_blocked(self) -> bool:
        return self.host.lane.room() <= 0

    def finish(self, buffer: memoryview) -> int:
        """Call this once every process has ended."""
        try:
            while count := os.readv(self.fd, [buffer]):
                self.host.send(self.letter, buffer[:count])
        except BlockingIOError:  # The pipe's other end has been left in a socket.
            pass
        return 0
