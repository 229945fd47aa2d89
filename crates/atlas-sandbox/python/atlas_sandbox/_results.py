"""What comes back. All that the code printed, raised or made is untrusted."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from ._errors import CodeError, InvalidRequestError
from ._text import inert

T = TypeVar("T")
Json = Mapping[str, Any]

Status = Literal[
    "ok",
    "exception",
    "exit",
    "signal",
    "timeout",
    "oom",
    "bad_result",
    # These are raised as errors, except in a bulk call.
    "invalid_request",
    "input_too_large",
    "sandbox_lost",
]
Verdict = Literal[
    "accepted",
    "wrong_answer",
    "runtime_error",
    "time_limit",
    "memory_limit",
    "output_limit",
    "skipped",
    "no_verdict",
]


def from_json(kind: type[T], json: Json, **converted: Any) -> T:
    """A newer server may send fields that this version does not know."""
    known = kind.__dataclass_fields__  # type: ignore[attr-defined]
    return kind(**{name: json[name] for name in json if name in known} | converted)


@dataclass(frozen=True, kw_only=True)
class ExceptionInfo:
    """What the code raised. `line` counts in the text that you sent."""

    type: str
    message: str
    line: int | None
    traceback: str


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A chart or an image that the code showed. A notebook draws it."""

    mime: str
    content: bytes = field(repr=False)

    def _repr_png_(self) -> bytes | None:
        return self.content if self.mime == "image/png" else None


@dataclass(frozen=True, kw_only=True)
class OutputFile:
    """A file that the code made or changed."""

    size: int
    _content: bytes | None = field(repr=False)

    @property
    def content(self) -> bytes:
        if self._content is None:
            raise InvalidRequestError("the file's content was not fetched; run with `fetch=True`")
        return self._content


@dataclass(frozen=True, kw_only=True, repr=False)
class RunResult:
    """How a run or a step ended, and all that it produced."""

    ok: bool
    status: Status
    error: str | None = None
    exception: ExceptionInfo | None = None
    _result: Any = None
    has_result: bool = False
    """Tells an answer of `None` from no answer."""
    text: str | None = None
    """In `notebook` mode, the `repr` of the last expression."""
    stdout: str = ""
    stderr: str = ""
    stdout_omitted_bytes: int = 0
    stderr_omitted_bytes: int = 0
    exit_code: int | None = None
    timed_out: bool = False
    completed: bool = False
    """Whether the last top-level statement finished."""
    duration_s: float = 0.0
    cpu_s: float = 0.0
    peak_memory_bytes: int = 0
    state_lost: bool = False
    """Whether a session lost its variables, in this step or since the one before."""
    notes: list[str] = field(default_factory=list)
    """Sentences on anything that you would otherwise misread."""
    note_codes: list[str] = field(default_factory=list)
    images: list[Figure] = field(default_factory=list)
    files: dict[str, OutputFile] = field(default_factory=dict)

    @property
    def result(self) -> Any:
        """The code's variable `result`, or else its last expression. Raises if the code failed."""
        return self.check()._result

    def check(self) -> RunResult:
        """Raises `CodeError` unless the status is `ok`."""
        if not self.ok:
            raise CodeError(self)
        return self

    def __repr__(self) -> str:
        shown = {"status", "error", "text", "stdout", "stderr", "notes", "images", "files"}
        values = {it.name: getattr(self, it.name) for it in fields(self) if it.name in shown}
        parts = [f"{name}={value!r}" for name, value in values.items() if value]
        if self.has_result:
            parts.insert(1, f"result={self._result!r}")
        return f"RunResult({', '.join(parts)})"

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        answer = self.text or (repr(self._result) if self.has_result else "")
        ending = [answer, *self.notes] if self.ok else [str(CodeError(self))]
        stderr = self.stderr.removesuffix(self.exception.traceback if self.exception else "")
        parts = [part.rstrip("\n") for part in (self.stdout, stderr, *ending) if part]
        if parts:
            publish_display_data({"text/plain": inert("\n".join(parts))})  # type: ignore[no-untyped-call]
        for figure in self.images:
            publish_display_data({figure.mime: figure.content, "text/plain": repr(figure)})  # type: ignore[no-untyped-call]


def run_from_json(json: Json) -> RunResult:
    files = {
        file["path"]: OutputFile(
            size=file["bytes"], _content=b64decode(file["base64"]) if "base64" in file else None
        )
        for file in json["files"]
    }
    return from_json(
        RunResult,
        json,
        _result=json["result"],
        exception=json["exception"] and from_json(ExceptionInfo, json["exception"]),
        images=[Figure(mime=it["mime"], content=b64decode(it["base64"])) for it in json["images"]],
        files=files,
    )


@dataclass(frozen=True, kw_only=True)
class TestResult:
    """The verdict on one test."""

    __test__ = False

    verdict: Verdict
    error: str | None
    output: str | None
    """If the test failed, the start of what the code gave."""
    cpu_s: float
    duration_s: float
    peak_memory_bytes: int


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """The verdict on a submission: that of its first test that was not accepted.

    `no_verdict` is never the code's fault, so do not score it as a failure.
    """

    ok: bool
    verdict: Verdict
    error: str | None
    passed: int = 0
    total: int = 0
    notes: list[str] = field(default_factory=list)
    note_codes: list[str] = field(default_factory=list)
    tests: list[TestResult] = field(default_factory=list, repr=False)
    status: Status | None = None
    """In a bulk call, why it was not run at all."""


def judgement_from_json(json: Json) -> Judgement:
    return from_json(Judgement, json, tests=[from_json(TestResult, it) for it in json["tests"]])


@dataclass(frozen=True, kw_only=True)
class CommandResult:
    """How a command ended. In its output, bytes that are not UTF-8 are replaced."""

    ok: bool
    exit_code: int
    """As a shell gives it: 127 for a missing program, and 128 more than a signal's number."""
    stdout: str
    stderr: str
    omitted_bytes: int
    """How much the limit on output left out of the two."""
    timed_out: bool
    out_of_memory: bool
    duration_s: float
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A file, a folder or a link in a workspace."""

    name: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified: float
    """In seconds since 1970."""
    link_target: str | None
    """Where a link leads."""


def entry_from_json(json: Json) -> Entry:
    return from_json(Entry, json, size=json["bytes"])


@dataclass(frozen=True, kw_only=True)
class ServerInfo:
    """What a server offers."""

    version: str
    concurrency: int
    images: list[str]
    ceilings: dict[str, float]
    """The most that a request may ask for, by the option's name, and `body_mb`."""
