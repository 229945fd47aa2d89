"""The sandbox provider `atlas` for inspect_ai: each sample gets a workspace.

It needs the extra `inspect`, and is found through an entry point. Use `sandbox="atlas"`, or
`sandbox=SandboxEnvironmentSpec("atlas", AtlasConfig(image="analysis"))`.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from . import (
    AsyncSandbox,
    AsyncWorkspace,
    InputTooLargeError,
    InvalidRequestError,
    UnavailableError,
)

__all__ = ["AtlasConfig", "AtlasSandboxEnvironment"]

_OUR_USER = (None, "user", "65534")
_NOT_EXECUTABLE = 126
_MOST_KEPT_CHARS = 10_000_000
# A sample waits for a place on a shared server, since failing would spoil the eval.
_BUSY_TIMEOUT_S = 3600


class AtlasConfig(BaseModel, frozen=True, extra="forbid"):
    """What is left out is as for any workspace."""

    image: str | None = None
    allow: tuple[str, ...] | None = None
    mem_mb: int | None = None
    scratch_mb: int | None = None


_SANDBOXES: dict[AtlasConfig, AsyncSandbox] = {}


def _checked(config: SandboxEnvironmentConfigType | None) -> AtlasConfig:
    if config is None or isinstance(config, AtlasConfig):
        return config or AtlasConfig()
    raise InvalidRequestError(
        f"the sandbox `atlas` builds no Dockerfile or compose file, and was given {config!r}; "
        "build the image, and give atlas_sandbox.inspect_ai.AtlasConfig(image=NAME)"
    )


def _check_user(user: str | None) -> None:
    if user not in _OUR_USER:
        raise SandboxUserUnsupportedError(f"the sandbox `atlas` has one user, and no {user!r}")


@contextmanager
def _if_still_there() -> Iterator[None]:
    try:
        yield
    except UnavailableError as error:
        raise SandboxUnavailableError(str(error)) from error


@sandboxenv(name="atlas")
class AtlasSandboxEnvironment(SandboxEnvironment):
    def __init__(self, workspace: AsyncWorkspace, max_timeout_s: float) -> None:
        super().__init__()
        self._workspace, self._max_timeout_s = workspace, max_timeout_s

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return AtlasConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int | None:
        return 2 * (os.cpu_count() or 1)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        config = _checked(config)
        if config not in _SANDBOXES:
            # It runs no code outside a workspace, so a server of its own keeps nothing warm.
            warm = None if os.environ.get("ATLAS_SANDBOX_URL") else 0
            _SANDBOXES[config] = AsyncSandbox(
                image=config.image, allow=config.allow, warm=warm, busy_timeout_s=_BUSY_TIMEOUT_S
            )
        sandbox = _SANDBOXES[config]
        ceilings = (await sandbox.info()).ceilings
        most = min(ceilings["max_output_chars"], _MOST_KEPT_CHARS)
        output = min(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, most)
        workspace = await sandbox.workspace(
            mem_mb=config.mem_mb, scratch_mb=config.scratch_mb, max_output_chars=int(output)
        )
        return {"default": cls(workspace, ceilings["timeout_s"])}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await environment.as_type(cls)._workspace.close()

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        key = config or AtlasConfig()
        if isinstance(key, AtlasConfig) and (sandbox := _SANDBOXES.pop(key, None)):
            with anyio.CancelScope(shield=True):
                await sandbox.close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _check_user(user)
        timeout_s = min(timeout or self._max_timeout_s, self._max_timeout_s)
        with _if_still_there():
            done = await self._workspace.exec(
                cmd, stdin=input, cwd=cwd, env=env, timeout_s=timeout_s
            )
        if done.timed_out:
            message = f"the command timed out after {timeout_s:g} s"
            raise SandboxTimeoutError(message, done.stdout + done.stderr, reason="command")
        denied = f"{cmd[0]}: {os.strerror(errno.EACCES)}\n"
        if done.exit_code == _NOT_EXECUTABLE and done.stderr == denied:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        if done.omitted_bytes:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, done.stdout + done.stderr)
        return ExecResult(done.ok, done.exit_code, done.stdout, done.stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        _check_user(user)
        with _if_still_there():
            await self._workspace.write(file, contents)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        _check_user(user)
        limits = SandboxEnvironmentLimits
        try:
            with _if_still_there():
                content = await self._workspace.read(file, max_bytes=limits.MAX_READ_FILE_SIZE)
        except InputTooLargeError:
            raise OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None) from None
        return content.decode() if text else content
