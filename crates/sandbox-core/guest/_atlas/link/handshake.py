"""The first lane: the host's hello is its header, and our answer is what we see around us."""

from __future__ import annotations

import select

from _atlas import IS_CONTEXT, kernel, plain
from _atlas.link import confinement, frames, guards
from _atlas.link.lanes import BYTES, Lane, Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Handshake:
    def __init__(self, reader: int, writer: int) -> None:
        _, number, length = frames.parse_header(kernel.read_exactly(reader, frames.HEADER))
        hello = plain.loads(kernel.read_exactly(reader, length))
        self.role: str = hello["role"]
        self.settings: dict[str, Any] = hello["settings"]
        # Those that can be written to. The first is the working directory.
        self.folders: list[str] = hello["folders"]
        self.link = Link(reader, writer, hello)
        self.lane = Lane(self.link, number)
        # Observed first, so that no filter that we add can pass for the engine's.
        privileges = confinement.privileges(hello["doubts_filter"])
        if not IS_CONTEXT:
            guards.add(hello["open_files"])
        self.facts = plain.dumps(privileges | confinement.surroundings())

    def answer(self) -> None:
        """Tells the host that we are ready."""
        self.lane.put(BYTES, self.facts)
        self.lane.close()
        writer = self.link.writer
        while writer.queued:
            if not writer.write():
                select.select([], [writer.fd], [])
