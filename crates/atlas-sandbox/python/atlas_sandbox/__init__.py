"""Run code that you do not trust, in fresh locked-down containers on your own Docker.

>>> with Sandbox() as sandbox:
...     sandbox.run("sum(INPUT)", input=[1, 2, 3]).result
6
"""

from ._async_sandbox import AsyncSandbox, AsyncSession, AsyncWorkspace
from ._errors import (
    BusyError,
    CodeError,
    InputTooLargeError,
    InvalidRequestError,
    SandboxError,
    UnauthorizedError,
    UnavailableError,
)
from ._options import Job, Submission, Test
from ._results import (
    CommandResult,
    Entry,
    ExceptionInfo,
    Figure,
    Judgement,
    OutputFile,
    RunResult,
    ServerInfo,
    TestResult,
)
from ._sandbox import Sandbox, Session, Workspace

__all__ = [
    "AsyncSandbox",
    "AsyncSession",
    "AsyncWorkspace",
    "BusyError",
    "CodeError",
    "CommandResult",
    "Entry",
    "ExceptionInfo",
    "Figure",
    "InputTooLargeError",
    "InvalidRequestError",
    "Job",
    "Judgement",
    "OutputFile",
    "RunResult",
    "Sandbox",
    "SandboxError",
    "ServerInfo",
    "Session",
    "Submission",
    "Test",
    "TestResult",
    "UnauthorizedError",
    "UnavailableError",
    "Workspace",
]
