"""Lanes, and their credit. Nothing here waits. `link/table.rs` is the other end."""

from __future__ import annotations

import os

from _atlas import plain
from _atlas.link.frames import CLOSE, CREDIT, FINISH, HEADER, OPEN, Reader, Writer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The letter of every part of a lane that is only a stream of bytes.
BYTES = ord("b")


class Link:
    """The host's two streams. When either closes the process exits, and the container with it."""

    def __init__(self, reader: int, writer: int, hello: dict[str, Any]) -> None:
        os.set_blocking(writer, False)
        max_payload: int = hello["max_payload"]
        self.reader = Reader(reader, max_payload)
        self.writer = Writer(writer, max_payload)
        # By whether the lane's number is odd.
        self.windows: tuple[int, int] = (hello["guest_window"], hello["window"])
        self.max_payload = max_payload
        self.lanes: dict[int, Lane] = {}
        # The host's lanes have odd numbers, and ours even ones.
        self.last_opened = 0

    def read(self) -> None:
        """Call this when the stream is readable and `next_frame` has no more."""
        if not self.reader.fill():
            os._exit(0)

    def next_frame(self) -> tuple[int, Lane, memoryview] | None:
        """Returns the next frame of an open lane that has been read. Credit is dealt with here."""
        while frame := self.reader.take():
            kind, number, payload = frame
            lane = Lane(self, number) if kind == OPEN else self.lanes.get(number)
            if lane is None:  # We have closed it, and the host has yet to hear.
                continue
            if kind == CREDIT:
                lane.credit += int.from_bytes(payload, "big")
                continue
            if kind == CLOSE:
                del self.lanes[number]
            return kind, lane, payload
        return None

    def open(self, listener: int) -> Lane:
        """Opens a lane to one of the host's listeners."""
        self.last_opened += 2
        self.writer.put(OPEN, self.last_opened, plain.dumps({"listener": listener}))
        return Lane(self, self.last_opened)


class Lane:
    def __init__(self, link: Link, number: int) -> None:
        self.link = link
        self.number = number
        self.credit = self.window = link.windows[number % 2]
        self.owed = 0
        link.lanes[number] = self

    def room(self) -> int:
        """The size of the largest part that may be put now. With none, it is below 0."""
        return min(self.credit, self.link.writer.room(), HEADER + self.link.max_payload) - HEADER

    def put(self, letter: int, payload: bytes | memoryview = b"") -> None:
        self.credit -= HEADER + len(payload)
        self.link.writer.put(letter, self.number, payload)

    def consumed(self, size: int) -> None:
        """Gives the host credit for a part of this size."""
        self.give_credit(HEADER + size)

    def give_credit(self, amount: int) -> None:
        self.owed += amount
        if self.owed >= self.window // 4:
            self.link.writer.put(CREDIT, self.number, self.owed.to_bytes(4, "big"))
            self.owed = 0

    def finish(self) -> None:
        self.link.writer.put(FINISH, self.number)

    def close(self) -> None:
        if self.link.lanes.pop(self.number, None):
            self.link.writer.put(CLOSE, self.number)
