"""The host, as the supervisor speaks to it: one request at a time, each on a lane of its own.

While the code's clock runs, nothing waits for the host. At other times we do wait, and if that
takes more than a moment, all other processes are stopped: a slow host buys the code no time.
"""

from __future__ import annotations

import os
import select

from _atlas import plain, processes
from _atlas.link import frames
from _atlas.runner.protocol import INTERRUPT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from _atlas.link.lanes import Lane, Link
    from _atlas.runner.relay import Relay

MOMENT_MS = 50


class Host:
    lane: Lane

    def __init__(self, link: Link, idle_s: int) -> None:
        self.link = link
        self.idle_ms = idle_s * 1000
        self.has_interrupted = False
        # Takes the frames of the lanes that it has opened.
        self.relay: Relay | None = None
        # Whether processes that were stopped for a wait go on after it.
        self.resumes_others = False
        self.readable, self.writable, self.either = select.poll(), select.poll(), select.poll()
        for events in (self.readable, self.either):
            events.register(link.reader.fd, select.POLLIN)
        for events in (self.writable, self.either):
            events.register(link.writer.fd, select.POLLOUT)

    def next_request(self, meanwhile: Callable[[int], None] | None = None) -> dict[str, Any]:
        """Returns the header of the host's next lane. `meanwhile` waits for a descriptor."""
        while True:
            while frame := self.link.next_frame():
                kind, lane, payload = frame
                if kind == frames.OPEN:
                    self.lane, self.has_interrupted = lane, False
                    header: dict[str, Any] = plain.loads(payload)
                    return header
            if meanwhile:
                meanwhile(self.link.reader.fd)
            # A remote host can vanish without closing anything.
            if not self.readable.poll(self.idle_ms):
                os._exit(0)
            self.link.read()

    def receive(self) -> memoryview:
        """Returns the request's next part, which is valid until the host is next heard."""
        while (payload := self._next_part()) is None:
            self._exchange()
        return payload

    def hear(self) -> None:
        """Takes in the credit and the interrupts that have been read, once the request is over."""
        while self._next_part() is not None:
            pass

    def _next_part(self) -> memoryview | None:
        while frame := self.link.next_frame():
            kind, lane, payload = frame
            if self.relay and lane is not self.lane:
                self.relay.hear(kind, lane, payload)
                continue
            if kind == frames.CLOSE:  # The host has given up on this container.
                os._exit(0)
            self.lane.consumed(len(payload))
            if kind != INTERRUPT:
                return payload
            self.has_interrupted = True
        return None

    def send(self, letter: int, payload: bytes | memoryview = b"") -> None:
        """Queues a payload, as several parts if it is long."""
        most = self.link.max_payload
        for offset in range(0, len(payload) or 1, most):
            part = payload[offset : offset + most]
            while self.lane.room() < len(part):
                self.hear()
                if self.lane.room() < len(part) and not self.link.writer.write():
                    self._exchange()
            self.lane.put(letter, part)

    def end_request(self) -> None:
        self.lane.close()
        writer = self.link.writer
        while writer.queued:
            if not writer.write():
                self._wait(self.writable)

    def _exchange(self) -> None:
        """Waits until something can be read or written, and does that."""
        link = self.link
        for fd, _ in self._wait(self.either if link.writer.queued else self.readable):
            if fd == link.reader.fd:
                link.read()
            else:
                link.writer.write()

    def _wait(self, events: select.poll) -> list[tuple[int, int]]:
        if ready := events.poll(MOMENT_MS):
            return ready
        processes.pause_others()
        ready = events.poll(self.idle_ms)
        if not ready:
            os._exit(0)
        if self.resumes_others:
            processes.resume_others()
        return ready
