"""The two ways to wait, which are all that sets `Sandbox` apart from `AsyncSandbox`.

The client is written once, as coroutines. `finish` runs them in the calling thread, and unlike
asyncio it can do so under a notebook's loop, or inside a function that the code has called.
"""

import asyncio
import contextvars
import inspect
import math
import select
import threading
import time
import types
from collections.abc import Callable, Coroutine, Generator, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
Work = Coroutine[Any, Any, T]
# A descriptor and its event, or else a time.
_Wait = tuple[int, int] | float


@types.coroutine
def _until(wait: _Wait) -> Generator[_Wait, None, None]:
    yield wait


def finish(*works: Work[T]) -> T:
    """Runs them together, and gives the last value. An exception, Ctrl-C too, ends them all."""
    waiting: dict[Work[T], _Wait] = {}
    due = list(works)
    try:
        while True:
            for work in due:
                try:
                    waiting[work] = work.send(None)
                except StopIteration as done:
                    value: T = done.value
                    waiting.pop(work, None)
            if not waiting:
                return value
            due = _wait_for_any(waiting)
    finally:
        for work in works:
            work.close()


def _wait_for_any(waiting: dict[Work[T], _Wait]) -> list[Work[T]]:
    poll, soonest = select.poll(), math.inf
    for wait in waiting.values():
        if isinstance(wait, tuple):
            poll.register(*wait)
        else:
            soonest = min(soonest, wait)
    milliseconds = None if soonest == math.inf else max(0, soonest - time.monotonic()) * 1000
    ready, now = dict(poll.poll(milliseconds)), time.monotonic()
    return [
        work
        for work, wait in waiting.items()
        if (wait[0] in ready if isinstance(wait, tuple) else wait <= now)
    ]


class Blocking:
    """For coroutines that are given to `finish`."""

    async def ready(self, descriptor: int, *, to_write: bool = False) -> None:
        await _until((descriptor, select.POLLOUT if to_write else select.POLLIN))

    async def sleep(self, seconds: float) -> None:
        await _until(time.monotonic() + seconds)

    async def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Calls a function that may block."""
        return function(*args, **kwargs)

    async def settle(self, value: object) -> object:
        """The outcome of a caller's function, which may be an async one."""
        if inspect.iscoroutine(value):
            value.close()
            raise TypeError("an async function needs an AsyncSandbox")
        return value

    async def start(self, work: Work[None]) -> asyncio.Task[None] | None:
        """Does it beside the caller, where that is possible."""
        await work
        return None

    async def together(self, works: Sequence[Work[None]]) -> None:
        """If one fails, the others are cancelled."""
        finish(*works)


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
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result(finish(Blocking().call(function, *args, **kwargs)))
            except BaseException as error:
                outcome.set_exception(error)

        # The loop's own threads are few, and a caller's slow functions could take them all.
        threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
        return await asyncio.wrap_future(outcome)

    async def settle(self, value: object) -> object:
        return await value if inspect.isawaitable(value) else value

    async def start(self, work: Work[None]) -> asyncio.Task[None] | None:
        return asyncio.create_task(work)

    async def together(self, works: Sequence[Work[None]]) -> None:
        tasks = [asyncio.create_task(work) for work in works]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


Waiter = Blocking | OnLoop
