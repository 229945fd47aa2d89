"""The client whose calls block."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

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
from ._waiting import Blocking, finish

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Sandbox:
    """Runs untrusted code in containers.

    It starts a server of its own, which ends with it or with this process, unless `url` or
    ATLAS_SANDBOX_URL names one. The token of that one is `token` or ATLAS_SANDBOX_TOKEN, and a call
    that it has no room for is tried again for `busy_timeout_s`.

    `options` are the defaults of each run, such as `image`, `timeout_s`, `mem_mb`, `env` and
    `allow`, and settings for its own server, such as `concurrency` and `reuse`.

    Threads may share it, and other processes may use it after a fork or by pickle.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        busy_timeout_s: float = 30,
        **options: Unpack[SandboxOptions],
    ) -> None:
        self._client = Client.make(Blocking(), url, token, busy_timeout_s, options)
        try:
            finish(self._client.link.ready())
        except BaseException:
            self.close()
            raise

    def run(self, code: str, **options: Unpack[RunOptions]) -> RunResult:
        """Runs Python in a fresh container. Ctrl-C cancels it.

        A failure of the code is a result, whose `result` raises. The code reads `input` as `INPUT`,
        finds `files` in its working directory, and may call `functions`, which run in this thread.
        """
        return finish(self._client.run(code, options))

    def judge(
        self, code: str, tests: Iterable[Test | Options], **options: Unpack[JudgeOptions]
    ) -> Judgement:
        """Runs the code once for each test, within the limits. The answers stay outside."""
        return finish(self._client.judge(code, tests, options))

    def run_many(
        self,
        jobs: Iterable[str | Job | Options],
        *,
        progress: bool | None = None,
        on_result: Callable[[int, RunResult], object] | None = None,
        **options: Unpack[RunOptions],
    ) -> list[RunResult]:
        """Runs each job, which is code or the arguments of `run`, and gives the results in order.

        A job that cannot be run has a result that says why. `on_result` gets each index and result
        as it comes. Progress is shown by default on a terminal and in a notebook.
        """
        return finish(send_all(self._client, RUNS, jobs, options, progress, on_result))

    def judge_many(
        self,
        submissions: Iterable[Submission | Options],
        *,
        progress: bool | None = None,
        on_result: Callable[[int, Judgement], object] | None = None,
        **options: Unpack[JudgeOptions],
    ) -> list[Judgement]:
        """As `run_many`, for the arguments of `judge`."""
        return finish(
            send_all(self._client, SUBMISSIONS, submissions, options, progress, on_result)
        )

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        """Opens a session, whose steps share variables and files."""
        return Session(Steps(self._client, options))

    def workspace(self, **options: Unpack[SharedOptions]) -> Workspace:
        """Opens a container with a shell, live files and background processes."""
        return Workspace(finish(Shell.open(self._client, options)))

    def info(self) -> ServerInfo:
        return finish(self._client.info())

    def close(self) -> None:
        """Ends what this process opened: sessions, workspaces, and a server of its own."""
        finish(self._client.link.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Session:
    """One Python process that lasts from step to step. `Sandbox.session` opens it."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def run(self, code: str, **options: Unpack[RunOptions]) -> RunResult:
        """As `Sandbox.run`. `state_lost` says if the variables did not survive."""
        return finish(self._steps.run(code, options))

    def close(self) -> None:
        """Ends it, if this process opened it."""
        finish(self._steps.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Workspace:
    """A container to work in. `Sandbox.workspace` opens it.

    A relative path starts at `/workspace`. A file's errors are those of `open`, such as
    `FileNotFoundError`.
    """

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def exec(self, command: Command, **options: Unpack[ExecOptions]) -> CommandResult:
        """Runs a script in bash, or a list of a program and its arguments, until it exits."""
        return finish(self._shell.exec(command, options))

    def read(self, path: RemotePath, *, max_bytes: int | None = None) -> bytes:
        """A file over `max_bytes`, by default the workspace's `scratch_mb`, is refused."""
        return finish(self._shell.read(path, max_bytes))

    def write(self, path: RemotePath, content: str | bytes) -> None:
        """Makes the folders on the way. Text is written as UTF-8."""
        finish(self._shell.write(path, content))

    def remove(self, path: RemotePath, *, recursive: bool = False) -> None:
        finish(self._shell.remove(path, recursive))

    def list(self, path: RemotePath = ".") -> list[Entry]:
        return finish(self._shell.list(path))

    def close(self) -> None:
        """Ends it with all that runs in it, if this process opened it."""
        finish(self._shell.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
