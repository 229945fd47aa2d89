"""A lane as a task uses it. `workspace/client.rs` is the other end."""

from __future__ import annotations

import os
from collections import deque

from _atlas import plain
from _atlas.link import frames
from _atlas.link.lanes import BYTES
from _atlas.workspace import loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _atlas.link.lanes import Lane

REPLY, FAILURE, ENTRY = b"rxn"
# Bytes wait for this much room, or a slow host would be sent them a few at a time.
LEAST_ROOM = 4096


class Closed(Exception):
    """The host has dropped the lane."""


class Channel:
    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        # The lane's window bounds this.
        self.inbox: deque[bytes] = deque()
        # The host has said that it sent all that it meant to.
        self.is_finished = False
        self.is_closed = False
        channels[lane.number] = self

    def hear(self, kind: int, payload: memoryview) -> None:
        if kind == frames.FINISH:
            self.is_finished = True
        elif kind == frames.CLOSE:
            self.close()
        else:
            self.inbox.append(bytes(payload))

    def close(self) -> None:
        self.is_closed = True
        channels.pop(self.lane.number, None)
        self.lane.close()

    async def receive(self) -> bytes | None:
        """Returns the next part, or None if no more will come."""
        await loop.until(lambda: self.inbox or self.is_finished or self.is_closed)
        if not self.inbox:
            return None
        part = self.inbox.popleft()
        if not self.is_closed:
            self.lane.consumed(len(part))
        return part

    async def receive_json(self, size: int) -> Any:
        text = b""
        while len(text) < size:
            part = await self.receive()
            if part is None:
                raise Closed
            text += part
        return plain.loads(text)

    async def room(self, least: int = LEAST_ROOM) -> int:
        """Waits until a part of this size may be put, and returns the size of the largest."""
        await loop.until(lambda: self.is_closed or self.lane.room() >= least)
        if self.is_closed:
            raise Closed
        return self.lane.room()

    async def send(self, letter: int, message: dict[str, object]) -> None:
        payload = plain.dumps(message)
        await self.room(len(payload))
        self.lane.put(letter, payload)

    async def reply(self, **fields: object) -> None:
        await self.send(REPLY, fields)

    async def copy_from(self, fd: int, limit: float = float("inf")) -> None:
        """Sends what a descriptor gives, up to its end. It is read only while there is room."""
        while limit:
            room = await self.room()
            try:
                data = os.read(fd, int(min(room, limit)))
            except BlockingIOError:
                await loop.readable(fd, or_until=lambda: self.is_closed)
                continue
            if not data:
                return
            self.lane.put(BYTES, data)
            limit -= len(data)

    async def copy_to(self, fd: int, is_abandoned: loop.Condition = loop.never) -> None:
        """Writes what the host sends, up to its end."""
        while (part := await self.receive()) is not None:
            unwritten = memoryview(part)
            while unwritten:
                try:
                    unwritten = unwritten[os.write(fd, unwritten) :]
                except BlockingIOError:
                    if is_abandoned():
                        raise Closed from None
                    await loop.writable(fd, or_until=is_abandoned)


# Those that are open, by the number of their lane.
channels: dict[int, Channel] = {}
