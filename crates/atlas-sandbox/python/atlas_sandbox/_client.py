"""Runs, submissions and sessions, for both kinds of sandbox."""

from __future__ import annotations

import asyncio
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from . import _functions
from ._encoding import encode, read_files
from ._errors import InvalidRequestError, UnavailableError, error_for
from ._link import Link, Server
from ._options import JudgeOptions, RunOptions, SandboxOptions, SessionOptions, given, over
from ._own_server import FLAGS, OwnServer
from ._results import (
    Judgement,
    RunResult,
    ServerInfo,
    from_json,
    judgement_from_json,
    run_from_json,
)
from ._waiting import Waiter

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Client:
    link: Link
    defaults: Options

    @classmethod
    def make(
        cls,
        waiter: Waiter,
        url: str | None,
        token: str | None,
        busy_timeout_s: float,
        options: Options,
    ) -> Client:
        options = given(options, SandboxOptions)
        if url := url or os.environ.get("ATLAS_SANDBOX_URL"):
            for name in options.keys() - SessionOptions.__annotations__.keys():
                raise InvalidRequestError(
                    f"`{name}` is for a sandbox's own server, and `url` or ATLAS_SANDBOX_URL "
                    f"names another; leave it out, and start that server with {FLAGS[name]}"
                )
            token = token or os.environ.get("ATLAS_SANDBOX_TOKEN", "")
            server, defaults = Server(url.strip(), token.strip()), options
        else:
            own = OwnServer({name: value for name, value in options.items() if name in FLAGS})
            server = Server(own.url, own.token, own)
            defaults = {name: options[name] for name in ("image", "mode") if name in options}
        return cls(Link(server, waiter, busy_timeout_s), defaults)

    def for_bulk(self, waiter: Waiter) -> Client:
        return replace(self, link=self.link.for_bulk(waiter))

    async def info(self) -> ServerInfo:
        return from_json(ServerInfo, await self.link.json("GET", "/v1/info", {}))

    async def run(self, code: str, options: Options, session: str | None = None) -> RunResult:
        fields = over(self.defaults, given(options, RunOptions))
        query = {"image": fields.pop("image", None)}
        functions = fields.pop("functions", {})
        listeners = {name: fields.pop(f"on_{name}", None) for name in ("stdout", "stderr")}
        body = await self._body(code, fields | ({"session": session} if session else {}))
        if functions or any(listeners.values()):
            json = await self._run_streamed(query, body, functions, listeners)
        else:
            json = await self.link.json("POST", "/v1/run", query, body)
        # As a result, it could be taken for a fault of the code.
        if json["status"] == "sandbox_lost":
            raise error_for(json["status"], json["error"])
        return run_from_json(json)

    async def judge(self, code: str, tests: object, options: Options) -> Judgement:
        if tests is None:
            raise InvalidRequestError("a submission needs `tests`; use `run` for code with none")
        fields = over(self.defaults, given(options, JudgeOptions))
        fields.pop("mode", None)
        query = {"image": fields.pop("image", None)}
        body = await self._body(code, fields | {"tests": tests})
        return judgement_from_json(await self.link.json("POST", "/v1/run", query, body))

    async def _body(self, code: str, fields: dict[str, Any]) -> bytes:
        if not isinstance(code, str):
            raise InvalidRequestError(f"`code` is a {type(code).__name__}; give the program's text")
        if "files" in fields:
            fields["files"] = await self.link.waiter.call(read_files, fields["files"])
        return encode({"code": code, **fields})

    async def _run_streamed(
        self, query: Options, body: bytes, functions: _functions.Functions, listeners: Options
    ) -> Any:
        link = self.link
        calls: set[asyncio.Task[None]] = set()

        async def on_event(name: str, value: Any) -> None:
            if name == "call":
                if task := await link.waiter.start(_functions.answer(link, functions, value)):
                    calls.add(task)
                    task.add_done_callback(calls.discard)
            elif listener := listeners.get(name):
                await link.waiter.settle(listener(value))

        query = {**query, "functions": _functions.names(functions)}
        try:
            return await link.stream("/v1/run/stream", query, body, on_event)
        finally:
            for task in calls:
                task.cancel()


@dataclass
class Steps:
    """A session. Its container starts with its first step."""

    client: Client
    name: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    owner: int = field(default_factory=os.getpid)
    is_closed: bool = False

    @classmethod
    def of(cls, client: Client, options: Options) -> Steps:
        return cls(replace(client, defaults=over(client.defaults, given(options, SessionOptions))))

    async def run(self, code: str, options: Options) -> RunResult:
        if self.is_closed:
            raise UnavailableError("this session is closed; open another")
        if options.get("image") is not None:
            raise InvalidRequestError("a step cannot change `image`; give it to `session`")
        return await self.client.run(code, options, self.name)

    async def close(self) -> None:
        if self.owner == os.getpid() and not self.is_closed:
            self.is_closed = True
            query = {"image": self.client.defaults.get("image")}
            # Either way, there is no such session.
            with suppress(UnavailableError, InvalidRequestError):
                await self.client.link.send("DELETE", f"/v1/sessions/{self.name}", query)
