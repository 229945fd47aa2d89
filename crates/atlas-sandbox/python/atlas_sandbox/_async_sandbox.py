"""The client for asyncio. Each call is that of `Sandbox`, and is cancelled with its task."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any

from ._bulk import RUNS, SUBMISSIONS, send_all
from ._client import Client, Options
from ._options import (
    ExecOptions,
    Job,
    JudgeOptions,
    RunOptions,
    SandboxOptions,
    SessionOptions,
    SharedOptions,
    Submission,
    Test,
)
from ._results import CommandResult, Entry, Judgement, RunResult, ServerInfo
from ._shell import Command, RemotePath, Shell
from ._steps import Steps
from ._waiting import OnLoop

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncSandbox:
    """`Sandbox`, for asyncio. `async with`, or else the first call, waits for its own server."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        busy_timeout_s: float = 30,
        **options: Unpack[SandboxOptions],
    ) -> None:
        self._client = Client.make(OnLoop(), url, token, busy_timeout_s, options)

    async def run(self, code: str, **options: Unpack[RunOptions]) -> RunResult:
        """Async `functions` run as tasks, and others in threads. Listeners may be async too."""
        return await self._client.run(code, options)

    async def judge(
        self, code: str, tests: Iterable[Test | Options], **options: Unpack[JudgeOptions]
    ) -> Judgement:
        return await self._client.judge(code, tests, options)

    async def run_many(
        self,
        jobs: Iterable[str | Job | Options],
        *,
        progress: bool | None = None,
        on_result: Callable[[int, RunResult], object] | None = None,
        **options: Unpack[RunOptions],
    ) -> list[RunResult]:
        return await send_all(self._client, RUNS, jobs, options, progress, on_result)

    async def judge_many(
        self,
        submissions: Iterable[Submission | Options],
        *,
        progress: bool | None = None,
        on_result: Callable[[int, Judgement], object] | None = None,
        **options: Unpack[JudgeOptions],
    ) -> list[Judgement]:
        return await send_all(self._client, SUBMISSIONS, submissions, options, progress, on_result)

    def session(self, **options: Unpack[SessionOptions]) -> AsyncSession:
        return AsyncSession(Steps(self._client, options))

    def workspace(self, **options: Unpack[SharedOptions]) -> _Opening:
        """Use it with `async with`, or await it."""
        return _Opening(self._client, options)

    async def info(self) -> ServerInfo:
        return await self._client.info()

    async def close(self) -> None:
        await self._client.link.close()

    async def __aenter__(self) -> Self:
        try:
            await self._client.link.ready()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession:
    """`Session`, for asyncio."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    async def run(self, code: str, **options: Unpack[RunOptions]) -> RunResult:
        return await self._steps.run(code, options)

    async def close(self) -> None:
        await self._steps.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncWorkspace:
    """`Workspace`, for asyncio."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    async def exec(self, command: Command, **options: Unpack[ExecOptions]) -> CommandResult:
        return await self._shell.exec(command, options)

    async def read(self, path: RemotePath, *, max_bytes: int | None = None) -> bytes:
        return await self._shell.read(path, max_bytes)

    async def write(self, path: RemotePath, content: str | bytes) -> None:
        await self._shell.write(path, content)

    async def remove(self, path: RemotePath, *, recursive: bool = False) -> None:
        await self._shell.remove(path, recursive)

    async def list(self, path: RemotePath = ".") -> list[Entry]:
        return await self._shell.list(path)

    async def close(self) -> None:
        await self._shell.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Opening:
    def __init__(self, client: Client, options: Options) -> None:
        self._client, self._options = client, options

    def __await__(self) -> Generator[Any, None, AsyncWorkspace]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncWorkspace:
        self._workspace = AsyncWorkspace(await Shell.open(self._client, self._options))
        return self._workspace

    async def __aexit__(self, *_: object) -> None:
        await self._workspace.close()
