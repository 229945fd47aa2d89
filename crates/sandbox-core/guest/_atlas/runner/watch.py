"""Follows one run from the outside: hands it over, moves its output, and keeps its deadline."""

from __future__ import annotations

import os
import select
from time import monotonic

from _atlas import kernel
from _atlas.runner import protocol
from _atlas.runner.output import Output
from _atlas.worker import main as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _atlas.runner.child import Child, Signals
    from _atlas.runner.host import Host
    from _atlas.runner.meters import Meters

# A step that is told to stop is told again at this interval, and killed after so many times.
INTERRUPT_INTERVAL_S = 0.25
INTERRUPTS = 4
# After a small read, output is left to gather, or a flood of prints costs a wake-up for each.
GATHER_MS = 2
MEMORY_INTERVAL_S = 0.05
# Past this backlog the code waits for a host that is reading, and not for one that has stopped.
MAX_BACKLOG = 1 << 20
HOST_STOPPED_AFTER_S = 0.1


class Watch:
    def __init__(
        self,
        host: Host,
        child: Child,
        signals: Signals,
        meters: Meters,
        buffer: memoryview,
        order: protocol.Order,
    ) -> None:
        self.host = host
        self.child = child
        self.signals = signals
        self.meters = meters
        self.buffer = buffer
        self.order = order
        self.wrote_at = now = monotonic()
        self.deadline = now + order.load_time
        self.next_look = now + MEMORY_INTERVAL_S
        # What the worker says that the code ended with, if the worker lives on.
        self.exit_code: int | None = None
        self.is_loaded = False
        # The worker loaded a long request, and was then told not to run it.
        self.was_cancelled = False
        self.started_at: float | None = None
        self.timed_out = False
        self.interrupts = 0

    def hand_over(self) -> bool:
        """Passes the request on. Returns False if it was cancelled before the worker saw any."""
        data = self.host.receive()
        left = self.order.worker_bytes - len(data)
        self.deadline = monotonic() + self.order.load_time
        is_wanted = is_taken = not self.host.has_interrupted
        is_slow = is_wanted and self.order.worker_bytes > worker.QUICK_TO_LOAD
        if is_slow:
            kernel.signal_all(kernel.SIGCONT)
        self.host.resumes_others = is_slow
        # It is read to its end even if the worker does not take it.
        while True:
            is_taken = is_taken and self._give(data)
            if not left:
                break
            asked_at = monotonic()
            data = self.host.receive()
            self.deadline += monotonic() - asked_at
            left -= len(data)
        self.host.resumes_others = False
        if is_wanted and not is_slow:
            # The pipe holds all of a short request, so the worker is woken only once.
            kernel.signal_all(kernel.SIGCONT)
            self._start_clock()
        return is_wanted

    def _give(self, data: bytes | memoryview) -> bool:
        while data:
            try:
                data = data[os.write(self.child.requests, data) :]
            except BlockingIOError:
                if not self._await_room():
                    return False
            except BrokenPipeError:
                return False
        return True

    def _await_room(self) -> bool:
        events = select.poll()
        events.register(self.child.requests, select.POLLOUT)
        events.register(self.host.link.reader.fd, 0)
        if any(fd != self.child.requests for fd, _ in events.poll(50)):
            os._exit(0)
        self._look_at_memory()
        return self.child.wait_status is None and monotonic() < self.deadline

    def _start_clock(self) -> None:
        self.started_at = monotonic()
        self.deadline = self.started_at + self.order.timeout

    def is_running(self) -> bool:
        return self.child.wait_status is None and self.exit_code is None

    def follow(self) -> None:
        """Returns when the worker has ended, is done, or has to be killed."""
        host, child, order, link = self.host, self.child, self.order, self.host.link
        # Made only now, while the worker is waking up.
        self.stdout = Output(host, child.stdout, protocol.STDOUT, order.keep_bytes)
        self.stderr = Output(host, child.stderr, protocol.STDERR, order.keep_bytes)
        outputs = {self.stdout.fd: self.stdout, self.stderr.fd: self.stderr}
        control, everything = select.poll(), select.poll()
        for fd in (link.reader.fd, self.signals.child_ended, self.child.marks):
            control.register(fd, select.POLLIN)
            everything.register(fd, select.POLLIN)
        for fd in outputs:
            everything.register(fd, select.POLLIN)
        if self.started_at is None:
            everything.register(self.signals.worker_loaded, select.POLLIN)
        gathering = True
        self._hear_host()
        while self.is_running():
            left_ms = max(0.0, min(self.deadline, self._look_at_memory()) - monotonic()) * 1000
            if gathering and self.started_at is not None:
                ready = control.poll(GATHER_MS)
            else:
                is_backed_up = self._pass_output_on()
                ready = self._poll(control if is_backed_up else everything, left_ms)
            gathering = False
            for fd, _ in ready:
                if fd in outputs:
                    count = outputs[fd].pump(self.buffer)
                    if count == 0:
                        everything.unregister(fd)
                    gathering |= 0 < (count or 0) < len(self.buffer) // 4
                elif fd == link.reader.fd:
                    link.read()
                    self._hear_host()
                elif fd == self.signals.child_ended:
                    kernel.take_signals(fd)
                    self.child.reap()
                elif fd == self.signals.worker_loaded:
                    everything.unregister(fd)
                    self._let_start()
                elif fd == self.child.marks and not self._hear_worker():
                    control.unregister(fd)
                    everything.unregister(fd)
            if self.is_running() and monotonic() >= self.deadline:
                self.timed_out = self.timed_out or not self.interrupts
                if self.started_at is None or not self._interrupt():
                    break
        if self.started_at is not None:
            self.is_loaded |= kernel.take_signals(self.signals.worker_loaded)

    def _poll(self, events: select.poll, left_ms: float) -> list[tuple[int, int]]:
        """Also wakes when the host can take more of what is queued for it."""
        writer = self.host.link.writer
        if not writer.queued:
            return events.poll(left_ms)
        events.register(writer.fd, select.POLLOUT)
        ready = events.poll(left_ms)
        events.unregister(writer.fd)
        return ready

    def _pass_output_on(self) -> bool:
        """Writes what the host will take, and tells whether the code should wait for it."""
        writer = self.host.link.writer
        if writer.write():
            self.wrote_at = monotonic()
        if not self.stdout.held and not self.stderr.held:
            return False
        self.stdout.catch_up()
        self.stderr.catch_up()
        is_reading = monotonic() < self.wrote_at + HOST_STOPPED_AFTER_S
        return is_reading and self.stdout.backlog() + self.stderr.backlog() > MAX_BACKLOG

    def _look_at_memory(self) -> float:
        """Returns the time of the next look."""
        if monotonic() >= self.next_look:
            self.meters.end_starvation()
            # Another thread of ours, if the image has started one, may have taken the signal.
            self.child.reap()
            self.next_look = monotonic() + MEMORY_INTERVAL_S
        return self.next_look

    def _let_start(self) -> None:
        """Answers a worker that has loaded a long request."""
        self.is_loaded = kernel.take_signals(self.signals.worker_loaded)
        if self.host.has_interrupted:
            self.was_cancelled = True
            self._give(worker.NEVER_MIND)
        else:
            self._give(worker.GO)
            self._start_clock()

    def _hear_host(self) -> None:
        self.host.hear()
        if self.host.has_interrupted and self.started_at is not None and not self.interrupts:
            self._interrupt()

    def _hear_worker(self) -> bool:
        """Returns False once the worker can say no more."""
        try:
            marks = os.read(self.child.marks, 64)
        except BlockingIOError:
            return True
        if marks[-2:-1] == worker.DONE and not self.order.lifetime.is_wiped:
            self.exit_code = marks[-1]
        return bool(marks)

    def _interrupt(self) -> bool:
        if not self.order.lifetime.is_step or self.interrupts == INTERRUPTS:
            return False
        if self.child.wait_status is None:
            os.kill(self.child.pid, kernel.SIGINT)
        self.interrupts += 1
        self.deadline = monotonic() + INTERRUPT_INTERVAL_S
        return True
