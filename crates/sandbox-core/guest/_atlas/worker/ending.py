"""Ends a program as the interpreter does, without the cost of shutting the interpreter down."""

from __future__ import annotations

import _io
import gc
import sys
from os import WNOHANG, kill, waitpid

from _atlas import SCRATCH, bounds, kernel, plain
from _atlas.worker import failure, imports, mailbox, program, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What Python exits with when it cannot flush its standard streams.
FLUSH_FAILED = 120
HELPERS = (
    ("multiprocessing.forkserver", "_forkserver", "_forkserver_pid"),
    ("multiprocessing.resource_tracker", "_resource_tracker", "_pid"),
)


class Outcome:
    def __init__(self, filename: str, source: str) -> None:
        self.filename = filename
        self.source = source
        self.value: object = None
        self.error: BaseException | None = None
        self.exception: dict[str, object] | None = None
        self.exit_message: str | None = None
        self.exit_code = 0
        self.completed = False


def run(source: str, filename: str, scope: dict[str, Any], track: bool) -> Outcome:
    outcome = Outcome(filename, source)
    if track:
        sources.remember(filename, source)
    compiled = None
    try:
        compiled = program.Program(source, filename, track)
        if track:
            sources.watch(filename, [compiled.head, compiled.last])
        outcome.value = compiled.run(scope)
        outcome.completed = True
    except BaseException as error:
        outcome.error = error
    if isinstance(outcome.error, SystemExit):
        outcome.completed = compiled is not None and compiled.reached_last
        code = outcome.error.code
        if code is None or isinstance(code, int):
            outcome.exit_code = (code or 0) & 0xFF
        else:
            outcome.exit_code, outcome.exit_message = 1, failure.text_of(code)
            failure.print_error(outcome.exit_message + "\n")
    elif outcome.error is not None:
        outcome.exit_code = 1
        outcome.exception = failure.explain(outcome.error, filename, source)
    return outcome


def report(outcome: Outcome, mail: mailbox.Mailbox) -> None:
    message = outcome.exit_message
    record = {
        "completed": outcome.completed,
        "exit_code": outcome.exit_code,
        "exit_message": message and plain.shorten(message, bounds.max_message_chars),
        "exception": outcome.exception,
    }
    mail.put(mailbox.REPORT, plain.dumps(record))
    if outcome.error is not None:
        failure.note_cause(outcome.error, outcome.filename, mail)


def wait_for_threads() -> None:
    try:
        program.close_loop()
        if shutdown := getattr(sys.modules.get("threading"), "_shutdown", None):
            shutdown()
    except BaseException as error:
        failure.print_error(f"Exception ignored at shutdown: {failure.text_of(error)}\n")


def running_threads() -> list[Any]:
    return list(getattr(sys.modules.get("threading"), "enumerate", list)())


def wait_for_new_threads(before: list[Any]) -> None:
    """Waits for a step's threads, but not for an executor's, which idle until it is shut down."""
    while True:
        for thread in running_threads():
            owner = getattr(getattr(thread, "_target", None) or thread, "__module__", None) or ""
            pooled = owner.startswith("concurrent.futures")
            if not (thread.daemon or pooled or thread.name == "MainThread" or thread in before):
                thread.join()
                break
        else:
            return


def open_files() -> list[Any]:
    return [item for item in gc.get_objects() if issubclass(type(item), _io._IOBase)]


def flush_files(search: bool) -> None:
    """A `search` of the whole heap is of use only if the code has a descriptor open."""
    flush_standard_streams()
    if search:
        apply("flush", open_files())
    kernel.flush_c_streams()


def flush_standard_streams() -> bool:
    streams = [getattr(sys, name, None) for name in ("stdout", "stderr")]
    return apply("flush", [stream for stream in streams if stream is not None])


def apply(method: str, files: list[Any]) -> bool:
    succeeded = True
    for file in files:
        try:
            if not getattr(file, "closed", False):
                getattr(file, method)()
        except Exception:
            succeeded = False
    return succeeded


def finalize(scope: dict[str, Any], exit_code: int) -> int:
    """Lets go of all that the code made, so that destructors run and buffers reach their files."""
    flushed = flush_standard_streams()
    # A wrapper that the code put around descriptor 1 holds no descriptor of its own, so the heap
    # is searched whatever is open. The collector may close a file before the buffer above it.
    apply("flush", open_files())
    for namespace in [scope, *imports.namespaces_from(SCRATCH)]:
        release(namespace)
    gc.collect()
    # What is still open is held by a library or a daemon thread.
    standard = [sys.stdout, sys.stderr, sys.stdin]
    left = [file for file in open_files() if not any(file is stream for stream in standard)]
    if left:
        flush_standard_streams()
        apply("flush", left)
        apply("close", [file for file in left if _writes_a_trailer(file)])
        apply("flush", left)
    kernel.flush_c_streams()
    stop_helpers()
    return exit_code if flushed else FLUSH_FAILED


def _writes_a_trailer(file: object) -> bool:
    return type(file).__name__ in ("GzipFile", "BZ2File", "LZMAFile", "ZstdFile")


def release(namespace: dict[str, Any]) -> None:
    """Drops instances, the newest first, so that a destructor still finds what came before."""
    lasting = (type, type(sys), type(release), type(len), str, int, float)
    names = [name for name, value in namespace.items() if not issubclass(type(value), lasting)]
    for name in reversed(names):
        namespace.pop(name, None)


def stop_helpers() -> None:
    """Ends the servers that `multiprocessing` leaves, which are not the code's own processes."""
    for module, server, pid in HELPERS:
        number = getattr(getattr(sys.modules.get(module), server, None), pid, None)
        try:
            # This raises for a helper that we inherited, and so do not own.
            if number and waitpid(number, WNOHANG)[0] == 0:
                kill(number, kernel.SIGKILL)
                waitpid(number, 0)
        except OSError:
            continue
