"""What is raised. A workspace's files raise the built-in `OSError`s instead."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._text import inert

if TYPE_CHECKING:
    from ._results import RunResult


class SandboxError(Exception):
    """The base of this package's errors. Each message names the cause and the remedy."""


class InvalidRequestError(SandboxError, ValueError):
    """Nothing was run, and the same request would be refused again."""


class InputTooLargeError(InvalidRequestError):
    """A request or a file is past a limit on size."""


class BusyError(SandboxError):
    """Nothing was run, because the server had no room for all of `busy_timeout_s`."""


class UnauthorizedError(SandboxError):
    """The server does not accept the token."""


class UnavailableError(SandboxError):
    """The server, the engine or the container is gone. The code may have run, with no verdict."""


class CodeError(SandboxError):
    """The answer of a run was asked for, and its code had failed. `run` says how."""

    def __init__(self, run: RunResult) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        run = self.run
        traceback = run.exception.traceback.rstrip() if run.exception else None
        return inert("\n".join(filter(None, [run.error, traceback, *run.notes])))


_BY_STATUS = {
    "invalid_request": InvalidRequestError,
    "input_too_large": InputTooLargeError,
    "busy": BusyError,
    "forbidden": UnauthorizedError,
}


def error_for(status: str, message: str) -> SandboxError:
    return _BY_STATUS.get(status, UnavailableError)(inert(message.removeprefix(f"{status}: ")))
