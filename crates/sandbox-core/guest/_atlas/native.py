"""Calls into C. This much of `ctypes` is all that we need, and importing it whole is slow."""

from __future__ import annotations

import _ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from mmap import mmap
    from typing import Any


class Int(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "i"


class Word(_ctypes._SimpleCData):  # type: ignore[type-arg]
    """An address or a size."""

    _type_ = "l"


class _WordPointer(_ctypes._Pointer):  # type: ignore[type-arg]
    _type_ = Word


class _SystemFunction(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = Int


class _InterpreterFunction(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_PYTHONAPI
    _restype_ = Word


class _Program:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


def libc(name: str) -> Any:
    return _SystemFunction((name, _Program))  # type: ignore[arg-type]


def checked(name: str) -> Callable[..., int]:
    """A function of libc that raises OSError when it fails."""
    function = libc(name)

    def call(*arguments: object) -> int:
        result: int = function(*arguments)
        if result < 0:
            raise OSError(_ctypes.get_errno(), f"{name} failed")
        return result

    return call


def interpreter(name: str) -> Any:
    """A function of Python's C API."""
    return _InterpreterFunction((name, _Program))  # type: ignore[arg-type]


def variable(name: str) -> Word:
    return Word.in_dll(_Program, name)  # type: ignore[arg-type]


def address_of(memory: mmap) -> int:
    return _ctypes.addressof(Int.from_buffer(memory))


def words_at(address: int) -> Any:
    """Memory as an array of words, with no bounds."""
    return _WordPointer.from_buffer(Word(address))
