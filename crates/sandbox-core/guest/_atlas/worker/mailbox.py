"""The result's own channel: shared memory, which no print and no closed descriptor can disturb.

It holds the number of bytes in use, then records laid out like frames. The worker appends; the
supervisor passes the bytes to the host unread, even after the worker was killed.
"""

from __future__ import annotations

import mmap
from _thread import RLock  # type: ignore[attr-defined,unused-ignore]

from _atlas import plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

STARTED, NOTE, VALUE, FIGURE, REPORT, CAPTURING = b"SNVIRC"
COUNT = 8
HEADER = 5
MAX_VALUE = 16 << 20
MAX_NOTES = 16


class Mailbox:
    def __init__(self, figure_bytes: int) -> None:
        self.figure_bytes = figure_bytes
        self.memory = mmap.mmap(-1, MAX_VALUE + figure_bytes + (1 << 20))
        self.lock = RLock()
        self.noted: set[bytes] = set()

    def used(self) -> int:
        return min(int.from_bytes(self.memory[:COUNT], "big"), len(self.memory) - COUNT)

    def put(self, kind: int, payload: bytes = b"") -> None:
        self.put_parts(kind, lambda write: write(payload))

    def put_parts(self, kind: int, produce: Callable[[Callable[[bytes], int]], object]) -> None:
        """Appends what `produce` writes as one record, or nothing if it raises."""
        with self.lock:
            at = COUNT + self.used()
            self.memory.seek(at + HEADER)
            produce(self.memory.write)
            end = self.memory.tell()
            self.memory[at : at + HEADER] = (kind << 32 | end - at - HEADER).to_bytes(HEADER, "big")
            self.memory[:COUNT] = (end - COUNT).to_bytes(COUNT, "big")

    def note(self, code: str, **details: object) -> None:
        """Asks for a note by its code. The host words it."""
        record = plain.dumps({"code": code, **details})
        if record not in self.noted and len(self.noted) < MAX_NOTES:
            self.noted.add(record)
            self.put(NOTE, record)

    def contents(self) -> memoryview:
        return memoryview(self.memory)[COUNT : COUNT + self.used()]

    def keep_from_children(self) -> None:
        self.memory.madvise(mmap.MADV_DONTFORK)

    def clear(self) -> None:
        if self.used() > 16 * mmap.PAGESIZE:
            self.memory.madvise(mmap.MADV_REMOVE)
        self.memory[:COUNT] = bytes(COUNT)
