"""The result's own channel: shared memory, which no print and no closed descriptor can disturb.

It has two areas of records, each a letter, a length and a payload: one for figures and other
large ones, and one for all else. It starts with the number of bytes in use in each. The worker
appends; the supervisor passes the bytes to the host unread, even after the worker was killed.
"""

from __future__ import annotations

import mmap
from _thread import RLock  # type: ignore[attr-defined,unused-ignore]

from _atlas import bounds, kernel, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

NOTE, VALUE, FIGURE, REPORT, CAPTURING = b"NVIRC"
# What a function that the judge called has returned.
LITERAL = ord("L")
# The last expression as text. The second says that the answer is the same value.
TEXT, TEXT_OF_ANSWER = b"TO"
# Something that a cell shows, and the whole message of its exception.
DISPLAY, MESSAGE = b"DM"
# Between these the code is over, and what is being converted cannot change its verdict.
EXTRAS_BEGIN, EXTRAS_END = b"XY"
RECORDS_USED, FIGURES_USED = slice(0, 8), slice(8, 16)
RECORDS_AT = 16
HEADER = 5
PIECE = 1 << 20


def header(kind: int, size: int) -> bytes:
    return (kind << 32 | size).to_bytes(HEADER, "big")


class Mailbox:
    def __init__(self, figure_bytes: int) -> None:
        self.figure_bytes = figure_bytes
        self.figures_at = bounds.max_record_bytes
        self.memory = mmap.mmap(-1, self.figures_at + figure_bytes)
        self.lock = RLock()
        self.noted: set[bytes] = set()

    def unmap_figures(self) -> None:
        """For the worker, whose address space must not depend on how large scratch is."""
        self.memory.resize(self.figures_at)

    def _records_end(self) -> int:
        return min(RECORDS_AT + int.from_bytes(self.memory[RECORDS_USED], "big"), self.figures_at)

    def _figures_used(self) -> int:
        return min(int.from_bytes(self.memory[FIGURES_USED], "big"), self.figure_bytes)

    def put(self, kind: int, payload: bytes = b"") -> None:
        with self.lock:
            at = self._records_end()
            end = at + HEADER + len(payload)
            self.memory[at:end] = header(kind, len(payload)) + payload
            self.memory[RECORDS_USED] = (end - RECORDS_AT).to_bytes(8, "big")

    def put_parts(self, kind: int, produce: Callable[[Callable[[bytes], int]], object]) -> None:
        """Appends what `produce` writes as one record, or nothing if it raises."""
        with self.lock:
            at = self._records_end()
            self.memory.seek(at + HEADER)
            produce(self.memory.write)
            end = self.memory.tell()
            self.memory[at : at + HEADER] = header(kind, end - at - HEADER)
            self.memory[RECORDS_USED] = (end - RECORDS_AT).to_bytes(8, "big")

    def put_large(self, kind: int, payload: bytes) -> bool:
        """Returns False if there is no room for it."""
        with self.lock:
            used, record = self._figures_used(), header(kind, len(payload)) + payload
            if used + len(record) > self.figure_bytes:
                return False
            kernel.write_past_end(self.memory, self.figures_at + used, record)
            self.memory[FIGURES_USED] = (used + len(record)).to_bytes(8, "big")
            return True

    def note(self, code: str, **details: object) -> None:
        """Asks for a note by its code. The host words it."""
        record = plain.dumps({"code": code, **details})
        if record not in self.noted and len(self.noted) < bounds.max_notes:
            self.noted.add(record)
            self.put(NOTE, record)

    def pieces(self) -> Iterator[memoryview]:
        """Yields all that is in use. Reading a page makes it real, so large pieces are freed."""
        view = memoryview(self.memory)
        figures = (self.figures_at, self.figures_at + self._figures_used())
        for start, end in ((RECORDS_AT, self._records_end()), figures):
            while start < end:
                floor = start - start % PIECE
                stop = min(end, floor + PIECE)
                yield view[start:stop]
                if stop - start > 16 * mmap.PAGESIZE:
                    self.memory.madvise(mmap.MADV_REMOVE, floor, stop - floor)
                start = stop

    def keep_from_children(self) -> None:
        self.memory.madvise(mmap.MADV_DONTFORK)

    def clear(self) -> None:
        self.memory[:RECORDS_AT] = bytes(RECORDS_AT)
