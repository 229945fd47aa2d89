"""Describes an uncaught exception, without the frames that are ours."""

from __future__ import annotations

import errno
import os
import stat
import sys
from _io import StringIO
from sys import __excepthook__ as default_hook

from _atlas import IS_CONTEXT, bounds, plain
from _atlas.worker import imports, preloaded, stack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

    from _atlas.worker.mailbox import Mailbox

# Names as numbers, because importing `socket` for them would slow every start.
NAME_NOT_RESOLVED = (-2, -3, -5)
CAUSES = {
    errno.ENOSPC: "no_space",
    errno.EROFS: "read_only",
    errno.EMFILE: "open_files",
    errno.ENETUNREACH: "no_network",
    **dict.fromkeys(NAME_NOT_RESOLVED, "no_network"),
}


def text_of(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def print_error(text: str) -> None:
    try:
        sys.stderr.write(text)
    except Exception:
        return


def entries(error: BaseException) -> list[TracebackType]:
    found, entry = [], error.__traceback__
    while entry is not None:
        found.append(entry)
        entry = entry.tb_next
    return found


def file_of(entry: TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename


def is_ours(entry: TracebackType) -> bool:
    code = entry.tb_frame.f_code
    return code.co_filename.startswith("<_atlas") or code is preloaded.find_and_load.__code__


def strip_our_frames(error: BaseException, filename: str) -> None:
    kept = [entry for entry in entries(error) if not is_ours(entry)]
    while kept and file_of(kept[0]) != filename:
        del kept[0]
    for entry, following in zip(kept, [*kept[1:], None], strict=False):
        entry.tb_next = following
    # Assigning it would go through the class, which may be a frozen dataclass.
    BaseException.with_traceback(error, kept[0] if kept else None)


def traceback_of(error: BaseException, is_step: bool) -> str:
    if is_step:  # Python's own hook would look for the source on disk.
        with imports.WithoutScratch(), preloaded.Borrowed("traceback") as traceback:
            return "".join(traceback.format_exception(error))
    stderr, sys.stderr = getattr(sys, "stderr", None), StringIO()
    try:
        text = sys.stderr
        default_hook(type(error), error, error.__traceback__)
        return text.getvalue()
    finally:
        sys.stderr = stderr


def show(error: BaseException, text: str, is_step: bool) -> None:
    """Does what Python does with an exception that nothing caught."""
    last = {"last_type": type(error), "last_value": error, "last_traceback": error.__traceback__}
    if not is_step:  # It would keep a step's frames alive, and all that they hold.
        vars(sys).update(last | {"last_exc": error} if sys.version_info >= (3, 12) else last)
    hook = getattr(sys, "excepthook", default_hook)
    if hook is default_hook:
        print_error(text)
        return
    try:
        stack.call(hook, *last.values())
    except SystemExit:
        raise
    except BaseException as failure:
        strip_our_frames(failure, getattr(getattr(hook, "__code__", None), "co_filename", ""))
        own = traceback_of(failure, is_step)
        print_error(f"Error in sys.excepthook:\n{own}\nOriginal exception was:\n{text}")


def describe(error: BaseException, filename: str, is_step: bool) -> tuple[str, dict[str, object]]:
    """Returns the traceback as Python prints it, and the exception's part of the report."""
    strip_our_frames(error, filename)
    lines = [entry.tb_lineno for entry in entries(error) if file_of(entry) == filename]
    line, message = lines[-1] if lines else None, text_of(error)
    if isinstance(error, SyntaxError) and not lines:
        line, message = error.lineno, text_of(error.msg)
    name = type(error).__name__
    try:
        text = traceback_of(error, is_step)
    except Exception:
        text = f"{name}: {message}\n"
    return text, {
        "type": plain.shorten(name, bounds.max_type_chars),
        "message": plain.shorten(message, bounds.max_message_chars),
        "line": line if isinstance(line, int) and line > 0 else None,
        "traceback": plain.shorten(text, bounds.max_traceback_chars),
    }


def is_own_program(path: object) -> bool:
    """Whether the mode of a file allows us everything, so that only its mount can refuse."""
    if IS_CONTEXT:  # A workspace's mounts never do.
        return False
    try:
        status = os.stat(path) if isinstance(path, str | bytes | os.PathLike) else None
    except (OSError, ValueError):
        return False
    wanted = stat.S_IFREG | stat.S_IRWXU
    return status is not None and status.st_uid == os.getuid() and status.st_mode & wanted == wanted


def note_cause(error: BaseException, filename: str, mail: Mailbox) -> None:
    """Notes failures that come from the sandbox, and would read as faults of the code."""
    if isinstance(error, SystemExit):
        return
    if isinstance(error, SyntaxError) and error.filename == filename:
        text = (error.text or "").lstrip()
        if text.startswith(("%", "!")):
            mail.note("notebook_syntax")
        elif text.startswith("```"):
            mail.note("stray_fence")
    cause: BaseException | None = error
    for _ in range(8):
        if isinstance(cause, ModuleNotFoundError):
            mail.note(
                "missing_module", installed=list(imports.installed())[: bounds.max_named_packages]
            )
        elif isinstance(cause, OSError) and isinstance(cause.errno, int) and cause.errno in CAUSES:
            mail.note(CAUSES[cause.errno])
        elif isinstance(cause, PermissionError) and is_own_program(cause.filename):
            mail.note("no_exec")
        elif isinstance(cause, MemoryError):
            mail.note("no_memory")
        elif isinstance(cause, EOFError) and "reading a line" in text_of(cause):
            mail.note("no_stdin")
        cause = None if cause is None else cause.__cause__ or cause.__context__
