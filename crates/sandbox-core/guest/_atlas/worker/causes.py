"""Notes failures that come from the sandbox, and would read as faults of the code."""

from __future__ import annotations

import errno
import os
import stat

from _atlas import IS_CONTEXT, bounds
from _atlas.worker import imports
from _atlas.worker.failure import text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _atlas.worker.mailbox import Mailbox

# Names as numbers, because importing `socket` for them would slow every start.
NAME_NOT_RESOLVED = (-2, -3, -5)
CAUSES = {
    errno.ENOSPC: "no_space",
    errno.EROFS: "read_only",
    errno.EMFILE: "open_files",
    errno.ECONNREFUSED: "nothing_listens",
    errno.ENETUNREACH: "no_network",
    **dict.fromkeys(NAME_NOT_RESOLVED, "no_network"),
}
# Where other sandboxes and hosted notebooks keep the user's files.
FOREIGN_FOLDERS = (
    "/mnt/data",
    "/mnt/user-data",
    "/mnt/outputs",
    "/content/",
    "/kaggle/",
    "/home/user",
)
# How pandas and its kin say that they lack a package, when they do not pass on Python's own error.
LACKS_A_PACKAGE = ("optional dependency", "pip install", "usable engine", "requires jinja2")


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


def note(error: BaseException, filename: str, is_notebook: bool, mail: Mailbox) -> None:
    if isinstance(error, SystemExit):
        return
    if isinstance(error, SyntaxError) and error.filename == filename:
        text = (error.text or "").lstrip()
        if text.startswith(("%", "!")) and not is_notebook:
            mail.note("notebook_syntax")
        elif text.startswith("```"):
            mail.note("stray_fence")
    cause: BaseException | None = error
    for _ in range(8):
        if isinstance(cause, OSError):
            note_foreign_folder(text_of(cause), mail)
        if lacks_a_package(cause):
            note_missing_module(mail)
        elif isinstance(cause, OSError) and isinstance(cause.errno, int) and cause.errno in CAUSES:
            mail.note(CAUSES[cause.errno])
        elif isinstance(cause, PermissionError) and is_own_program(cause.filename):
            mail.note("no_exec")
        elif isinstance(cause, MemoryError):
            mail.note("no_memory")
        elif isinstance(cause, EOFError) and "reading a line" in text_of(cause):
            mail.note("no_stdin")
        cause = None if cause is None else cause.__cause__ or cause.__context__


def lacks_a_package(error: BaseException | None) -> bool:
    if isinstance(error, ModuleNotFoundError):
        return True
    is_suspect = isinstance(error, ImportError | AttributeError)
    return is_suspect and any(words in text_of(error) for words in LACKS_A_PACKAGE)


def note_missing_module(mail: Mailbox) -> None:
    mail.note("missing_module", installed=list(imports.installed())[: bounds.max_named_packages])


def note_foreign_folder(text: str, mail: Mailbox) -> None:
    for folder in FOREIGN_FOLDERS:
        # Whatever follows each mention must end the folder's name.
        rests = [rest for before in "'\" " for rest in text.split(before + folder)[1:]]
        is_named = any(rest[:1] in "/'\" \n" for rest in rests)
        if is_named and not os.path.isdir(folder):
            mail.note("foreign_folder")
