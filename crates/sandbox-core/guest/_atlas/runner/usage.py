"""What the code uses in one run, seen from outside: CPU time, memory, and waits for a CPU."""

from __future__ import annotations

import os
from time import monotonic, monotonic_ns, process_time

from _atlas import kernel, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from _atlas.runner.child import Child
    from _atlas.runner.meters import Meters

# Looks come at odd times between these, so that the code cannot keep in step with them.
LEAST_INTERVAL_US, MOST_INTERVAL_US = 5_000, 15_000
# With many processes they come more seldom, and so take no more than a part in this many.
COST_DIVISOR = 25
# The kernel's count of resident pages is off by some for each CPU.
PEAK_SLACK = 4 << 20


def interval() -> float:
    return (LEAST_INTERVAL_US + monotonic_ns() % (MOST_INTERVAL_US - LEAST_INTERVAL_US)) / 1e6


class Usage:
    """Is made when the code's clock starts."""

    def __init__(self, meters: Meters, child: Child) -> None:
        self.meters = meters
        self.child = child
        self.cpu_before = meters.cpu_us()
        self.own_cpu_before = process_time()
        self.began = self.looked_at = monotonic()
        self.next_look = self.began + interval()
        # For how long any thread could have run, and the CPU time that all of those could have had.
        self.runnable_s = self.wanted_s = 0.0
        # For how long the code's output had nowhere to go.
        self.held_up_s = 0.0
        self.worker_peak = self.others_peak = 0

    def cpu_us(self) -> int:
        return max(0, self.meters.cpu_us() - self.cpu_before)

    def waited_s(self) -> float:
        """The wall time that the code would have saved on a machine with nothing else to do."""
        # The code can keep us busy, and the time that we take then is no want of a CPU.
        given_s = self.cpu_us() / 1e6 + process_time() - self.own_cpu_before
        denied = max(0.0, 1 - given_s / self.wanted_s) if self.wanted_s else 0.0
        return self.runnable_s * denied + self.held_up_s

    def look(self, is_held_up: bool, deadline: float) -> None:
        cost_before, now = process_time(), monotonic()
        passed, self.looked_at = now - self.looked_at, now
        worker, runnable, allowed = str(self.child.pid), 0, 0
        is_alone = self.meters.last_pid() == self.child.pid
        for pid in [worker] if is_alone else processes.others():
            # Beside many busy processes we get little CPU, and a whole look would take seconds.
            if runnable >= self.meters.cpus and monotonic() >= deadline:
                break
            for status in self._threads(pid, is_alone):
                if kernel.field(status, b"State:") == b"R":
                    runnable += 1
                    allowed |= int(
                        kernel.field(status, b"Cpus_allowed:").replace(b",", b"") or b"1", 16
                    )
                peak = int(kernel.field(status, b"VmHWM:") or 0) * 1024
                if pid == worker:
                    self.worker_peak = max(self.worker_peak, peak)
                else:
                    self.others_peak = max(self.others_peak, peak)
                if peak and runnable >= self.meters.cpus:
                    break
        if runnable:
            self.runnable_s += passed
            self.wanted_s += passed * min(runnable, allowed.bit_count(), self.meters.cpus)
        elif is_held_up:
            self.held_up_s += passed
        self.next_look = now + max(interval(), COST_DIVISOR * (process_time() - cost_before))

    def _threads(self, pid: str, is_alone: bool) -> Iterator[bytes]:
        if is_alone:
            yield self.child.read_status()
            return
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:
            return
        for thread in threads:
            yield kernel.read(f"{pid}/task/{thread}/status", under=kernel.PROC)

    def peak_bytes(self) -> int:
        """The largest resident size of any one process.

        A process can reset the kernel's record of its peak, or end without passing it on. If we saw
        more than the record now says, only the container's own peak is known not to be too low.
        """
        recorded = self.child.take_peak_bytes()
        if self.child.wait_status is None:  # Its children's records come to us only when it ends.
            recorded = max(recorded, self.others_peak)
        seen = max(self.worker_peak, self.others_peak)
        if seen > recorded + PEAK_SLACK:
            return max(seen, self.meters.memory_peak.read())
        return max(seen, recorded)
