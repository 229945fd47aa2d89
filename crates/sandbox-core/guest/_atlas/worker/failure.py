"""Describes an uncaught exception, without the frames that are ours."""

from __future__ import annotations

import sys
from _io import StringIO
from sys import __excepthook__ as default_hook

from _atlas import SCRATCH, WORKDIR, bounds, plain
from _atlas.worker import imports, preloaded, stack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any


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


def brief_traceback_of(error: BaseException) -> str:
    """Has only the code's own frames, and no exception that a library raised and itself caught."""
    with imports.WithoutScratch(), preloaded.Borrowed("traceback") as traceback:
        whole = traceback.TracebackException.from_exception(error)
        pending = [whole]
        while pending:
            summary = pending.pop()
            summary.stack[:] = filter(is_the_codes, summary.stack)
            earlier = summary.__cause__ or summary.__context__
            if earlier is not None and any(map(is_the_codes, earlier.stack)):
                pending.append(earlier)
            elif earlier is not None and earlier.stack:
                summary.__cause__ = summary.__context__ = None
            pending += getattr(summary, "exceptions", None) or ()
        return "".join(whole.format())


def is_the_codes(frame: Any) -> bool:
    name: str = frame.filename
    return name.startswith(("<step ", SCRATCH, WORKDIR)) and "-packages/" not in name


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


def describe(
    error: BaseException, filename: str, is_step: bool, is_brief: bool
) -> tuple[str, dict[str, object]]:
    """Returns the traceback as it is printed, and the exception's part of the report."""
    strip_our_frames(error, filename)
    lines = [entry.tb_lineno for entry in entries(error) if file_of(entry) == filename]
    line, message = lines[-1] if lines else None, text_of(error)
    if isinstance(error, SyntaxError) and not lines:
        line, message = error.lineno, text_of(error.msg)
    name = type(error).__name__
    try:
        text = brief_traceback_of(error) if is_brief else traceback_of(error, is_step)
    except Exception:
        text = f"{name}: {message}\n"
    return text, {
        "type": plain.shorten(name, bounds.max_type_chars),
        "message": plain.shorten(message, bounds.max_message_chars),
        "line": line if isinstance(line, int) and line > 0 else None,
        "traceback": plain.shorten(text, bounds.max_traceback_chars),
    }
