"""Joins lanes to the programs that the host starts, and to connections that those make.

A socket is read only while its lane has credit, so a large download holds up nothing else.
"""

from __future__ import annotations

import os
import select
import signal
import socket
from collections import deque
from typing import Any

from _atlas import plain
from _atlas.link import frames
from _atlas.link.handshake import Handshake
from _atlas.link.lanes import BYTES, Lane, Link


def main(handshake: Handshake) -> None:
    # The kernel then reaps our children, and the orphans that they leave to PID 1.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    handshake.answer()
    relay = Relay(handshake.link)
    while True:
        relay.turn()


class Stream:
    """A socket and its lane. Each direction ends by itself."""

    def __init__(self, lane: Lane, sock: socket.socket) -> None:
        sock.setblocking(False)
        self.lane = lane
        self.sock = sock
        # The lane's window bounds this. An empty part stands for the end.
        self.from_host: deque[bytes] = deque()
        self.written = 0
        self.is_reading = True
        self.is_writing = True

    def wanted_events(self) -> int:
        may_read = self.is_reading and self.lane.room() > 0
        return (select.POLLIN if may_read else 0) | (select.POLLOUT if self.from_host else 0)

    def move(self) -> None:
        """Moves what can be moved, without waiting."""
        for direction in (self._to_socket, self._to_host):
            try:
                direction()
            except BlockingIOError:
                continue

    def _to_socket(self) -> None:
        while self.from_host:
            part = self.from_host[0]
            try:
                if part:
                    self.written += self.sock.send(memoryview(part)[self.written :])
                else:
                    self.is_writing = False
                    self.sock.shutdown(socket.SHUT_WR)
            except BlockingIOError:
                raise
            except OSError:  # The program has stopped reading, and may still have last words.
                self.written = len(part)
            if self.written == len(part):
                self.from_host.popleft()
                self.written = 0
                if part:
                    self.lane.consumed(len(part))

    def _to_host(self) -> None:
        if not self.is_reading or self.lane.room() <= 0:
            return
        try:
            data = self.sock.recv(self.lane.room())
        except ConnectionError:
            data = b""
        if data:
            self.lane.put(BYTES, data)
        else:
            self.is_reading = False
            self.lane.finish()


class Relay:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.streams: dict[Lane, Stream] = {}
        self.listeners: list[socket.socket] = []

    def turn(self) -> None:
        ready = self._wait()
        if self.link.reader.fd in ready:
            self.link.read()
            while frame := self.link.next_frame():
                self._hear(*frame)
        for listener in self.listeners:
            if listener.fileno() in ready:
                self._accept(listener)
        for lane, stream in list(self.streams.items()):
            if stream.sock.fileno() in ready or stream.from_host:
                stream.move()
            if not stream.is_reading and not stream.is_writing:
                lane.close()
                self.streams.pop(lane).sock.close()
        self.link.writer.write()

    def _wait(self) -> set[int]:
        events = select.poll()
        writer = self.link.writer
        # Every frame that is read may need a few bytes in answer.
        if writer.queued < writer.part_room + self.link.max_payload:
            events.register(self.link.reader.fd, select.POLLIN)
        if writer.queued:
            events.register(writer.fd, select.POLLOUT)
        for listener in self.listeners if writer.room() > 0 else ():
            events.register(listener, select.POLLIN)
        for stream in self.streams.values():
            if wanted := stream.wanted_events():
                events.register(stream.sock, wanted)
        return {fd for fd, _ in events.poll()}

    def _hear(self, kind: int, lane: Lane, payload: memoryview) -> None:
        if kind == frames.OPEN:
            self._open(lane, plain.loads(payload))
        elif stream := self.streams.get(lane):
            if kind in (frames.FINISH, frames.CLOSE):
                stream.from_host.append(b"")
                stream.is_reading &= kind == frames.FINISH
            elif payload:
                stream.from_host.append(bytes(payload))
            else:
                lane.consumed(0)

    def _open(self, lane: Lane, header: dict[str, Any]) -> None:
        try:
            if header["type"] == "command":
                self.streams[lane] = Stream(lane, spawn(header["command"]))
                return
            if header["type"] == "listen":
                listener = socket.create_server(("127.0.0.1", header["port"]))
                listener.setblocking(False)
                self.listeners.append(listener)
                lane.put(BYTES)
        except (OSError, ValueError, IndexError):  # Closing the lane with nothing said tells.
            pass
        lane.close()

    def _accept(self, listener: socket.socket) -> None:
        try:
            sock, _ = listener.accept()
        except OSError:
            return
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        lane = self.link.open({"type": "connection"})
        self.streams[lane] = Stream(lane, sock)


def spawn(command: list[str]) -> socket.socket:
    """Starts a program, and returns the other end of its standard input and output."""
    ours, theirs = socket.socketpair()
    with theirs:
        streams = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), number) for number in (0, 1)]
        ignored = (signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ)
        os.posix_spawnp(command[0], command, os.environ, file_actions=streams, setsigdef=ignored)
    return ours
