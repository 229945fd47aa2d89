"""The two ways to wait, which are all that sets `Sandbox` apart from `AsyncSandbox`.

The client is written once, as coroutines. With `Blocking` none of them ever suspends, so `finish`
runs one in the calling thread with no event loop, and Ctrl-C unwinds it like any other call.
"""

import asyncio
import contextvars
import inspect
import os
import select
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def finish(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking call was suspended")


def in_thread(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Finishes it in a new thread. A pool's would be waited for at exit, and could all be taken."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(finish(work))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return outcome


class Stop:
    """Cancels the waits of other threads."""

    def __init__(self) -> None:
        self.descriptor, self._writer = os.pipe()
        for descriptor in (self.descriptor, self._writer):
            weakref.finalize(self, os.close, descriptor)

    def signal(self) -> None:
        os.write(self._writer, b".")


class Blocking:
    def __init__(self, stop: Stop | None = None) -> None:
        self._stop = stop

    async def ready(self, descriptor: int, *, to_write: bool = False) -> None:
        self._poll({descriptor: select.POLLOUT if to_write else select.POLLIN}, None)

    async def sleep(self, seconds: float) -> None:
        self._poll({}, seconds * 1000)

    def _poll(self, events: dict[int, int], milliseconds: float | None) -> None:
        stop = {self._stop.descriptor: select.POLLIN} if self._stop else {}
        poll = select.poll()
        for descriptor, event in (events | stop).items():
            poll.register(descriptor, event)
        if any(descriptor in stop for descriptor, _ in poll.poll(milliseconds)):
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
        return await asyncio.wrap_future(in_thread(Blocking().call(function, *args, **kwargs)))

    async def settle(self, value: object) -> object:
        return await value if inspect.isawaitable(value) else value

    async def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
        return asyncio.create_task(work)


Waiter = Blocking | OnLoop
