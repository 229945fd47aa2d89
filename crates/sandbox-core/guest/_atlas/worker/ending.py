"""Ends a program as the interpreter does, and where nothing can tell, without shutting that down.

Shutting down touches every page that the worker shares with its supervisor, and so takes longer
than most programs. It is needed only if the code has left an object that has a finaliser.
"""

from __future__ import annotations

import sys
from _io import _IOBase
from atexit import _run_exitfuncs
from gc import get_objects
from os import WNOHANG, kill, listdir, waitpid
from sys import getallocatedblocks, modules

from _atlas import kernel, native
from _atlas.worker import failure, program, stack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HELPERS = (
    ("multiprocessing.forkserver", "_forkserver", "_forkserver_pid"),
    ("multiprocessing.resource_tracker", "_resource_tracker", "_pid"),
)
# A list of all the objects of a larger heap could be what exceeds the memory limit.
LARGE_HEAP_BLOCKS = 1_000_000
# The standard streams, our two pipes, and the one that listing them takes.
USUAL_DESCRIPTORS = 6
GeneratorType: Any = type(item for item in "")

_exit_interpreter = native.interpreter("Py_Exit")


def wait_for_threads() -> None:
    try:
        program.close_loop()
        if shutdown := getattr(modules.get("threading"), "_shutdown", None):
            stack.call(shutdown)
    except BaseException as error:
        failure.print_error(f"Exception ignored at shutdown: {failure.text_of(error)}\n")


def run_exit_handlers() -> None:
    stack.call(_run_exitfuncs)


def flush_standard_streams() -> bool:
    streams = [
        getattr(sys, name, None) for name in ("stdout", "stderr", "__stdout__", "__stderr__")
    ]
    return flush([stream for stream in streams if stream is not None])


def flush(files: list[Any]) -> bool:
    succeeded = True
    for file in files:
        try:
            if not getattr(file, "closed", False):
                file.flush()
        except Exception:
            succeeded = False
    return succeeded


def has_open_files(listing: int | str = "/proc/self/fd", more_of_ours: int = 0) -> bool:
    try:
        return len(listdir(listing)) != USUAL_DESCRIPTORS + more_of_ours
    except OSError:
        return True


def with_finalisers() -> list[Any]:
    """The objects made since the fork that have something left to do when they go."""
    objects = get_objects()
    kinds = {kind for kind in set(map(type, objects)) if hasattr(kind, "__del__")}
    return [item for item in objects if type(item) in kinds and _is_live(item)] if kinds else []


def _is_live(item: Any) -> bool:
    if type(item) is GeneratorType:
        return item.gi_frame is not None
    try:
        return not (
            issubclass(type(item), _IOBase) and type(item).__module__ == "_io" and item.closed
        )
    except ValueError:  # It has been detached.
        return False


def flush_files(objects: list[Any]) -> None:
    """Python's collector may close a file before the buffer above it, and lose what that held."""
    flush([item for item in objects if issubclass(type(item), _IOBase)])


def settle() -> bool:
    """Gets all that the code wrote to where it was going. Returns whether that is all to do."""
    is_flushed = flush_standard_streams()
    is_large = getallocatedblocks() > LARGE_HEAP_BLOCKS
    pending = with_finalisers() if not is_large or has_open_files() else []
    flush_files(pending)
    kernel.flush_c_streams()
    if "multiprocessing" in modules:
        stop_helpers()
    return is_flushed and not is_large and not pending


def shut_down(exit_code: int) -> None:
    """Leaves the rest to the interpreter. The caller must hold nothing of the code's."""
    try:
        stack.call(_exit_interpreter, exit_code)
    except Exception:  # An audit hook has refused.
        flush_standard_streams()


def stop_helpers() -> None:
    """Ends the servers that `multiprocessing` leaves, which are not the code's own processes."""
    for module, server, pid in HELPERS:
        number = getattr(getattr(modules.get(module), server, None), pid, None)
        try:
            # This raises for a helper that we inherited, and so do not own.
            if number and waitpid(number, WNOHANG)[0] == 0:
                kill(number, kernel.SIGKILL)
                waitpid(number, 0)
        except OSError:
            continue
