"""Follows one run from the outside: hands it over, moves its output, and keeps its deadline."""

from __future__ import annotations

import os
import select
from time import monotonic

from _atlas import kernel
from _atlas.link import wire
from _atlas.runner.output import Output
from _atlas.worker import main as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _atlas.runner.child import Child
    from _atlas.runner.meters import Meters

# A step that is told to stop is told again at this interval, and killed after so many times.
INTERRUPT_INTERVAL_S = 0.25
INTERRUPTS = 4
# After a small read, output is left to gather, or a flood of prints costs a wake-up for each.
GATHER_MS = 2
MEMORY_INTERVAL_S = 0.05


class Order:
    """The supervisor's part of a request. The code and its input go to the worker unread."""

    def __init__(self, payload: memoryview) -> None:
        self.lifetime, self.program, *numbers = bytes(payload).decode().split()
        timeout_ms, load_ms, self.keep, self.size, self.files, self.room, contents = map(
            int, numbers
        )
        self.slow_to_load = self.size > worker.QUICK_TO_LOAD
        self.timeout = timeout_ms / 1000
        self.load_time = load_ms / 1000
        self.contents = bool(contents)


class Watch:
    def __init__(
        self,
        host: wire.Host,
        child: Child,
        signals: int,
        meters: Meters,
        buffer: memoryview,
        order: Order,
    ) -> None:
        self.host = host
        self.child = child
        self.signals = signals
        self.meters = meters
        self.buffer = buffer
        self.order = order
        self.stdout = Output(host, child.stdout, (wire.STDOUT, wire.STDOUT_TAIL), order.keep)
        self.stderr = Output(host, child.stderr, (wire.STDERR, wire.STDERR_TAIL), order.keep)
        self.deadline = monotonic() + order.load_time
        self.exit_code: int | None = None
        self.next_look = monotonic() + MEMORY_INTERVAL_S
        self.started_at: float | None = None
        self.timed_out = False
        self.interrupts = 0

    def hand_over(self) -> None:
        """Passes the request on. It is read to its end even if the worker does not take it."""
        left, taking = self.order.size, True
        if self.order.slow_to_load:
            kernel.signal_all(kernel.SIGCONT)
        while left:
            _, data = self.host.receive()
            left -= len(data)
            while data and taking:
                try:
                    data = data[os.write(self.child.requests, data) :]
                except BlockingIOError:
                    taking = self._await_room()
                except BrokenPipeError:
                    taking = False
        if not self.order.slow_to_load:
            # The pipe holds all of a short request, so the worker is woken only once.
            kernel.signal_all(kernel.SIGCONT)
            self._start_clock()

    def _start_clock(self) -> None:
        self.started_at = monotonic()
        if not self.interrupts:
            self.deadline = self.started_at + self.order.timeout

    def is_running(self) -> bool:
        return self.child.wait_status is None and self.exit_code is None

    def _await_room(self) -> bool:
        events = select.poll()
        events.register(self.child.requests, select.POLLOUT)
        events.register(self.host.reader, 0)
        if any(fd == self.host.reader for fd, _ in events.poll(50)):
            os._exit(0)
        self._look_at_memory()
        self.child.reap()
        return self.child.wait_status is None and monotonic() < self.deadline

    def follow(self) -> None:
        """Returns when the worker has ended, is done, or has to be killed."""
        outputs = {self.stdout.fd: self.stdout, self.stderr.fd: self.stderr}
        control, everything = select.poll(), select.poll()
        for fd in (self.host.reader, self.signals, self.child.marks):
            control.register(fd, select.POLLIN)
            everything.register(fd, select.POLLIN)
        for fd in outputs:
            everything.register(fd, select.POLLIN)
        gathering = True
        while self.is_running():
            if self.host.has_unread():
                self._hear_host()
            left = min(self.deadline, self._look_at_memory()) - monotonic()
            if gathering:
                ready = control.poll(GATHER_MS)
                gathering = False
            else:
                self.host.flush()
                ready = everything.poll(max(0.0, left) * 1000)
            for fd, _ in ready:
                if fd == self.signals:
                    os.read(fd, 4096)
                    self.child.reap()
                elif fd == self.host.reader:
                    self._hear_host()
                elif fd == self.child.marks:
                    if not self._hear_worker():
                        control.unregister(fd)
                        everything.unregister(fd)
                elif (count := outputs[fd].pump(self.buffer)) == 0:
                    everything.unregister(fd)
                elif count and count < wire.CHUNK // 4:
                    gathering = True
            if self.is_running() and monotonic() >= self.deadline:
                self.timed_out = self.timed_out or not self.interrupts
                if not self._interrupt():
                    return
        if self.started_at is None:
            self._hear_worker()

    def _look_at_memory(self) -> float:
        """Returns the time of the next look."""
        if monotonic() >= self.next_look:
            self.meters.end_starvation()
            self.next_look = monotonic() + MEMORY_INTERVAL_S
        return self.next_look

    def _hear_host(self) -> None:
        kind, _ = self.host.receive()
        if kind == wire.INTERRUPT and not self.interrupts:
            self._interrupt()

    def _hear_worker(self) -> bool:
        try:
            marks = os.read(self.child.marks, 64)
        except BlockingIOError:
            return True
        if marks.startswith(worker.STARTED) and self.started_at is None:
            self._start_clock()
        if marks[-2:-1] == worker.DONE and self.order.lifetime != "reuse":
            self.exit_code = marks[-1]
        return bool(marks)

    def _interrupt(self) -> bool:
        if self.order.lifetime != "step" or self.interrupts == INTERRUPTS:
            return False
        if self.child.wait_status is None:
            os.kill(self.child.pid, kernel.SIGINT)
        self.interrupts += 1
        self.deadline = monotonic() + INTERRUPT_INTERVAL_S
        return True
