"""Files into and out of the working directory."""

from __future__ import annotations

import os
import stat
from os import getcwd

from _atlas import SCRATCH, plain
from _atlas.link import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# The supervisor never leaves scratch. Where the root is a FUSE file system, as on many rootless
# engines, each absolute path costs a round trip to its server: a tenth of a short run.
ROOT = b"./"
MAX_FILES = 1000
MAX_PATH = 1024
CACHES = {b"__pycache__", b".cache", b".pytest_cache", b".mypy_cache", b".ruff_cache"}
# The worker dates the program's file so. Any write to it changes that, and makes it the code's.
PROGRAM_TIME_NS = 1_600_000_000_123_456_789


def quickest_path() -> str:
    """Names scratch for a worker, whose code may have changed directory."""
    try:
        return "." if getcwd() == SCRATCH else SCRATCH
    except OSError:
        return SCRATCH


def free_bytes() -> int:
    usage = os.statvfs(ROOT)
    return usage.f_bavail * usage.f_frsize if usage.f_favail else 0


def walk() -> Iterator[tuple[bytes, os.stat_result | None]]:
    """Yields all but folders, following no link. What cannot be examined has no status."""
    folders = [b""]
    while folders:
        folder = folders.pop()
        try:
            names = sorted(os.listdir(ROOT + folder))
        except OSError:
            yield folder, None
            continue
        for name in names:
            path = folder + name
            try:
                status = os.lstat(ROOT + path) if len(path) <= MAX_PATH else None
            except OSError:
                status = None
            if status is None or not stat.S_ISDIR(status.st_mode):
                yield path, status
            elif name not in CACHES:
                folders.append(path + b"/")


def version(path: bytes, status: os.stat_result) -> tuple[int, int, int]:
    """Identifies a file's contents as they are now.

    File times move in ticks of some milliseconds, and two steps fit in one. Setting the time back
    by a nanosecond makes sure that the next write changes it.
    """
    earlier = status.st_mtime_ns - 1
    os.utime(ROOT + path, ns=(status.st_atime_ns, earlier), follow_symlinks=False)
    return status.st_ino, status.st_size, earlier


class Scratch:
    def __init__(self, host: wire.Host, capacity: int) -> None:
        self.host = host
        self.capacity = capacity
        self.program = b""
        self.known: dict[bytes, tuple[int, int, int]] = {}

    def receive(self, count: int, room: int) -> str | None:
        """Stores the request's files. Reads them all whatever happens, and names any problem."""
        problem = "no_room" if room > free_bytes() else None
        for _ in range(count):
            _, header = self.host.receive()
            left, path = int.from_bytes(header[:8], "big"), bytes(header[8:])
            fd = -1 if problem else create(ROOT + path)
            if fd < 0:
                problem = problem or "unwritable"
            while left:
                _, data = self.host.receive()
                left -= len(data)
                try:
                    if not problem:
                        wire.write_all(fd, data)
                except OSError:
                    problem = "no_room"
            if fd >= 0:
                self.known[path] = version(path, os.fstat(fd))
                os.close(fd)
        return problem

    def send_changes(self, contents: bool) -> None:
        """Lists the files made or changed since the last call, and then what was left out."""
        before, self.known = self.known, {}
        room, files, over_limit, not_files = self.capacity, 0, 0, 0
        for path, status in walk():
            if status is not None and self._is_program(path, status):
                continue
            now = (status.st_ino, status.st_size, status.st_mtime_ns) if status else (0, 0, 0)
            if before.get(path) == now:
                self.known[path] = now
                continue
            self.known[path] = version(path, status) if status else now
            if status is None or not stat.S_ISREG(status.st_mode):
                not_files += 1
            elif files == MAX_FILES or status.st_size > room:
                over_limit += 1
            elif self._send(path, status.st_size, contents):
                files += 1
                room -= status.st_size
            else:
                not_files += 1
        self.host.send(wire.LISTED, plain.dumps({"over_limit": over_limit, "not_files": not_files}))

    def fetch(self, wanted: bytes) -> None:
        """Sends one file, or given no name lists them all. Walking to it follows no link."""
        files = 0
        for path, status in walk():
            if status is None or not stat.S_ISREG(status.st_mode) or files == MAX_FILES:
                continue
            if path == wanted and status.st_size <= self.capacity:
                self._send(path, status.st_size, contents=True)
            elif not wanted and not self._is_program(path, status):
                files += self._send(path, status.st_size, contents=False)
        self.host.send(wire.END, b"{}")

    def _is_program(self, path: bytes, status: os.stat_result) -> bool:
        return path == self.program and status.st_mtime_ns == PROGRAM_TIME_NS

    def _send(self, path: bytes, size: int, contents: bool) -> bool:
        if not os.access(ROOT + path, os.R_OK):
            return False
        self.host.send(wire.ENTRY, size.to_bytes(8, "big") + path)
        if contents:
            with open(ROOT + path, "rb", buffering=0) as file:
                while size and (data := file.read(min(size, wire.CHUNK))):
                    self.host.send(wire.CONTENT, data)
                    size -= len(data)
        return True


def create(path: bytes) -> int:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if os.path.lexists(path):
            os.unlink(path)
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
    except OSError:
        return -1
