"""The way to one server: its address, its token, and its refusals as exceptions."""

from __future__ import annotations

import json
import math
import os
import random
import secrets
import time
import weakref
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

import h11

from ._errors import BusyError, InvalidRequestError, UnauthorizedError, UnavailableError, error_for
from ._http import OnLine, Pool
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
        # Also when it is collected, and at exit.
        self.close = weakref.finalize(self, _close, self.pool, own)

    def __reduce__(self) -> tuple[type[Server], tuple[str, str]]:
        return Server, (self.url, self.token)


def _close(pool: Pool, own: OwnServer | None) -> None:
    pool.close()
    if own:
        own.stop()


class _FromListener(BaseException):
    """Carries what a caller's listener raised past the handling of our own failures."""


@dataclass(frozen=True)
class Link:
    server: Server
    waiter: Waiter
    busy_timeout_s: float
    caller: str = field(default_factory=lambda: secrets.token_hex(8))

    def for_bulk(self, waiter: Waiter) -> Link:
        """As a caller of its own, it takes turns with its sandbox's other calls."""
        return replace(self, waiter=waiter, busy_timeout_s=math.inf, caller=secrets.token_hex(8))

    async def ready(self) -> None:
        if not self.server.close.alive:
            raise UnavailableError("this sandbox is closed; make another")
        if self.server.own:
            await self.server.own.ready(self.waiter)

    async def json(self, method: str, path: str, query: Query, body: bytes = b"") -> Any:
        return json.loads(await self.send(method, path, query, body))

    async def stream(self, path: str, query: Query, body: bytes, on_event: OnEvent) -> Any:
        """Returns the event `result`."""
        results = []

        async def on_line(line: bytearray) -> None:
            ((name, value),) = json.loads(line).items()
            if name == "problem":
                raise error_for(value["status"], value["error"])
            if name == "result":
                return results.append(value)
            try:
                await on_event(name, value)
            except OSError as error:
                raise _FromListener(error) from None

        try:
            await self.send("POST", path, query, body, on_line)
        except _FromListener as carried:
            raise carried.args[0] from None
        if not results:
            raise UnavailableError("the server stopped before the result; try again")
        return results[0]

    async def send(
        self, method: str, path: str, query: Query, body: bytes = b"", on_line: OnLine | None = None
    ) -> bytearray:
        """Tries again while the server is busy, which means that nothing was run."""
        await self.ready()
        given = {name: value for name, value in query.items() if value is not None}
        target = f"{path}?{urlencode(given)}" if given else path
        began, pause = time.monotonic(), 0.05
        while True:
            code, reply = await self._exchange(method, target, body, on_line)
            if 200 <= code < 300:
                return reply
            error = self._refusal(code, reply, query)
            if not isinstance(error, BusyError) or time.monotonic() - began >= self.busy_timeout_s:
                raise error
            # Ours is a generator apart, so that the caller's seeded one is not disturbed.
            await self.waiter.sleep(pause * random.SystemRandom().uniform(0.5, 1.5))
            pause = min(2 * pause, 1)

    async def _exchange(
        self, method: str, target: str, body: bytes, on_line: OnLine | None
    ) -> tuple[int, bytearray]:
        server = self.server
        headers = {
            "Authorization": f"Bearer {server.token}".strip(),
            "Atlas-Caller": self.caller,
            "Content-Type": "application/octet-stream" if method == "PUT" else "application/json",
        }
        try:
            return await server.pool.exchange(self.waiter, method, target, headers, body, on_line)
        except (OSError, h11.ProtocolError) as error:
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
            return OSError(number, os.strerror(number), query.get("path"))
        if status == "unauthorized":
            return UnauthorizedError(
                f"{self.server.url} needs its own token; give `token=`, or set ATLAS_SANDBOX_TOKEN"
            )
        return error_for(status, message)
