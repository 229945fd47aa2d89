"""The commands that the host has started: their deadlines, their signals and their exits."""

from __future__ import annotations

import errno
import os
from time import monotonic

from _atlas import kernel, processes
from _atlas.workspace import loop, spawning
from _atlas.workspace.channel import ENTRY, Channel, Closed, channels
from _atlas.workspace.output import Output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _atlas.workspace.resources import Resources

# How many background commands are remembered after they and their output have ended.
MAX_ENDED = 32
MAX_TITLE_CHARS = 200
# Each write to the host wakes three processes, which take the CPUs from a command that is about to
# end. So for this long, all that a foreground command has to say is left to gather.
GATHER_S = 0.005
END_OF_FILE = b"\x04"
INFINITY = float("inf")
# Finding a session's processes takes a descriptor, and calls may have taken all the others.
_spare = [os.dup(kernel.PROC)]


class Command:
    def __init__(
        self, pid: int, session: int, outputs: list[int], title: str, counts: tuple[int, int]
    ) -> None:
        self.pid = pid
        # A first process that does not lead its session may go on to make one of its own.
        self.leaders = {session, pid}
        self.outputs = [Output(fd) for fd in outputs]
        self.title = title
        self.counts_before = counts
        self.began = monotonic()
        self.timed_out = False
        # The fields of `Observed` in `workspace/exit.rs`, once its first process has ended.
        self.exit: dict[str, object] | None = None

    def has_ended(self) -> bool:
        return self.exit is not None and all(output.has_ended for output in self.outputs)

    def signal(self, number: int) -> None:
        # A process that has only just been forked has no group yet.
        reached = [processes.signal_group(leader, number) for leader in self.leaders]
        if not any(reached) and self.exit is None:
            os.kill(self.pid, number)
        if number == kernel.SIGKILL:
            os.close(_spare.pop())
            try:
                for leader in self.leaders:
                    processes.kill_session(leader)
            finally:
                _spare.append(os.dup(kernel.PROC))

    async def feed(self, channel: Channel, fd: int, is_terminal: bool) -> None:
        os.set_blocking(fd, False)
        try:
            await channel.copy_to(fd, is_abandoned=self.has_ended)
            if is_terminal and channel.is_finished:
                os.write(fd, END_OF_FILE)
        except (OSError, Closed):  # The command has stopped reading.
            pass
        os.close(fd)
        channel.close()

    async def report(self, channel: Channel, streams: list[int], stops_at_exit: bool) -> None:
        """Gives the output to its lanes, and the exit to this one."""
        positions = [output.start for output in self.outputs]
        for index, number in enumerate(streams):
            if (stream := channels.get(number)) and index < len(self.outputs):
                self.outputs[index].add_reader(stream, stops_at_exit)
            elif stream:
                stream.close()
        await channel.reply(pid=self.pid, positions=[*positions, 0][:2])
        await loop.until(lambda: self.exit is not None or channel.is_closed)
        await channel.reply(**self.exit or {})


