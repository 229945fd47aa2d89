"""A session, for both kinds of sandbox. Its container starts with its first step."""

import secrets
from dataclasses import replace

from ._client import Client, Options
from ._errors import InvalidRequestError, UnavailableError
from ._options import SessionOptions, given, within
from ._results import RunResult

_RESTARTED = "Another server ran this step, as after a restart, so variables and files are gone."


class Steps:
    def __init__(self, client: Client, options: Options) -> None:
        defaults = within(client.defaults, given(options, SessionOptions))
        self._client, self._name = replace(client, defaults=defaults), secrets.token_urlsafe(24)
        self._path = f"/v1/sessions/{self._name}"
        self._instance: bytes | None = None
        self._is_closed = False
        client.link.hold(self._path, {"image": defaults.get("image")})

    async def run(self, code: str, options: Options) -> RunResult:
        if self._is_closed:
            raise UnavailableError("this session is closed; open another")
        if options.get("image") is not None:
            raise InvalidRequestError("a step cannot change `image`; give it to `session`")
        seen: list[bytes | None] = []
        link = replace(self._client.link, on_instance=seen.append)
        step = await replace(self._client, link=link).run(code, options, self._name)
        before, self._instance = self._instance, seen[-1]
        # A server that has never heard of the session cannot know that anything was lost.
        if before in (None, seen[-1]):
            return step
        notes, codes = [*step.notes, _RESTARTED], [*step.note_codes, "server_restarted"]
        return replace(step, state_lost=True, notes=notes, note_codes=codes)

    async def close(self) -> None:
        self._is_closed |= await self._client.link.release(self._path)
