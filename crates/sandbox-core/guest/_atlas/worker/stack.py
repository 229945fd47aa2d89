"""Keeps our frames from the code: from its recursion limit, its tracers and its walks of the stack.

Python has no call for that, so this writes to two fields of the main thread's state. Their places
change with each version, and are found by looking for values that we know. A field that is not
found is left alone.
"""

from __future__ import annotations

import sys
from sys import getrecursionlimit

from _atlas import native
from _atlas.native import Int, Word

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The frames that we have beyond the code's limit, however low it has set that.
HEADROOM = 300
MAX_INT = 2**31 - 1
WORD = 8
# Before this, the state counts the frames in use, and points at the innermost frame object.
COUNTS_FRAMES_LEFT = sys.version_info >= (3, 11)
# These versions keep the innermost frame in a record on the C stack, which this word points at.
RECORD_AT = 7 if sys.version_info[:2] in ((3, 11), (3, 12)) else None
# From this on, Python calls a function without leaving its loop, and so links the frames itself.
CALLS_INLINE = sys.version_info >= (3, 12)

_address: int = native.interpreter("PyThreadState_Get")()
_state = Word(_address)
_ints = (Int * 32).from_address(_address)
_words = native.words_at(_address)


def _ints_at_depth(depth: int) -> list[int]:
    return _ints_at_depth(depth - 1) if depth else _ints[:]


def _find_counter() -> int | None:
    pairs = enumerate(zip(_ints_at_depth(0), _ints_at_depth(7), strict=True))
    return next((at for at, (shallow, deep) in pairs if abs(deep - shallow) == 7), None)


def _record() -> int:
    """The word at which the record that holds the innermost frame starts."""
    return 0 if RECORD_AT is None else int(_words[RECORD_AT] - _address) // WORD


def _find_innermost() -> int | None:
    if sys.maxsize < 1 << 32:
        return None
    frame = id(sys._getframe())
    if COUNTS_FRAMES_LEFT:  # A frame object points at its caller, and then at the real frame.
        frame = native.words_at(frame + object.__basicsize__)[1]
    record = _record()
    words = _words[record : record + 16]
    return words.index(frame) if frame in words else None


def _ignore(state: Word) -> None:
    return


_call_from_c: Any = CALLS_INLINE and __import__("_operator").call
_counter, _innermost = _find_counter(), _find_innermost()
_pause_tracers = _resume_tracers = _ignore
if sys.version_info >= (3, 11):
    _pause_tracers = native.interpreter("PyThreadState_EnterTracing")
    _resume_tracers = native.interpreter("PyThreadState_LeaveTracing")
_pause_tracers(_state)


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls the code as the interpreter would: with nothing beneath it."""
    if CALLS_INLINE:
        function, arguments = _call_from_c, (function, *arguments)
    if _innermost is not None:
        at = _record() + _innermost
        frame, _words[at] = _words[at], 0
    if _counter is not None:
        _ints[_counter] = getrecursionlimit() if COUNTS_FRAMES_LEFT else 0
    # From 3.14 an audit hook of the code's can refuse a call into C. A helper would be traced.
    try:
        try:
            _resume_tracers(_state)
        except Exception:
            pass
        return function(*arguments)
    finally:
        try:
            _pause_tracers(_state)
        except Exception:
            pass
        if _innermost is not None:
            _words[at] = frame
        if _counter is not None:
            left = min(getrecursionlimit() + HEADROOM, MAX_INT - HEADROOM)
            _ints[_counter] = left if COUNTS_FRAMES_LEFT else -HEADROOM
