"""Keeps a step's source for tracebacks and `inspect`, for as long as any of its code is alive."""

from __future__ import annotations

import sys
from _weakref import ref

from _atlas.worker import imports, preloaded, preloading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

# By the identity of a weak reference to a step's code: that reference, and the step.
_watched: dict[int, tuple[ref[CodeType], str]] = {}
_living: dict[str, int] = {}
# Appending is the references' callback. It runs no Python, so the code can notice nothing.
_died: list[ref[CodeType]] = []


def prepare() -> None:
    """Call this before any code has run."""
    if not preloaded.is_loaded("traceback"):
        with imports.WithoutScratch():
            preloading.load(["traceback"])


def _caches() -> list[dict[str, object]]:
    """Ours, and the code's if it has had `linecache` loaded anew."""
    found = (modules.get("linecache") for modules in (preloaded.hidden, sys.modules))
    return [getattr(linecache, "cache", {}) for linecache in found]


def remember(filename: str, source: str) -> None:
    lines = [line + "\n" for line in source.split("\n")]
    # An entry without a time is never compared with the disk.
    for cache in _caches():
        cache[filename] = (len(source), None, lines, filename)


def watch(filename: str, codes: list[CodeType]) -> None:
    """Counts these, and the functions in them, as users of the source."""
    for code in codes:
        codes += [constant for constant in code.co_consts if type(constant) is type(code)]
        reference = ref(code, _died.append)
        _living[filename] = _living.get(filename, 0) + 1
        _watched[id(reference)] = (reference, filename)


def forget_unused(last_step: str) -> None:
    unused = [] if last_step in _living else [last_step]
    while _died:
        _, filename = _watched.pop(id(_died.pop()))
        _living[filename] -= 1
        if not _living[filename]:
            del _living[filename]
            unused.append(filename)
    for filename in unused:
        for cache in _caches():
            cache.pop(filename, None)
