"""Runs coroutines on one thread. `asyncio` would double a start's time, and slow every fork."""

from __future__ import annotations

import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine, Generator

    Condition = Callable[[], object]
    Task = Coroutine["Wait", None, None]

BROKEN = select.POLLHUP | select.POLLERR | select.POLLNVAL


class Wait:
    """Ends when a condition holds, or when a descriptor is ready."""

    __slots__ = ("events", "fd", "is_over")

    def __init__(self, is_over: Condition, fd: int = -1, events: int = 0) -> None:
        self.is_over = is_over
        self.fd = fd
        self.events = events

    def __await__(self) -> Generator[Wait, None, None]:
        yield self


def never() -> bool:
    return False


NEXT_TURN = Wait(lambda: True)
# The one that ran longest ago is first, so that none can keep the link to itself.
_tasks: dict[Task, Wait] = {}


async def until(condition: Condition) -> None:
    if not condition():
        await Wait(condition)


def readable(fd: int, or_until: Condition = never) -> Wait:
    return Wait(or_until, fd, select.POLLIN)


def writable(fd: int, or_until: Condition = never) -> Wait:
    return Wait(or_until, fd, select.POLLOUT)


def start(task: Task) -> None:
    _tasks[task] = NEXT_TURN


def wanted_events() -> dict[int, int]:
    wanted: dict[int, int] = {}
    for wait in _tasks.values():
        if wait.events:
            wanted[wait.fd] = wanted.get(wait.fd, 0) | wait.events
    return wanted


def run_ready(ready: dict[int, int], must_stop: Condition) -> bool:
    """Runs each task whose wait is over, up to its next. Tells whether any ran."""
    any_ran = False
    for task, wait in list(_tasks.items()):
        if ready.get(wait.fd, 0) & (wait.events | BROKEN) or wait.is_over():
            if must_stop():
                break
            any_ran = True
            del _tasks[task]
            try:
                _tasks[task] = task.send(None)
            except StopIteration:
                continue
    return any_ran
