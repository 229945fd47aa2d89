"""The keyword arguments of each call. Most are the fields of a `batch` line, by the same names."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from ._errors import InvalidRequestError

Compare = Literal["tokens", "lines", "exact"]
Files = Mapping[str, str | bytes | PathLike[str]] | Iterable[str | PathLike[str]]

# The options whose flags, or names in Rust, do not look like them.
_KNOWN_AS = {"memory": "mem_mb", "memory_mb": "mem_mb", "jobs": "concurrency"}


class SharedOptions(TypedDict, total=False):
    image: str | None
    """`python`, `data`, `dev`, `analysis`, or another that the server offers."""
    env: Mapping[str, str] | None
    allow: Sequence[str] | None
    """Hosts to reach, as `HOST` or `HOST:PORT`. A call can only narrow its sandbox's."""
    timeout_s: float | None
    mem_mb: int | None
    scratch_mb: int | None
    max_output_chars: int | None


class SessionOptions(SharedOptions, total=False):
    cpu_limit_s: float | None
    mode: Literal["answer", "plain", "notebook"] | None


class SandboxOptions(SessionOptions, total=False):
    """Beside the defaults of a run, the settings of a server of its own."""

    concurrency: int | None
    reuse: bool | None
    """Gives each run a new process in a wiped container. Only for code of one owner."""
    warm: int | None
    images: Sequence[str] | None
    """Images of your own that a call may name."""
    cpus: float | None
    pids: int | None
    secrets: Sequence[str] | None
    """Each as `NAME@HOST`: the code gets a placeholder for your variable `NAME`."""
    max_transfer_mb: int | None
    runtime: str | None
    backend: Literal["docker", "kubernetes"] | None
    """With `kubernetes`, sandboxes are pods of the cluster that kubectl uses."""
    namespace: str | None
    registry: str | None
    """Where that cluster finds the built-in images."""


class Listeners(TypedDict, total=False):
    on_stdout: Callable[[str], object] | None
    """Gets the output in pieces, as it is printed."""
    on_stderr: Callable[[str], object] | None


class StepOptions(Listeners, total=False):
    input: Any
    """The code's `INPUT`."""
    stdin: str | bytes | None
    files: Files | None
    """Paths of files or folders to send, or else names, each with its content or a `Path`."""
    fetch: bool | None
    """Brings back the content of the files that the code made."""
    functions: Mapping[str, Callable[..., object]] | None
    """Functions that the code may call. They run here, and their arguments are untrusted."""
    capture: bool | None


class RunOptions(StepOptions, SessionOptions, total=False):
    pass


class Job(RunOptions):
    """The arguments of one `run`."""

    code: str


class Test(TypedDict, total=False):
    """The program should print `expect`, or else `call` should return it."""

    stdin: str | bytes
    expect: Any
    call: str
    args: Sequence[Any]
    expect_repr: str
    compare: Compare
    tolerance: float


# Or pytest would look for tests in it.
Test.__test__ = False  # type: ignore[attr-defined]


class JudgeOptions(SharedOptions, total=False):
    cpu_limit_s: float | None
    files: Files | None
    compare: Compare | None
    tolerance: float | None
    stop_on_failure: bool | None


class Submission(JudgeOptions):
    """The arguments of one `judge`."""

    code: str
    tests: Sequence[Test | Mapping[str, Any]]


class ExecOptions(Listeners, total=False):
    stdin: str | bytes | None
    cwd: str | PathLike[str] | None
    env: Mapping[str, str] | None
    timeout_s: float | None


def given(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Those that are not `None`. One that `kind` does not have is refused."""
    known = kind.__annotations__
    for name in options.keys() - known.keys():
        close = difflib.get_close_matches(_KNOWN_AS.get(name, str(name)), known, n=1)
        remedy = f"did you mean `{close[0]}`?" if close else f"use {', '.join(known)}"
        if name in ("repo", "patch", "expose"):
            remedy = "for repositories, patches and ports, start `atlas-sandbox mcp --workspace`"
        raise TypeError(f"there is no option {name!r}; {remedy}")
    if not isinstance(options.get("env") or {}, Mapping):
        raise InvalidRequestError('`env` must be a dict, such as {"NAME": "value"}')
    return present(options)


def present(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None or name == "input"}


def take_listeners(options: dict[str, Any]) -> dict[str, Callable[[str], object]]:
    """Each by the name of its stream."""
    return {it: options.pop(f"on_{it}") for it in ("stdout", "stderr") if f"on_{it}" in options}


def over(defaults: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Variables add up, and any other option replaces its default."""
    merged = {**defaults, **options}
    if "env" in defaults and "env" in options:
        merged["env"] = {**defaults["env"], **options["env"]}
    return merged


def within(defaults: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """As `over`, but `allow` may only narrow. A server of another's knows only its own list."""
    hosts = options.get("allow")
    # A set or an array goes as a list too. The server refuses what does not.
    if "allow" in defaults and isinstance(hosts, Collection) and not isinstance(hosts, str):
        for host in hosts:
            if not any(_covers(str(allowed), str(host)) for allowed in defaults["allow"]):
                raise InvalidRequestError(
                    f"`allow` can only narrow that of its sandbox or session, and {host!r} is not "
                    "in that; add it there"
                )
    return over(defaults, options)


def _covers(allowed: str, host: str) -> bool:
    allowed, host = allowed.strip().lower(), host.strip().lower()
    spellings = [host, *(host.removesuffix(port) for port in (":80", ":443"))]
    if allowed.startswith("*."):
        return any(it.endswith(allowed[1:]) for it in spellings)
    return allowed in spellings
