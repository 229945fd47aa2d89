"""PID 1: takes requests from the host, has a worker run each, and reports what it observed.

It never runs the code, and holds a run's data only in memory that its workers do not inherit.
"""

from __future__ import annotations

import os
import select
import sys
from time import monotonic

from _atlas import SCRATCH, kernel, plain
from _atlas.link import confinement, wire
from _atlas.runner import preload, scratch
from _atlas.runner.child import Child
from _atlas.runner.meters import Meters
from _atlas.runner.watch import Order, Watch
from _atlas.worker import main as worker


def main() -> None:
    kernel.set_dumpable(False)
    host = wire.Host(os.dup(0), os.dup(1))
    # From here on a stray print goes to the host's diagnostics, and not into a frame.
    os.dup2(2, 1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)

    _, hello = host.receive()
    ahead_of_time, pooled, reuse, capacity, memory, idle_s = map(int, bytes(hello).split())
    facts = plain.dumps(confinement.observe())
    # Anywhere else, signalling "every process" would reach processes that are not ours.
    if os.getpid() != 1:
        host.send(wire.READY, facts)
        host.flush()
        sys.exit(1)
    worker.prepare()
    preload.load(common=bool(ahead_of_time), own=bool(pooled))
    os.chdir(SCRATCH)
    supervisor = Supervisor(host, Meters(memory), capacity, bool(reuse))
    if ahead_of_time and not reuse:
        supervisor.rehearse()
    host.send(wire.READY, facts)
    supervisor.serve(idle_s)


class Supervisor:
    def __init__(self, host: wire.Host, meters: Meters, capacity: int, reuse: bool) -> None:
        self.host = host
        self.capacity = capacity
        self.scratch = scratch.Scratch(host, capacity)
        self.signals = kernel.child_signals()
        self.meters = meters
        self.buffer = memoryview(kernel.private_buffer(wire.CHUNK))
        self.baseline = None
        if reuse:
            from _atlas.runner import residue

            self.baseline = residue.Baseline()
        self.counts = self.meters.counts()
        worker.remember_modules()
        self.child = Child(capacity)

    def rehearse(self) -> None:
        """Goes through a run of our own. After a fork, the first write to each page is a fault."""
        host, streams = self.host, (self.host.reader, self.host.writer)
        host.reader, host.writer = os.pipe()
        host.send(wire.REQUEST, worker.REHEARSAL)
        host.flush()
        order = f"rehearsal main.py 60000 60000 1000 {len(worker.REHEARSAL)} 0 0 1"
        self.run(Order(memoryview(order.encode())))
        os.close(host.reader)
        os.close(host.writer)
        host.reader, host.writer = streams
        os.unlink("main.py")

    def serve(self, idle_s: int) -> None:
        requests = select.poll()
        requests.register(self.host.reader, select.POLLIN)
        while True:
            self.host.flush()
            # A remote host can vanish without closing anything.
            if not self.host.has_unread() and not requests.poll(idle_s * 1000):
                os._exit(0)
            kind, payload = self.host.receive()
            if kind == wire.PING:
                self.host.send(wire.PONG)
            elif kind == wire.FETCH:
                self.scratch.fetch(bytes(payload))
            elif kind == wire.RUN:
                self.run(Order(payload))

    def run(self, order: Order) -> None:
        child = self.child
        self.scratch.program = order.program.encode()
        watch = Watch(self.host, child, self.signals, self.meters, self.buffer, order)
        refused = self.scratch.receive(order.files, order.room) if order.files else None
        if refused:
            self.refuse(order, refused)
            return
        cpu_before = self.meters.cpu_us()
        watch.hand_over()
        watch.follow()
        ended_at = monotonic()

        worker_kept = watch.exit_code is not None and order.lifetime != "once"
        ended_by_itself = not watch.is_running()
        # A worker that is done and started nothing else is waiting on its pipe. Dealing with it
        # would take as long again as a short run, so that comes after the reply.
        is_idle = watch.exit_code is not None and self.meters.last_pid() == child.pid
        left_running = False
        if worker_kept and not is_idle:
            kernel.signal_all(kernel.SIGSTOP)
        elif not is_idle:
            left_running = child.kill_all() and ended_by_itself
        wait_status = child.wait_status
        if watch.exit_code is not None and not worker_kept:
            wait_status = watch.exit_code << 8
        before = self.counts
        self.counts = self.meters.counts()
        end: dict[str, object] = {
            "wait_status": wait_status,
            "started": child.mailbox.used() > 0,
            "timed_out": watch.timed_out,
            "duration_us": int((ended_at - (watch.started_at or ended_at)) * 1e6),
            "cpu_us": self.meters.cpu_us() - cpu_before,
            "peak_bytes": child.take_peak_bytes(),
            "oom_kills": self.counts[0] - before[0],
            "forks_refused": self.counts[1] - before[1],
            "left_running": left_running,
            "scratch_full": scratch.free_bytes() == 0,
            "stdout_omitted": watch.stdout.finish(self.buffer),
            "stderr_omitted": watch.stderr.finish(self.buffer),
        }
        self.host.send(wire.MAIL, child.mailbox.contents())
        uneventful = ended_by_itself and not watch.timed_out and self.counts == before
        if order.lifetime == "reuse" and uneventful:
            end["reusable"] = self.reset(order)
        else:
            self.scratch.send_changes(order.contents)
        self.host.send(wire.END, plain.dumps(end))
        self.host.flush()

        if is_idle and order.lifetime != "rehearsal":
            # Nothing runs between steps, so the time limit covers threads and timers too.
            kernel.signal_all(kernel.SIGSTOP)
        if worker_kept and wait_status is None:
            child.begin_anew()
        elif order.lifetime == "step" or end.get("reusable"):
            child.close()
            self.child = Child(self.capacity)
        else:
            self.retire()

    def refuse(self, order: Order, why: str) -> None:
        left = order.size
        while left:
            left -= len(self.host.receive()[1])
        self.host.send(wire.END, plain.dumps({"refused": why}))

    def reset(self, order: Order) -> bool:
        from _atlas.runner import residue

        if self.baseline is None:
            return False
        residue.remove_program(order.program)
        if self.baseline.has_files():
            residue.collect_and_wipe(self.host, self.capacity, order.contents)
        return self.baseline.holds()

    def retire(self) -> None:
        # Exiting now would race the engine's copying of the last frames. The host hangs up next.
        select.select([self.host.reader], [], [], 60)
        os._exit(0)
