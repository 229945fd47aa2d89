"""Frames: a kind, a 32-bit lane, a 32-bit length, a payload. `link/frame.rs` is the other end.

Both buffers are memory that no child inherits, so a run's data passes through and leaves no trace.
"""

from __future__ import annotations

import os

from _atlas import kernel

HEADER = 9
# Any other kind is a letter, and marks a part of the lane's contents.
OPEN, CREDIT, FINISH, CLOSE = range(4)


def parse_header(header: bytes | bytearray | memoryview) -> tuple[int, int, int]:
    """Returns the kind, the lane and the length."""
    number = int.from_bytes(header, "big")
    return number >> 64, number >> 32 & 0xFFFFFFFF, number & 0xFFFFFFFF


class Reader:
    def __init__(self, fd: int, max_payload: int) -> None:
        self.fd = fd
        self.memory = kernel.private_buffer(4 * max_payload)
        self.view = memoryview(self.memory)
        self.start = self.end = 0

    def fill(self) -> bool:
        """Reads once, when `take` has no more. Returns False at the end of the stream."""
        unread = self.end - self.start
        self.memory.move(0, self.start, unread)
        self.start, self.end = 0, unread
        try:
            count = os.readv(self.fd, [self.view[unread:]])
        except BlockingIOError:
            return True
        self.end += count
        return count > 0

    def take(self) -> tuple[int, int, memoryview] | None:
        """Returns the next whole frame. Its payload is valid until the next `fill`."""
        body = self.start + HEADER
        if body > self.end:
            return None
        kind, lane, length = parse_header(self.view[self.start : body])
        if body + length > self.end:
            return None
        self.start = body + length
        return kind, lane, self.view[body : self.start]


class Writer:
    def __init__(self, fd: int, max_payload: int) -> None:
        self.fd = fd
        # Parts may fill half. The rest is for the link's own frames, which cannot wait.
        self.part_room = 2 * (HEADER + max_payload)
        self.memory = kernel.private_buffer(2 * self.part_room)
        self.view = memoryview(self.memory)
        self.queued = 0

    def room(self) -> int:
        return self.part_room - self.queued

    def put(self, kind: int, lane: int, payload: bytes | memoryview = b"") -> None:
        body = self.queued + HEADER
        header = kind << 64 | lane << 32 | len(payload)
        self.view[self.queued : body] = header.to_bytes(HEADER, "big")
        self.queued = body + len(payload)
        self.view[body : self.queued] = payload

    def write(self) -> bool:
        """Writes once, and tells whether any went. With the reader gone, this process ends."""
        if not self.queued:
            return False
        try:
            count = os.write(self.fd, self.view[: self.queued])
        except BlockingIOError:
            return False
        except OSError:
            os._exit(0)
        self.queued -= count
        if self.queued:
            self.memory.move(0, count, self.queued)
        return True
