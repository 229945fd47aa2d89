"""Stops every process, and lets them go on.

A shell that sees its child stopped puts it in the background. So parents are stopped before their
children, and go on after them.
"""

from __future__ import annotations

from time import monotonic, sleep

from _atlas import kernel, processes
from _atlas.workspace.channel import Channel

# Places in `processes.status`.
STATE, TERMINAL, STARTED = 0, 4, 19
STOPPED = b"T"
# How long the processes in terminals are given, in all, to stop in their order.
ORDERLY_S = 1.0


def oldest_first() -> list[tuple[str, list[bytes]]]:
    found = [(pid, fields) for pid in processes.others() if (fields := processes.status(pid))]
    return sorted(found, key=lambda it: (int(it[1][STARTED]), int(it[0])))


def is_awake(pid: str) -> bool:
    return processes.status(pid)[:1] in ([b"R"], [b"S"])


class Freezer:
    def __init__(self) -> None:
        # While it is frozen, the processes that had been stopped already, as by Ctrl-Z.
        self.stopped_before: set[str] | None = None

    async def freeze(self, channel: Channel) -> None:
        if self.stopped_before is None:
            found, due = oldest_first(), monotonic() + ORDERLY_S
            self.stopped_before = {pid for pid, fields in found if fields[STATE] == STOPPED}
            for pid, fields in found:
                processes.send(int(pid), kernel.SIGSTOP)
                while fields[TERMINAL] != b"0" and is_awake(pid) and monotonic() < due:
                    sleep(0.001)
        self.keep()
        await channel.reply()

    def keep(self) -> None:
        """A process may have been started since, or have had a timer wake it."""
        if self.stopped_before is not None:
            processes.pause_others()

    async def thaw(self, channel: Channel) -> None:
        if self.stopped_before is not None:
            for pid, _ in reversed(oldest_first()):
                if pid not in self.stopped_before:
                    processes.send(int(pid), kernel.SIGCONT)
        self.stopped_before = None
        await channel.reply()
