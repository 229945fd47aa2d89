"""Answers the code's calls of the caller's functions."""

import asyncio
import builtins
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ._encoding import encode
from ._errors import InvalidRequestError, UnavailableError
from ._link import Link

Functions = Mapping[str, Callable[..., object]]


def names(functions: Functions) -> str:
    if not isinstance(functions, Mapping):
        raise InvalidRequestError('`functions` must be a dict, such as {"price": price}')
    for name, function in functions.items():
        if not (isinstance(name, str) and name.isidentifier() and callable(function)):
            raise InvalidRequestError(
                f"`functions` has {name!r}; give a Python name, with something to call"
            )
    return ",".join(functions)


def _raised(error: Exception) -> bytes:
    """The code gets the nearest built-in type and the message, and never a traceback."""
    kind = next(it for it in type(error).__mro__ if getattr(builtins, it.__name__, None) is it)
    is_key = isinstance(error, KeyError) and len(error.args) == 1
    message = str(error.args[0] if is_key else error).encode(errors="replace").decode()
    return encode({"error": {"type": kind.__name__, "message": message}})


async def answer(link: Link, functions: Functions, call: Mapping[str, Any]) -> None:
    try:
        if "args" not in call:
            raise RecursionError("the arguments are nested too deeply")
        value = await link.waiter.call(functions[call["name"]], *call["args"], **call["kwargs"])
        reply = encode({"value": await link.waiter.settle(value)})
    except Exception as error:
        reply = _raised(error)
    except asyncio.CancelledError:
        # It may be the function that was cancelled, and not its run.
        await _reply(link, call, _raised(RuntimeError("the function was cancelled")))
        raise
    await _reply(link, call, reply)


async def _reply(link: Link, call: Mapping[str, Any], reply: bytes) -> None:
    path = f"/v1/calls/{call['id']}"
    # The code may have stopped waiting. If the server has gone, the run's own reply shows it.
    with suppress(UnavailableError):
        try:
            await link.send("POST", path, {}, reply)
        except InvalidRequestError as error:
            await link.send("POST", path, {}, _raised(error))
