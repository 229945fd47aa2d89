"""The way to one server: its address, its token, and its refusals as exceptions."""

from __future__ import annotations

import json
import math
import os
import random
import re
import secrets
import time
import weakref
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from ._encoding import decode, not_unicode
from ._errors import InvalidRequestError, UnauthorizedError, UnavailableError, error_for
from ._http import BrokenError, OnLine, Pool, Reply
from ._own_server import OwnServer
from ._waiting import Waiter

Query = Mapping[str, object]
OnEvent = Callable[[str, Any], Awaitable[None]]


class Server:
    """What all of a sandbox's calls share. A copy that was pickled only connects."""

    def __init__(self, url: str, token: str, own: OwnServer | None = None) -> None:
        if not (token.isascii() and token.isprintable()):
            raise InvalidRequestError("the token has characters that no server's has; check it")
        self.url, self.token, self.own = url, token, own
        self.pool = Pool(url)
        self.held: dict[tuple[int, str], Query] = {}
        # Also when it is collected, and at exit.
        self.close = weakref.finalize(self, _close, self.pool, own)

    def __reduce__(self) -> tuple[type[Server], tuple[str, str]]:
        return Server, (self.url, self.token)


def _close(pool: Pool, own: OwnServer | None) -> None:
    pool.close()
    if own:
        own.stop()


@dataclass(frozen=True)
class Link:
    server: Server
    waiter: Waiter
    busy_timeout_s: float
    unavailable_timeout_s: float = 0
    caller: str = field(default_factory=lambda: secrets.token_hex(8))
    on_instance: Callable[[bytes | None], object] | None = None
    """Is told which start of the server has carried out a request."""

    def for_bulk(self) -> Link:
        """As a caller of its own, it takes turns with its sandbox's other calls."""
        return Link(self.server, self.waiter, busy_timeout_s=math.inf, unavailable_timeout_s=5)

    async def ready(self) -> None:
        if not self.server.close.alive:
            raise UnavailableError("this sandbox is closed; make another")
        if self.server.own:
            await self.server.own.ready(self.waiter)

    def hold(self, path: str, query: Query) -> None:
        """Notes a session or a workspace, which this process is to close."""
        self.server.held[os.getpid(), path] = query

    async def release(self, path: str) -> bool:
        """Closes it, if this process holds it."""
        if (query := self.server.held.pop((os.getpid(), path), None)) is not None:
            # Either way, there is no longer any such thing.
            with suppress(UnavailableError, InvalidRequestError, UnauthorizedError):
                await self.send("DELETE", path, query)
        return query is not None

    async def close(self) -> None:
        try:
            if not self.server.own:
                for _, path in list(self.server.held):
                    await self.release(path)
        finally:
            await self.waiter.call(self.server.close)

    async def json(self, method: str, path: str, query: Query, body: bytes = b"") -> Any:
        return decode(await self.send(method, path, query, body))

    async def stream(self, path: str, query: Query, body: bytes, on_event: OnEvent) -> Any:
        """Returns the event `result`."""
        results = []

        async def on_line(line: bytearray) -> None:
            try:
                ((name, value),) = decode(line).items()
            except RecursionError:
                # Only the arguments of a call have no limit on depth.
                name, value = "call", {"id": re.findall(rb'"id":"(\w+)"', line[:100])[0].decode()}
            if name == "problem":
                raise error_for(value["status"], value["error"])
            if name == "result":
                return results.append(value)
            await on_event(name, value)

        await self.send("POST", path, query, body, on_line)
        if not results:
            raise UnavailableError("the server stopped before the result; try again")
        return results[0]

    async def send(
        self, method: str, path: str, query: Query, body: bytes = b"", on_line: OnLine | None = None
    ) -> bytearray:
        """Tries again only after a refusal which means that nothing was run."""
        await self.ready()
        try:
            given = urlencode({name: value for name, value in query.items() if value is not None})
        except UnicodeEncodeError as error:
            raise not_unicode(error) from None
        target = f"{path}?{given}" if given else path
        patience = {429: self.busy_timeout_s, 503: self.unavailable_timeout_s}
        began: dict[int, float] = {}
        pause = 0.05
        while True:
            code, headers, reply = await self._exchange(method, target, body, on_line)
            if 200 <= code < 300:
                if self.on_instance:
                    self.on_instance(headers.get(b"atlas-instance"))
                return reply
            now = time.monotonic()
            if now - began.setdefault(code, now) >= patience.get(code, 0):
                raise self._refusal(code, reply, query)
            # Ours is a generator apart, so that the caller's seeded one is not disturbed.
            await self.waiter.sleep(pause * random.SystemRandom().uniform(0.5, 1.5))
            pause = min(2 * pause, 1)

    async def _exchange(
        self, method: str, target: str, body: bytes, on_line: OnLine | None
    ) -> Reply:
        server = self.server
        headers = {
            "Authorization": f"Bearer {server.token}".strip(),
            "Atlas-Caller": self.caller,
            "Content-Type": "application/octet-stream" if method == "PUT" else "application/json",
        }
        try:
            return await server.pool.exchange(self.waiter, method, target, headers, body, on_line)
        except BrokenError as error:
            remedy = "make another sandbox" if server.own else "check that it is running"
            message = f"the server at {server.url} did not answer: {error}; {remedy}"
            raise UnavailableError(message) from None

    def _refusal(self, code: int, reply: bytearray, query: Query) -> Exception:
        try:
            problem = json.loads(reply)
            status, message = problem["status"], problem["error"]
        except (KeyError, TypeError, ValueError):
            return UnavailableError(
                f"{self.server.url} answered {code}, and not as our server does; check the URL, "
                "and any proxy on the way"
            )
        if number := problem.get("errno"):
            path = query.get("path")
            return OSError(number, os.strerror(number), path) if path else OSError(number, message)
        if status == "unauthorized":
            return UnauthorizedError(
                f"{self.server.url} needs its own token; give `token=`, or set ATLAS_SANDBOX_TOKEN"
            )
        return error_for(status, message)
