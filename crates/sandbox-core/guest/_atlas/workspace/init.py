"""PID 1: gives each of the host's requests a task, and keeps the time limits between them."""

from __future__ import annotations

import gc
import os
import select
from time import monotonic

from _atlas import SCRATCH, fonts, kernel, plain, trust
from _atlas.link import frames
from _atlas.runner import shield
from _atlas.workspace import loop
from _atlas.workspace.channel import FAILURE, Channel, Closed, channels
from _atlas.workspace.commands import Commands
from _atlas.workspace.files import Files
from _atlas.workspace.freezer import Freezer
from _atlas.workspace.ports import connect, listen
from _atlas.workspace.resources import Resources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any

    from _atlas.link.handshake import Handshake
    from _atlas.link.lanes import Link


def main(handshake: Handshake) -> None:
    settings = handshake.settings
    os.chdir(SCRATCH)
    fonts.copy_cache()
    os.chdir(handshake.folders[0])
    kernel.drop_empty_variables()
    shield.install()
    init = Init(handshake.link, Resources(handshake.folders, settings), settings["idle_s"])
    # A command's child then touches fewer of our pages before it starts its program.
    gc.freeze()
    handshake.answer()
    init.serve()


async def take_trust(channel: Channel, path: str, pem: str) -> None:
    trust.install(path, pem.encode())
    await channel.reply()


class Init:
    def __init__(self, link: Link, resources: Resources, idle_s: int) -> None:
        self.link = link
        self.resources = resources
        self.idle_s = idle_s
        self.heard_at = self.next_look = monotonic()
        self.is_gathering = False
        # PID 1 is immune to every signal that it has no handler for, so it must have none.
        kernel.drop_interrupt_handler()
        self.child_ended = kernel.signal_descriptor(kernel.SIGCHLD)
        self.commands = commands = Commands(resources)
        self.freezer = Freezer()
        files = Files(resources)
        # Each takes its request's channel, and the fields of `Order` in `workspace/order.rs`.
        self.handlers: dict[str, Callable[..., Awaitable[None]]] = {
            "spawn": commands.spawn,
            "attach": commands.attach,
            "commands": commands.describe_all,
            "signal": commands.signal,
            "resize": commands.resize,
            "kill_all": commands.kill_all,
            "freeze": self.freezer.freeze,
            "thaw": self.freezer.thaw,
            "read": files.read,
            "write": files.write,
            "list": files.list,
            "stat": files.stat,
            "make_dir": files.make_dir,
            "symlink": files.symlink,
            "rename": files.rename,
            "remove": files.remove,
            "connect": connect,
            "listen": listen,
            "trust": take_trust,
        }

    def serve(self) -> None:
        is_busy = False
        while True:
            ready = self._wait(0 if is_busy else self._next_duty() - monotonic())
            if self.link.reader.fd in ready:
                self._hear_host()
            if self.child_ended in ready:
                kernel.take_signals(self.child_ended)
                self.commands.reap()
            is_busy = loop.run_ready(ready, must_stop=self._is_jammed)
            self._keep_limits()
            self.is_gathering = monotonic() < self.commands.gathers_until
            is_busy |= not self.is_gathering and self.link.writer.write()

    def _is_jammed(self) -> bool:
        """A task may put frames that cannot wait for room, so none runs while there is little."""
        return self.link.writer.room() < -self.link.max_payload

    def _wait(self, seconds: float) -> dict[int, int]:
        wanted = {} if self._is_jammed() else loop.wanted_events()
        wanted[self.link.reader.fd] = wanted[self.child_ended] = select.POLLIN
        if self.link.writer.queued and not self.is_gathering:
            wanted[self.link.writer.fd] = select.POLLOUT
        events = select.poll()
        for fd, mask in wanted.items():
            events.register(fd, mask)
        return dict(events.poll(max(0.0, seconds) * 1000))

    def _next_duty(self) -> float:
        if self.is_gathering:
            return self.commands.gathers_until
        if not self.commands.has_children:
            return self.heard_at + self.idle_s
        return min(self.next_look, self.commands.next_deadline())

    def _keep_limits(self) -> None:
        now = monotonic()
        self.commands.kill_overdue(now)
        if now >= self.next_look:
            self.next_look = now + self.resources.look()
            self.freezer.keep()
        # A remote host can vanish without closing anything.
        if now >= self.heard_at + self.idle_s:
            os._exit(0)

    def _hear_host(self) -> None:
        self.heard_at, self.commands.gathers_until = monotonic(), 0.0
        self.link.read()
        while frame := self.link.next_frame():
            kind, lane, payload = frame
            if kind != frames.OPEN:
                channels[lane.number].hear(kind, payload)
                continue
            channel, header = Channel(lane), plain.loads(payload)
            # A stream waits for the request that names it.
            if header["type"] != "stream":
                loop.start(self._answer(channel, header))

    async def _answer(self, channel: Channel, header: dict[str, Any]) -> None:
        try:
            try:
                # For a ping, closing the lane is all.
                if header["type"] == "order":
                    order = await channel.receive_json(header["bytes"])
                    self.resources.enter_workdir()
                    await self.handlers[order.pop("type")](channel, **order)
            except OSError as error:
                await channel.send(FAILURE, {"errno": error.errno or 0})
        except Closed:
            pass
        channel.close()
