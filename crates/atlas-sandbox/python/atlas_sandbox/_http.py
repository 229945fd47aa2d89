"""HTTP/1.1 by h11, over plain sockets.

A socket, unlike a library's client, belongs to no thread and no event loop, can be dropped in a
forked child without harm, and can be hung up at any moment, which is how a run is cancelled.
"""

import os
import re
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

import h11

from ._errors import InvalidRequestError
from ._waiting import Waiter

T = TypeVar("T")
OnLine = Callable[[bytearray], Awaitable[None]]

_CONNECT_S = 10
# Well before a server or a load balancer would close it, perhaps just as it is used.
_KEEP_IDLE_S = 30
_PIECE = 256 * 1024


class BrokenError(Exception):
    """The connection failed. It is no `OSError`, which a caller's listener may raise too."""


class Reply(NamedTuple):
    code: int
    headers: dict[bytes, bytes]
    body: bytearray


class Connection:
    def __init__(self, opened: socket.socket) -> None:
        opened.setblocking(False)
        self._socket = opened
        self._http = h11.Connection(h11.CLIENT)
        self._process = os.getpid()
        self._used = time.monotonic()

    def is_usable(self) -> bool:
        if self._process != os.getpid() or time.monotonic() - self._used > _KEEP_IDLE_S:
            return False
        closed = select.poll()
        closed.register(self._socket, select.POLLIN)
        return not closed.poll(0)

    def close(self) -> None:
        # Closing alone does not hang up while a forked child has a copy.
        if self._process == os.getpid():
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def rest(self) -> bool:
        """Whether it can take another request."""
        if self._http.our_state is not h11.DONE or self._http.their_state is not h11.DONE:
            return False
        self._http.start_next_cycle()
        self._used = time.monotonic()
        return True

    async def send(self, waiter: Waiter, request: h11.Request, body: bytes) -> None:
        events = (request, h11.Data(body), h11.EndOfMessage())
        left = memoryview(b"".join(self._http.send(event) for event in events))
        # A server that refuses a body stops reading it, and its reply says why.
        with suppress(BrokenError):
            while left:
                send = partial(self._socket.send, left[:_PIECE])
                left = left[await self._when_ready(waiter, send, to_write=True) :]
        if left:
            self._http.send_failed()

    async def receive(self, waiter: Waiter, on_line: OnLine | None) -> Reply:
        """With `on_line`, the body of a reply of 200 goes there as it comes."""
        code, headers, body = 0, {}, bytearray()
        while not isinstance(event := self._next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                receive = partial(self._socket.recv, _PIECE)
                if not (piece := await self._when_ready(waiter, receive)) and not code:
                    raise BrokenError("it closed the connection")
                self._http.receive_data(piece)
            elif isinstance(event, h11.Response):
                code, headers = event.status_code, dict(event.headers)
            elif isinstance(event, h11.Data):
                body += event.data
                if on_line and code == 200 and b"\n" in event.data:
                    *lines, body = body.split(b"\n")
                    for line in lines:
                        await on_line(line)
                    # Output that never pauses must not keep others, or a cancellation, waiting.
                    await waiter.sleep(0)
        return Reply(code, headers, body)

    def _next_event(self) -> object:
        try:
            return self._http.next_event()
        except h11.ProtocolError as error:
            raise BrokenError(error) from None

    async def _when_ready(self, waiter: Waiter, act: Callable[[], T], to_write: bool = False) -> T:
        while True:
            try:
                return act()
            except BlockingIOError:
                wants_to_write = to_write
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wanted:
                wants_to_write = isinstance(wanted, ssl.SSLWantWriteError)
            except OSError as error:
                raise BrokenError(error) from None
            await waiter.ready(self._socket.fileno(), to_write=wants_to_write)


class Pool:
    """The connections to one server. It has no lock, which a fork could leave held."""

    def __init__(self, url: str) -> None:
        self._idle: deque[Connection] = deque()
        self._path = url.removeprefix("unix:") if url.startswith("unix:") else None
        try:
            parts = urlsplit("http://localhost" if self._path else url)
            self._port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            if not (self._path or re.fullmatch("[!-~]+", url)):
                raise ValueError
            if not parts.hostname or parts.scheme not in ("http", "https") or parts.username:
                raise ValueError
        except (KeyError, ValueError):
            raise InvalidRequestError(
                "that is no server's URL; give http://HOST:PORT, https://HOST or unix:PATH, "
                "with the token apart"
            ) from None
        self._host, self._is_tls = parts.hostname, parts.scheme == "https"
        self._authority, self._prefix = parts.netloc, parts.path.rstrip("/")

    async def exchange(
        self,
        waiter: Waiter,
        method: str,
        target: str,
        headers: dict[str, str],
        body: bytes,
        on_line: OnLine | None,
    ) -> Reply:
        all_headers = {"Host": self._authority, "Content-Length": str(len(body)), **headers}
        request = h11.Request(
            method=method, target=self._prefix + target, headers=list(all_headers.items())
        )
        try:
            connection = self._take_idle() or Connection(await waiter.call(self._connect))
        except OSError as error:
            raise BrokenError(error) from None
        try:
            await connection.send(waiter, request, body)
            return await connection.receive(waiter, on_line)
        finally:
            if connection.rest():
                self._idle.append(connection)
            else:
                connection.close()

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> Connection | None:
        with suppress(IndexError):
            while not (connection := self._idle.pop()).is_usable():
                connection.close()
            return connection
        return None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _connect(self) -> socket.socket:
        if self._path:
            with socket.socket(socket.AF_UNIX) as local:
                local.settimeout(None)
                local.connect(self._path)
                return local.dup()
        opened = socket.create_connection((self._host, self._port), _CONNECT_S)
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        # A long run is silent, so only probes can tell it from a machine that has gone.
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10)):
            if option := getattr(socket, name, None):
                opened.setsockopt(socket.IPPROTO_TCP, option, value)
        return self._tls.wrap_socket(opened, server_hostname=self._host) if self._is_tls else opened
