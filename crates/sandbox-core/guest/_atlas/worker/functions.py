"""The host's functions, as the code sees them. `python/calls.rs` is the other end.

Each call is a connection of its own to the supervisor, so threads and forks may call at once.
"""

from __future__ import annotations

import builtins
from _json import encode_basestring_ascii, make_encoder
from _socket import AF_UNIX, MSG_NOSIGNAL, socket
from os import getpid

from _atlas import bounds, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# An abstract name, which is no file. Each context of a workspace has its own.
ADDRESS = f"\0atlas-functions-{getpid()}"
EXCEPTIONS = {
    name: kind
    for name, kind in vars(builtins).items()
    # One that ends a loop would end the code's in silence.
    if isinstance(kind, type) and issubclass(kind, Exception) and not name.startswith("Stop")
}

_defined: set[str] = set()


def define(names: list[str], scope: dict[str, Any]) -> None:
    """A name that an earlier step was given, and has bound to something else, stays so."""
    for name in names:
        if name not in _defined or name not in scope:
            scope[name] = stand_in(name)
    _defined.update(names)


def stand_in(name: str) -> Callable[..., Any]:
    def function(*args: object, **kwargs: object) -> Any:
        return call(name, args, kwargs)

    # With these, `multiprocessing` can pickle it.
    function.__name__ = function.__qualname__ = name
    function.__module__ = "__main__"
    function.__doc__ = "Runs on the host. Its arguments and its value are plain data."
    return function


def call(name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    encode = make_encoder({}, as_plain, encode_basestring_ascii, None, ":", ",", *[False] * 3)
    line = "".join(encode({"name": name, "args": args, "kwargs": kwargs}, 0)).encode() + b"\n"
    if len(line) > bounds.max_call_bytes:
        most = bounds.max_call_bytes >> 20
        raise ValueError(
            f"the arguments of {name}() are over {most} MiB as JSON; send less at once"
        )
    reply = exchange(name, line)
    if "error" in reply:
        raise exception(**reply["error"])
    return reply["value"]


def as_plain(value: Any) -> object:
    """Takes numpy's scalars and arrays, and dates."""
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    kind = type(value).__name__
    raise TypeError(f"a {kind} cannot be sent to the host; use dicts, lists, text and numbers")


def exchange(name: str, line: bytes) -> Any:
    sock, reply = socket(AF_UNIX), bytearray()
    try:
        # The code may have set a default.
        sock.settimeout(None)
        sock.connect(ADDRESS)
        sock.sendall(line, MSG_NOSIGNAL)
        while part := sock.recv(1 << 16):
            reply += part
    except ConnectionError:
        reply.clear()
    finally:
        sock.close()
    if reply.endswith(b"\n"):
        return plain.loads(reply)
    why = "it can be called only during a run that offers it"
    return {"error": {"type_name": "RuntimeError", "message": f"{name}() gave no answer: {why}"}}


def exception(type_name: str, message: str) -> Exception:
    try:
        return EXCEPTIONS[type_name](message)
    except (KeyError, TypeError):  # It is not built in, or needs more than a message.
        return RuntimeError(f"{type_name}: {message}")
