"""Makes a container fit for another run, or finds that it is not.

Files are wiped. Anything else that differs from the start retires the container: that is rare, and
a new container is a surer cure than any repair.
"""

from __future__ import annotations

import mmap
import os
import stat

from _atlas import SCRATCH, kernel, plain
from _atlas.link import frames
from _atlas.runner import protocol, scratch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _atlas.runner.host import Host
    from _atlas.runner.inputs import Inputs

WRITABLE = (SCRATCH, "/dev/shm")
TABLES = (
    "/proc/self/limits",
    "/proc/self/autogroup",
    "/proc/net/unix",
    "/proc/sysvipc/shm",
    "/proc/sysvipc/msg",
    "/proc/sysvipc/sem",
)
IOPRIO_GET = {"x86_64": 252, "aarch64": 31, "riscv64": 31}.get(os.uname().machine)


def open_table(path: str) -> int | None:
    return os.open(path, os.O_RDONLY) if os.access(path, os.R_OK) else None


class Baseline:
    """The container as it was before any code ran."""

    def __init__(self) -> None:
        self.tables = [fd for fd in map(open_table, TABLES) if fd is not None]
        self.sockets = open_table("/proc/net/sockstat")
        self.queues = open_table("/dev/mqueue")
        # With cgroup v1, crun leaves the small folder that holds the hierarchies open to all.
        self.hierarchies = open_table(kernel.CGROUP) if os.access(kernel.CGROUP, os.W_OK) else None
        self.folders = [os.open(path, os.O_RDONLY) for path in WRITABLE]
        self.inodes = self._inodes_in_use()
        self.counts_inodes = all(os.statvfs(path).f_files for path in WRITABLE)
        self.state = self._state()

    def _inodes_in_use(self) -> list[int]:
        return [usage.f_files - usage.f_ffree for usage in map(os.statvfs, self.folders)]

    def _state(self) -> tuple[object, ...]:
        tcp = [] if self.sockets is None else os.pread(self.sockets, 1024, 0).split()
        return (
            [os.pread(fd, 4096, 0) for fd in self.tables],
            # The table's other counts are the whole machine's.
            [tcp[at + 1] for at, name in enumerate(tcp) if name in (b"inuse", b"tw")],
            self.queues and os.listdir(self.queues),
            self.hierarchies and os.statvfs(self.hierarchies).f_ffree,
            os.getpriority(os.PRIO_PROCESS, 0),
            os.sched_getaffinity(0),
            os.sched_getscheduler(0),
            IOPRIO_GET and kernel.syscall(IOPRIO_GET, 1, 0),
        )

    def has_files(self) -> bool:
        """Counts files instead of listing them, so that no name enters this process."""
        if self.counts_inodes:
            return self._inodes_in_use() != self.inodes
        return any(map(is_occupied, WRITABLE))

    def restore(
        self, host: Host, order: protocol.Order, inputs: Inputs | None, bytes_out: int
    ) -> bool:
        """Sends the run's files and wipes them. Returns whether nothing else is left."""
        scratch.remove_program(order.program)
        # Most code leaves its files as they came, and then no process need be forked to list them.
        if inputs and inputs.are_all_there_is(sum(self._inodes_in_use()) - sum(self.inodes)):
            inputs.remove()
        if not self.has_files():
            return self._state() == self.state
        if not collect_and_wipe(host, order, inputs, bytes_out):
            host.send(protocol.ABANDONED)
            host.send(protocol.LEFT_OUT, plain.dumps({"incomplete": True}))
            return False
        return not self.has_files() and self._state() == self.state


def is_occupied(folder: str) -> bool:
    return bool(os.listdir(folder))


class Pipe:
    """The way from the child that collects files to the supervisor."""

    def __init__(self, fd: int, max_payload: int) -> None:
        self.writer = frames.Writer(fd, max_payload)

    def send(self, letter: int, payload: bytes | memoryview = b"") -> None:
        self.writer.put(letter, 0, payload)
        while self.writer.write():
            pass


def collect_and_wipe(
    host: Host, order: protocol.Order, inputs: Inputs | None, bytes_out: int
) -> bool:
    """Works in a child, because every later worker inherits what this process has read.

    Returns False if that child did not get to the end of the list, as when memory is full.
    """
    from_child, to_parent = os.pipe()
    if inputs:
        inputs.names.madvise(mmap.MADV_DOFORK)
    try:
        child = os.fork()
    except OSError:
        return False
    if inputs:
        inputs.names.madvise(mmap.MADV_DONTFORK)
    if not child:
        status = 1
        try:
            if order.lifetime is not protocol.TEST:
                files = scratch.Scratch(bytes_out)
                files.take_as_known(inputs)
                files.send_changes(Pipe(to_parent, host.link.max_payload), order.with_contents)
            status = 0
            for folder in WRITABLE:
                wipe(folder)
        finally:
            os._exit(status)
    os.close(to_parent)
    reader = frames.Reader(from_child, host.link.max_payload)
    host.resumes_others = True
    while reader.fill():
        while frame := reader.take():
            host.send(frame[0], frame[2])
    host.resumes_others = False
    os.close(from_child)
    return os.waitpid(child, 0)[1] == 0


def wipe(root: str) -> None:
    """Empties a folder, whatever the modes in it. A tree too deep to name raises OSError."""
    folders = [root]
    for folder in folders:
        for name in os.listdir(folder):
            path = f"{folder}/{name}"
            if stat.S_ISDIR(os.lstat(path).st_mode):
                os.chmod(path, 0o700)
                folders.append(path)
            else:
                os.unlink(path)
    for folder in reversed(folders[1:]):
        os.rmdir(folder)