class Commands:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.all: dict[int, Command] = {}
        self.deadlines: dict[Command, float] = {}
        self.ended: list[Command] = []
        self.has_children = False
        self.gathers_until = 0.0
        self.spawner = spawning.Spawner(resources)

    async def spawn(
        self,
        channel: Channel,
        program: dict[str, Any],
        folder: str,
        env: dict[str, str],
        terminal: dict[str, int] | None,
        timeout_ms: int | None,
        is_foreground: bool,
        leads_session: bool,
        stdin: int | None,
        outputs: list[int],
    ) -> None:
        if channel.is_closed:
            return
        counts, source = self.resources.counts(), channels.get(stdin or 0)
        pid, session, streams = self.spawner.start(
            program, folder, env, terminal, source is not None, leads_session
        )
        title = program.get("script") or " ".join(program.get("words", ["python"]))
        command = Command(pid, session, streams.outputs, title[:MAX_TITLE_CHARS], counts)
        self.all[pid] = command
        self.has_children = True
        if is_foreground and source is None and not self.deadlines:
            self.gathers_until = command.began + GATHER_S
        if timeout_ms is not None:
            self.deadlines[command] = command.began + timeout_ms / 1000
        if source and streams.stdin is not None:
            loop.start(command.feed(source, streams.stdin, terminal is not None))
        elif streams.stdin is not None:
            os.close(streams.stdin)
        loop.start(self._forget_in_time(command, is_foreground))
        try:
            await command.report(channel, outputs, stops_at_exit=is_foreground)
        finally:
            # A context's worker must not outlive its supervisor.
            if (is_foreground and command.exit is None) or program["type"] == "context":
                command.signal(kernel.SIGKILL)

    async def _forget_in_time(self, command: Command, at_once: bool) -> None:
        await loop.until(command.has_ended)
        if not at_once:
            self.ended.append(command)
            if len(self.ended) <= MAX_ENDED:
                return
            command = self.ended.pop(0)
        if self.all.get(command.pid) is command:
            del self.all[command.pid]

    def _find(self, pid: int) -> Command:
        if pid not in self.all:
            raise OSError(errno.ESRCH, "")
        return self.all[pid]

    async def attach(self, channel: Channel, pid: int, outputs: list[int]) -> None:
        await self._find(pid).report(channel, outputs, stops_at_exit=False)

    async def describe_all(self, channel: Channel) -> None:
        for command in list(self.all.values()):
            fields = {"pid": command.pid, "title": command.title, "exit": command.exit}
            await channel.send(ENTRY, fields)
        await channel.reply()

    async def signal(self, channel: Channel, pid: int, number: int) -> None:
        # One that has been forgotten has ended, which is what most signals are for.
        if command := self.all.get(pid):
            command.signal(number)
        await channel.reply()

    async def resize(self, channel: Channel, pid: int, columns: int, rows: int) -> None:
        terminal = self._find(pid).outputs[0]
        if not terminal.has_ended:
            spawning.resize(terminal.fd, columns, rows)
        await channel.reply()

    async def kill_all(self, channel: Channel) -> None:
        processes.kill_others()
        await loop.until(lambda: not self.has_children or not processes.kill_others())
        await channel.reply()

    def next_deadline(self) -> float:
        return min(self.deadlines.values(), default=INFINITY)

    def kill_overdue(self, now: float) -> None:
        for command in [command for command, due in self.deadlines.items() if due <= now]:
            del self.deadlines[command]
            command.timed_out = True
            command.signal(kernel.SIGKILL)

    def reap(self) -> None:
        """Collects the dead, orphans too, who would otherwise use up the process limit."""
        # A fork bomb makes them as fast as they are collected. Each raises the signal again.
        for _ in range(self.resources.pids):
            pid, status, _ = kernel.wait_for_any(os.WNOHANG)
            if pid <= 0:
                self.has_children = pid == 0
                return
            if (command := self.all.get(pid)) and command.exit is None:
                self._record_exit(command, status)

    def _record_exit(self, command: Command, status: int) -> None:
        self.deadlines.pop(command, None)
        self.gathers_until = 0.0
        for output in command.outputs:
            output.mark_exit()
        before, now = command.counts_before, self.resources.counts()
        strayed, was_refused = self.resources.strays.news()
        command.exit = {
            "wait_status": status,
            "timed_out": command.timed_out,
            "printed": [*(output.end for output in command.outputs), 0][:2],
            "duration_us": int((monotonic() - command.began) * 1e6),
            "out_of_memory": now[0] > before[0],
            "full_of_files": now[0] > before[0] and not self.resources.has_room_for_files(),
            "out_of_processes": now[1] > before[1],
            "strayed": strayed,
            "was_refused": was_refused,
            "full_folders": self.resources.full_folders(),
        }
