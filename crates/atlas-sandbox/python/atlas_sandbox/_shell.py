"""A workspace's commands and files, for both kinds of sandbox."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._client import Client, Options
from ._encoding import encode, not_unicode, text_or_bytes
from ._errors import UnavailableError
from ._link import Link
from ._options import ExecOptions, SharedOptions, given, take_listeners, within
from ._results import CommandResult, Entry, entry_from_json, from_json

Command = str | Sequence[str | os.PathLike[str]]
RemotePath = str | os.PathLike[str]

# What a workspace keeps of each stream by default.
_KEPT_CHARS = 1_000_000


class _Tail:
    """The end of output that was streamed, which has no limit."""

    def __init__(self) -> None:
        self.pieces: deque[str] = deque()
        self.chars = self.omitted_bytes = 0

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        self.chars += len(piece)
        while self.chars - len(self.pieces[0]) >= _KEPT_CHARS:
            dropped = self.pieces.popleft()
            self.chars -= len(dropped)
            self.omitted_bytes += len(dropped.encode())


@dataclass
class Shell:
    link: Link
    id: str
    is_closed: bool = False

    @classmethod
    async def open(cls, client: Client, options: Options) -> Shell:
        # A sandbox's limits are those of a run, and too low for a shell.
        shared = {
            it: client.defaults[it] for it in client.defaults.keys() & {"image", "env", "allow"}
        }
        body = encode(within(shared, given(options, SharedOptions)))
        shell = cls(client.link, (await client.link.json("POST", "/v1/workspaces", {}, body))["id"])
        client.link.hold(shell._path, {})
        return shell

    @property
    def _path(self) -> str:
        if self.is_closed:
            raise UnavailableError("this workspace is closed; open another")
        return f"/v1/workspaces/{self.id}"

    async def exec(self, command: Command, options: Options) -> CommandResult:
        fields = given(options, ExecOptions)
        listeners = take_listeners(fields)
        fields["stdin"] = text_or_bytes(fields.get("stdin"))
        body = encode({"command": command, **fields})
        if not listeners:
            json = await self.link.json("POST", f"{self._path}/exec", {}, body)
            return from_json(CommandResult, json)
        tails = {name: _Tail() for name in ("stdout", "stderr")}

        async def on_event(name: str, text: Any) -> None:
            if name in tails:
                tails[name].add(text)
            if listener := listeners.get(name):
                await self.link.waiter.settle(listener(text))

        json = await self.link.stream(f"{self._path}/exec/stream", {}, body, on_event)
        kept = {name: "".join(tail.pieces) for name, tail in tails.items()}
        omitted = sum(tail.omitted_bytes for tail in tails.values())
        return from_json(CommandResult, json, omitted_bytes=omitted, **kept)

    async def read(self, path: RemotePath, max_bytes: int | None) -> bytes:
        query = {"path": os.fspath(path), "max_bytes": max_bytes}
        return bytes(await self.link.send("GET", f"{self._path}/files", query))

    async def write(self, path: RemotePath, content: str | bytes) -> None:
        if isinstance(content, os.PathLike):
            raise TypeError("`content` is a path; give text, or bytes as from `read_bytes()`")
        try:
            body = content.encode() if isinstance(content, str) else bytes(memoryview(content))
        except UnicodeEncodeError as error:
            raise not_unicode(error) from None
        await self.link.send("PUT", f"{self._path}/files", {"path": os.fspath(path)}, body)

    async def remove(self, path: RemotePath, recursive: bool) -> None:
        query = {"path": os.fspath(path), "recursive": "true" if recursive else None}
        await self.link.send("DELETE", f"{self._path}/files", query)

    async def list(self, path: RemotePath) -> list[Entry]:
        entries = await self.link.json("GET", f"{self._path}/entries", {"path": os.fspath(path)})
        return [entry_from_json(entry) for entry in entries]

    async def close(self) -> None:
        self.is_closed = self.is_closed or await self.link.release(self._path)
