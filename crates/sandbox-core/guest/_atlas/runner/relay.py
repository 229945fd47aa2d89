"""Carries the code's connections to the host for one run. `python/services.rs` is the other end.

A helper process would be stopped and killed with the code, so the supervisor does this between its
other duties. Nothing here waits, or holds the code's bytes in memory that a worker inherits.
"""

from __future__ import annotations

import select
from _socket import SHUT_WR
from os import readv, write
from time import monotonic

from _atlas import kernel
from _atlas.link import frames, sockets
from _atlas.link.lanes import BYTES
from _atlas.runner.protocol import WAITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket
    from mmap import mmap

    from _atlas.link.lanes import Lane, Link

# The code's bytes wait for this much room, or a slow host would be sent them a few at a time.
LEAST_ROOM = 4096


class Door:
    """A listening socket, and the host's listener that it leads to."""

    def __init__(self, address: int | str, listener: int, most: int) -> None:
        self.sock = sockets.listen(address)
        self.listener = listener
        # How many more connections may be open. Others wait in the kernel's queue.
        self.room = most


class Connection:
    def __init__(self, sock: socket, lane: Lane, door: Door) -> None:
        self.sock = sock
        self.lane = lane
        self.door = door
        # What the code has yet to take is `held[:unwritten]`. The lane's window bounds it.
        self.held: mmap | None = None
        self.unwritten = 0
        self.code_has_finished = self.host_has_finished = self.host_has_closed = False
        self.is_shut = self.is_broken = False

    def events(self) -> int:
        is_read = not (self.code_has_finished or self.host_has_closed)
        has_room = self.lane.room() >= LEAST_ROOM
        return select.EPOLLIN * (is_read and has_room) | select.EPOLLOUT * (self.unwritten > 0)

    def is_over(self) -> bool:
        return self.is_broken or (self.host_has_closed and not self.unwritten)

    def read(self, buffer: memoryview) -> None:
        try:
            count = readv(self.sock.fileno(), [buffer[: self.lane.room()]])
        except BlockingIOError:
            return
        except OSError:
            self.is_broken = True
            return
        if count:
            self.lane.put(BYTES, buffer[:count])
        else:
            self.code_has_finished = True
            self.lane.finish()

    def hear(self, kind: int, payload: memoryview) -> None:
        if kind == frames.CLOSE:
            self.host_has_closed = True
        elif kind == frames.FINISH:
            self.host_has_finished = True
            self.flush()
        else:
            self.lane.consumed(0)
            if rest := payload if self.unwritten else payload[self._write(payload) :]:
                self.held = self.held or kernel.private_buffer(self.lane.window)
                self.held[self.unwritten : self.unwritten + len(rest)] = rest
                self.unwritten += len(rest)

    def flush(self) -> None:
        if self.held is not None and self.unwritten:
            count = self._write(memoryview(self.held)[: self.unwritten])
            self.unwritten -= count
            self.held.move(0, count, self.unwritten)
        # A second try would fail once the code has closed, with its last bytes still unread.
        if self.host_has_finished and not self.unwritten and not self.is_shut:
            self.is_shut = True
            try:
                self.sock.shutdown(SHUT_WR)
            except OSError:
                self.is_broken = True

    def _write(self, data: memoryview) -> int:
        try:
            count = write(self.sock.fileno(), data) if data else 0
        except BlockingIOError:
            return 0
        except OSError:
            self.is_broken = True
            return 0
        if not self.host_has_closed:
            self.lane.give_credit(count)
        return count

    def close(self) -> None:
        self.lane.close()
        self.door.room += 1
        if self.host_has_finished and not self.unwritten:
            self.sock.close()
        else:
            sockets.reset(self.sock)


class Relay:
    """Call `refresh` before each wait, and `attend` when `fd` is readable."""

    def __init__(self, link: Link, buffer: memoryview) -> None:
        self.link = link
        self.buffer = buffer
        self.epoll = select.epoll()
        self.fd = self.epoll.fileno()
        # What each descriptor is registered for.
        self.events: dict[int, int] = {}
        self.doors: list[Door] = []
        # By the number of their lane.
        self.connections: dict[int, Connection] = {}
        # The lanes of calls that the host has said are slow, and since when there has been any.
        self.waiting: set[int] = set()
        self.waiting_since = self.waited_before = 0.0

    def listen(self, address: int | str, listener: int, most: int) -> None:
        try:
            self.doors.append(Door(address, listener, most))
        except OSError:  # An earlier step has taken the address, and its clients will find that.
            return

    def refresh(self) -> None:
        for connection in list(self.connections.values()):
            if connection.is_over():
                self._drop(connection)
            else:
                self._register(connection.sock, connection.events())
        # Opening a lane cannot wait for room, so none is opened while the host is not reading.
        has_room = self.link.writer.room() > 0
        for door in self.doors:
            self._register(door.sock, select.EPOLLIN * (has_room and door.room > 0))

    def _register(self, sock: socket, events: int) -> None:
        fd = sock.fileno()
        if self.events.get(fd, 0) == events:
            return
        if self.events.pop(fd, 0):
            self.epoll.unregister(fd)
        if events:
            self.events[fd] = events
            self.epoll.register(fd, events)

    def attend(self) -> None:
        ready = dict(self.epoll.poll(0))
        for door in self.doors:
            if door.sock.fileno() in ready and (sock := sockets.accept(door.sock)):
                door.room -= 1
                lane = self.link.open(door.listener)
                self.connections[lane.number] = Connection(sock, lane, door)
                # It has most likely been written to already.
                ready[sock.fileno()] = select.EPOLLIN
        for number, connection in list(self.connections.items()):
            if connection.sock.fileno() not in ready:
                continue
            connection.flush()
            if connection.events() & select.EPOLLIN:
                connection.read(self.buffer)
                # It goes to the back, so that none can keep the link to itself.
                self.connections[number] = self.connections.pop(number)

    def hear(self, kind: int, lane: Lane, payload: memoryview) -> None:
        if kind == WAITING:
            self.waited_before, self.waiting_since = self.waited_s(), monotonic()
            self.waiting.add(lane.number)
        else:
            self._end_wait(lane)
        self.connections[lane.number].hear(kind, payload)

    def waited_s(self) -> float:
        """For how long at least one slow call has been under way."""
        return self.waited_before + (monotonic() - self.waiting_since if self.waiting else 0.0)

    def _end_wait(self, lane: Lane) -> None:
        if lane.number in self.waiting:
            self.waited_before, self.waiting_since = self.waited_s(), monotonic()
            self.waiting.remove(lane.number)

    def _drop(self, connection: Connection) -> None:
        self._register(connection.sock, 0)
        self._end_wait(connection.lane)
        del self.connections[connection.lane.number]
        connection.close()

    def close(self) -> None:
        for connection in list(self.connections.values()):
            self._drop(connection)
        for door in self.doors:
            door.sock.close()
        self.epoll.close()
