"""Runs and submissions, for both kinds of sandbox."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from . import _functions
from ._encoding import encode, read_files, sendable_tests, text_or_bytes
from ._errors import InvalidRequestError, error_for
from ._link import Link, Server
from ._options import (
    JudgeOptions,
    RunOptions,
    SandboxOptions,
    SessionOptions,
    given,
    take_listeners,
    within,
)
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
class Prepared:
    query: Options
    body: bytes
    functions: _functions.Functions
    listeners: Options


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

    def for_bulk(self) -> Client:
        return replace(self, link=self.link.for_bulk())

    async def info(self) -> ServerInfo:
        return from_json(ServerInfo, await self.link.json("GET", "/v1/info", {}))

    async def run(self, code: str, options: Options, session: str | None = None) -> RunResult:
        run = await self.send_run(await self.prepare_run(code, options, session))
        # As a result, it could be taken for a fault of the code.
        if run.status == "sandbox_lost":
            raise error_for(run.status, run.error or "")
        return run

    async def judge(self, code: str, tests: object, options: Options) -> Judgement:
        return await self.send_submission(await self.prepare_submission(code, tests, options))

    async def prepare_run(self, code: str, options: Options, session: str | None) -> Prepared:
        fields = within(self.defaults, given(options, RunOptions))
        return await self._prepare(code, fields | ({"session": session} if session else {}))

    async def prepare_submission(self, code: str, tests: object, options: Options) -> Prepared:
        # To the judge, `max_output_chars` is not what is kept but what may be printed.
        for_runs = ("mode", "max_output_chars")
        defaults = {name: it for name, it in self.defaults.items() if name not in for_runs}
        fields = within(defaults, given(options, JudgeOptions))
        return await self._prepare(code, fields | {"tests": sendable_tests(tests)})

    async def _prepare(self, code: str, fields: dict[str, Any]) -> Prepared:
        if not isinstance(code, str):
            raise InvalidRequestError(f"`code` is a {type(code).__name__}; give the program's text")
        query, functions = {"image": fields.pop("image", None)}, fields.pop("functions", {})
        listeners = take_listeners(fields)
        if functions:
            query["functions"] = _functions.names(functions)
        if "files" in fields:
            fields["files"] = await self.link.waiter.call(read_files, fields["files"])
        if "stdin" in fields:
            fields["stdin"] = text_or_bytes(fields["stdin"])
        return Prepared(query, encode({"code": code, **fields}), functions, listeners)

    async def send_run(self, run: Prepared) -> RunResult:
        if run.functions or run.listeners:
            return run_from_json(await self._run_streamed(run))
        return run_from_json(await self.link.json("POST", "/v1/run", run.query, run.body))

    async def send_submission(self, submission: Prepared) -> Judgement:
        json = await self.link.json("POST", "/v1/run", submission.query, submission.body)
        return judgement_from_json(json)

    async def _run_streamed(self, run: Prepared) -> Any:
        link = self.link
        calls: set[asyncio.Task[None]] = set()

        async def on_event(name: str, value: Any) -> None:
            if name == "call":
                if task := await link.waiter.start(_functions.answer(link, run.functions, value)):
                    calls.add(task)
                    task.add_done_callback(calls.discard)
            elif listener := run.listeners.get(name):
                await link.waiter.settle(listener(value))

        try:
            return await link.stream("/v1/run/stream", run.query, run.body, on_event)
        finally:
            for task in calls:
                task.cancel()
