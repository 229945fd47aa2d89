"""The two ways to wait, which are all that sets `Sandbox` apart from `AsyncSandbox`.

The client is written once, as coroutines. With `Blocking` none of them ever suspends, so `finish`
runs one in the calling thread with no event loop, and Ctrl-C unwinds it like any other call.
"""

import asyncio
import inspect
import select
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def finish(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking call was suspended")


class Blocking:
    def __init__(self, stop: int | None = None) -> None:
        """Once the descriptor `stop` can be read, every wait is cancelled."""
        self._stop = stop

    async def ready(self, descriptor: int, *, to_write: bool = False) -> None:
        poll = select.poll()
        poll.register(descriptor, select.POLLOUT if to_write else select.POLLIN)
        if self._stop is not None:
            poll.register(self._stop, select.POLLIN)
        if self._stop in dict(poll.poll()):
            raise asyncio.CancelledError

    async def sleep(self, seconds: float) -> None:
        if self._stop is None:
            return time.sleep(seconds)
        poll = select.poll()
        poll.register(self._stop, select.POLLIN)
        if poll.poll(seconds * 1000):
            raise asyncio.CancelledError

    async def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Calls a function that may block."""
        return function(*args, **kwargs)

    async def settle(self, value: object) -> object:
        """The outcome of a caller's function, which may be an async one."""
        if inspect.iscoroutine(value):
            value.close()
            raise TypeError("an async function needs an AsyncSandbox")
        return value

    async def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
        """Does it beside the caller, where that is possible."""
        await work
        return None


class OnLoop:
    """It is tied to no one loop, so an `AsyncSandbox` outlasts `asyncio.run`."""

    async def ready(self, descriptor: int, *, to_write: bool = False) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        (loop.add_writer if to_write else loop.add_reader)(descriptor, woken.set)
        try:
            await woken.wait()
        finally:
            (loop.remove_writer if to_write else loop.remove_reader)(descriptor)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        if inspect.iscoroutinefunction(function):
            return function(*args, **kwargs)  # type: ignore[return-value]
        return await asyncio.to_thread(function, *args, **kwargs)

    async def settle(self, value: object) -> object:
        return await value if inspect.isawaitable(value) else value

    async def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
        return asyncio.create_task(work)


Waiter = Blocking | OnLoop
