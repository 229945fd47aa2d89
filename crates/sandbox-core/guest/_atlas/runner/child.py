"""The supervisor's handle on its worker, and on the processes that the worker starts."""

from __future__ import annotations

import gc
import os
import select

from _atlas import kernel, processes
from _atlas.runner.output import Unheard
from _atlas.worker.mailbox import Mailbox
from _atlas.worker.main import FAILED, LOADED, Worker


class Signals:
    """Descriptors for the two signals that the supervisor listens for."""

    def __init__(self) -> None:
        # PID 1 is immune to every signal that it has no handler for, so it must have none.
        kernel.drop_interrupt_handler()
        kernel.ignore_child_stops()
        self.child_ended = kernel.signal_descriptor(kernel.SIGCHLD)
        self.worker_loaded = kernel.signal_descriptor(LOADED)


class Child:
    """A worker, forked before its request exists."""

    def __init__(self, worker: Worker, figure_bytes: int) -> None:
        self.mailbox = Mailbox(figure_bytes)
        requests, self.requests = os.pipe()
        self.marks, marks = os.pipe()
        self.stdout, stdout = os.pipe()
        self.stderr, stderr = os.pipe()
        self.fds = [self.requests, self.marks, self.stdout, self.stderr]
        self.unheard = {self.stdout: Unheard(), self.stderr: Unheard()}
        self.wait_status: int | None = None
        # Whether code of a caller has run in it.
        self.is_used = False
        # Whether it has served before, and so waits stopped for its next request.
        self.was_kept = False
        self.peak_kib = 0
        self.status = -1
        # The worker's collections then skip all that it inherits, and leave those pages shared.
        gc.freeze()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                worker.main(self.mailbox, requests, marks, stdout, stderr)
            finally:
                os._exit(FAILED)
        self.mailbox.keep_from_children()
        for fd in (requests, marks, stdout, stderr):
            os.close(fd)
        for fd in self.fds:
            os.set_blocking(fd, False)

    def gather_until(self, wanted: int) -> None:
        """Until that can be read. What runs on between steps must not wait on a full pipe."""
        events = select.poll()
        for fd in (wanted, *self.unheard):
            events.register(fd, select.POLLIN)
        while wanted not in (ready := dict(events.poll())):
            for fd in ready:
                if not self.unheard[fd].read(fd):
                    events.unregister(fd)

    def reap(self, flags: int = os.WNOHANG) -> None:
        """Collects the dead, orphans too, who would otherwise use up the process limit."""
        while self._collect(flags):
            pass

    def _collect(self, flags: int) -> bool:
        pid, status, peak_kib = kernel.wait_for_any(flags)
        if pid <= 0:
            return False
        self.peak_kib = max(self.peak_kib, peak_kib)
        if pid == self.pid:
            self.wait_status = status
        return True

    def kill_all(self) -> bool:
        """Ends every process but the supervisor, and tells whether any outlived the worker."""
        self.reap()
        if self.wait_status is None:
            processes.pause_others()
            os.kill(self.pid, kernel.SIGKILL)
            while self.wait_status is None:
                self._collect(0)
            self.reap()
        any_left = processes.kill_others()
        if any_left:
            self.reap(flags=0)
        return any_left

    def read_status(self) -> bytes:
        """The kernel's table on the worker, or nothing if that has ended."""
        if self.wait_status is not None:
            return b""
        if self.status < 0:
            self.status = os.open(f"{self.pid}/status", os.O_RDONLY, dir_fd=kernel.PROC)
            self.fds.append(self.status)
        return os.pread(self.status, 4096, 0)

    def take_peak_bytes(self) -> int:
        self.peak_kib = max(self.peak_kib, int(kernel.field(self.read_status(), b"VmHWM:") or 0))
        peak, self.peak_kib = self.peak_kib * 1024, 0
        return peak

    def begin_anew(self, is_used: bool) -> None:
        """Forgets the last step's mail, and its peak of memory."""
        self.is_used, self.was_kept = is_used, True
        self.mailbox.clear()
        kernel.adjust(f"{self.pid}/clear_refs", b"5")

    def close(self) -> None:
        for fd in self.fds:
            os.close(fd)
