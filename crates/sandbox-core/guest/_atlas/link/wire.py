"""Frames to and from the host: a kind, a 32-bit length, a payload. `wire/frame.rs` is the twin."""

from __future__ import annotations

import os

from _atlas import kernel

HEADER = 5
CHUNK = 64 * 1024

HELLO, PING, RUN, FILE, DATA, REQUEST, INTERRUPT, FETCH = b"HPRFDQIG"
READY, PONG, STDOUT, STDERR, STDOUT_TAIL, STDERR_TAIL = b"rpoeOE"
MAIL, ENTRY, CONTENT, LISTED, END = b"mfdlz"


def write_all(fd: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


class Host:
    """The host's two streams. When either closes the process exits, and the container with it."""

    def __init__(self, reader: int, writer: int) -> None:
        self.reader = reader
        self.writer = writer
        self.incoming = kernel.private_buffer(4 * CHUNK)
        self.view = memoryview(self.incoming)
        self.start = self.end = 0
        self.outgoing = memoryview(kernel.private_buffer(2 * CHUNK))
        self.queued = 0

    def has_unread(self) -> bool:
        return self.start < self.end

    def receive(self) -> tuple[int, memoryview]:
        """Returns the next frame. Its payload is valid until the next call."""
        self._fill(HEADER)
        size = int.from_bytes(self.view[self.start + 1 : self.start + HEADER], "big")
        self._fill(HEADER + size)
        at = self.start
        self.start += HEADER + size
        return self.view[at], self.view[at + HEADER : self.start]

    def _fill(self, size: int) -> None:
        unread = self.end - self.start
        if unread >= size:
            return
        self.incoming.move(0, self.start, unread)
        self.start, self.end = 0, unread
        while self.end < size:
            count = os.readv(self.reader, [self.view[self.end :]])
            if not count:
                os._exit(0)
            self.end += count

    def send(self, kind: int, payload: bytes | memoryview = b"") -> None:
        """Queues a payload, as several frames if it is long."""
        for offset in range(0, len(payload) or 1, CHUNK):
            part = payload[offset : offset + CHUNK]
            if self.queued + HEADER + len(part) > len(self.outgoing):
                self.flush()
            body = self.queued + HEADER
            self.outgoing[self.queued : body] = (kind << 32 | len(part)).to_bytes(HEADER, "big")
            self.queued = body + len(part)
            self.outgoing[body : self.queued] = part

    def flush(self) -> None:
        try:
            write_all(self.writer, self.outgoing[: self.queued])
        except OSError:
            os._exit(0)
        self.queued = 0
