"""One output stream of a command, and the latest of its bytes.

A byte's *position* is the number of those before it. While the stream has readers, the command
waits for the slowest. While it has none, the command never waits, and the oldest bytes are lost.
"""

from __future__ import annotations

import os

from _atlas.link.lanes import BYTES
from _atlas.workspace import loop
from _atlas.workspace.channel import Channel, Closed

KEEP_BYTES = 256 << 10
READ_BYTES = 64 << 10
# A pipe cannot be made larger than this without privileges.
MAX_PIPE = 1 << 20


class Output:
    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self.fd = fd
        self.kept = bytearray()
        # The positions of the first byte that is kept, and of the next to come.
        self.start = self.end = 0
        self.end_at_exit: int | None = None
        self.has_ended = False
        self.readers: dict[Channel, int] = {}
        loop.start(self._collect())

    async def _collect(self) -> None:
        while not self.has_ended:
            await loop.until(lambda: self.has_ended or self.end - self._slowest() < KEEP_BYTES)
            await loop.readable(self.fd, or_until=lambda: self.has_ended)
            self._read()
        # Closing a terminal would hang up on a command that has only closed its streams.
        await loop.until(lambda: self.end_at_exit is not None)
        os.close(self.fd)

    def _slowest(self) -> int:
        return min(self.readers.values(), default=self.end)

    def _read(self) -> bool:
        """Tells whether there was anything."""
        if self.has_ended:
            return False
        try:
            data = os.read(self.fd, READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # This is how a terminal says that its last user has gone.
            data = b""
        self.has_ended = not data
        self.kept += data
        self.end += len(data)
        self._trim()
        return bool(data)

    def _trim(self) -> None:
        start = max(self.start, min(self.end - KEEP_BYTES, self._slowest()))
        del self.kept[: start - self.start]
        self.start = start

    def mark_exit(self) -> None:
        """Takes in all that the command wrote. A child of it may hold the stream open for long."""
        limit = self.end + MAX_PIPE
        while self.end < limit and self._read():
            pass
        self.end_at_exit = self.end

    def add_reader(self, channel: Channel, stops_at_exit: bool) -> None:
        """Sends what is kept, and what comes after."""
        self.readers[channel] = self.start
        loop.start(self._deliver(channel, stops_at_exit))

    async def _deliver(self, channel: Channel, stops_at_exit: bool) -> None:
        def last() -> int | None:
            if stops_at_exit and self.end_at_exit is not None:
                return self.end_at_exit
            return self.end if self.has_ended else None

        def has_news() -> bool:
            return self.readers[channel] < self.end or last() is not None or channel.is_closed

        try:
            while True:
                await loop.until(has_news)
                position = self.readers[channel]
                if position == last():
                    break
                size = min(await channel.room(), (last() or self.end) - position)
                offset = position - self.start
                channel.lane.put(BYTES, bytes(self.kept[offset : offset + size]))
                self.readers[channel] += size
        except Closed:
            pass
        del self.readers[channel]
        self._trim()
        channel.close()
