"""Files out of the working directory.

The code chose every name, mode and time here, and code that lies about being done may still be
changing them. So no failure of a call on a file may end the supervisor.
"""

from __future__ import annotations

import os
import stat

from _atlas import bounds, kernel, plain
from _atlas.runner import protocol
from _atlas.worker.workdir import PROGRAM_TIME_NS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Protocol

    from _atlas.runner.inputs import Inputs

    # A file's inode, size and time of last change.
    Version = tuple[int, int, int]

    class Sink(Protocol):
        def send(self, letter: int, payload: bytes | memoryview = b"") -> None: ...


# The supervisor never leaves scratch. Where the root is a FUSE file system, as on many rootless
# engines, each absolute path costs a round trip to its server: a tenth of a short run.
ROOT = b"./"
CACHES = {b"__pycache__", b".cache", b".pytest_cache", b".mypy_cache", b".ruff_cache"}
# Drawing anything makes these, and the code never asked for them.
FONT_CACHES = {b".cache/matplotlib", b".cache/fontconfig"}
# Finding an entry takes about twice as long for each so many bytes of its path.
PATH_COST_BYTES = 32
READ_BYTES = 1 << 16
# A FIFO, or a file with a lease on it, would otherwise keep `open` waiting.
TO_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class TooManyEntries(Exception):
    """Looking at the rest of scratch would take longer than the host waits."""


def free_bytes() -> int:
    return kernel.free_bytes(os.statvfs(ROOT))


def remove_program(name: bytes) -> None:
    try:
        if os.lstat(ROOT + name).st_mtime_ns == PROGRAM_TIME_NS:
            os.unlink(ROOT + name)
    except OSError:
        pass


def walk() -> Iterator[tuple[bytes, os.stat_result | None, bool]]:
    """Yields all but folders, following no link: a path, its status, and whether it is in a cache.

    What cannot be examined has no status.
    """
    folders, budget = [(b"", False)], bounds.max_entries
    while folders:
        folder, is_cached = folders.pop()
        try:
            names = sorted(os.listdir(ROOT + folder))
        except OSError:
            yield folder, None, is_cached
            continue
        cost = 1 + len(folder) // PATH_COST_BYTES
        for name in names:
            budget -= cost
            if budget < 0:
                raise TooManyEntries
            path = folder + name
            try:
                status = os.lstat(ROOT + path) if len(path) <= bounds.max_path_bytes else None
            except OSError:
                status = None
            if status is None or not stat.S_ISDIR(status.st_mode):
                yield path, status, is_cached
            elif path not in FONT_CACHES:
                folders.append((path + b"/", is_cached or name in CACHES))


def version_of(status: os.stat_result) -> Version:
    return status.st_ino, status.st_size, status.st_mtime_ns


def mark(file: bytes | int, status: os.stat_result) -> Version:
    """Identifies the contents of a file, given by its path or its descriptor, as they are now.

    File times move in ticks of some milliseconds, and two steps fit in one. Setting the time back
    by a nanosecond makes sure that the next write changes it.
    """
    time, follows = status.st_mtime_ns, isinstance(file, int)
    try:
        if time != PROGRAM_TIME_NS:
            os.utime(file, ns=(status.st_atime_ns, time - 1), follow_symlinks=follows)
            # The kernel may have rounded or clamped it.
            time = os.stat(file, follow_symlinks=follows).st_mtime_ns
    except (OSError, OverflowError):
        pass
    return status.st_ino, status.st_size, time


def open_inside(path: bytes) -> int:
    """Opens a file to read, following no link on the way."""
    fd = os.open(ROOT, os.O_PATH)
    *folders, name = path.split(b"/")
    try:
        for folder in folders:
            inner = os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
            os.close(fd)
            fd = inner
        return os.open(name, TO_READ, dir_fd=fd)
    finally:
        os.close(fd)


class Listing:
    """Sends files while there is room, and counts what it leaves out."""

    def __init__(self, sink: Sink, room: float, with_contents: bool) -> None:
        self.sink = sink
        self.room = room
        self.with_contents = with_contents
        self.files = self.over_limit = self.not_files = self.in_caches = 0
        self.incomplete = False

    def add(self, path: bytes, status: os.stat_result | None, is_cached: bool) -> None:
        if is_cached:
            self.in_caches += 1
        elif status is None or not stat.S_ISREG(status.st_mode):
            self.not_files += 1
        elif self.files == bounds.max_files or status.st_size > self.room:
            self.over_limit += 1
        else:
            self.send(path)

    def send(self, path: bytes) -> None:
        try:
            name, fd = path.decode(), open_inside(path)
        except (OSError, UnicodeDecodeError):
            self.not_files += 1
            return
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            self.not_files += 1
        elif status.st_size > self.room:
            self.over_limit += 1
        else:
            self.files += 1
            self.room -= status.st_size
            self.sink.send(protocol.ENTRY, plain.dumps({"path": name, "bytes": status.st_size}))
            if self.with_contents:
                self._send_contents(fd, status.st_size)
        os.close(fd)

    def _send_contents(self, fd: int, left: int) -> None:
        try:
            while left and (data := os.read(fd, min(left, READ_BYTES))):
                self.sink.send(protocol.CONTENT, data)
                left -= len(data)
        except OSError:
            pass
        if left:
            self.sink.send(protocol.ABANDONED)

    def finish(self) -> None:
        if self.over_limit or self.not_files or self.in_caches or self.incomplete:
            names = ("over_limit", "not_files", "in_caches", "incomplete")
            self.sink.send(protocol.LEFT_OUT, plain.dumps({n: getattr(self, n) for n in names}))


class Scratch:
    def __init__(self, bytes_out: int) -> None:
        self.bytes_out = bytes_out
        self.program = b""
        self.known: dict[bytes, Version] = {}

    def take_as_known(self, inputs: Inputs | None) -> None:
        """A file that came with the request is listed only if the code changes it."""
        if inputs:
            self.known |= inputs.versions()

    def send_changes(self, sink: Sink, with_contents: bool) -> None:
        """Lists the files made or changed since the last call, and then what was left out."""
        listing = Listing(sink, self.bytes_out, with_contents)
        before, self.known = self.known, {}
        # A file may have several names, and marking it under one must not change it under another.
        marked: set[Version] | None = None
        try:
            for path, status, is_cached in walk():
                if self._is_program(path, status):
                    continue
                now = version_of(status) if status else (0, 0, 0)
                if before.get(path) != now:
                    if marked is None:
                        marked = set(before.values())
                    if status and now not in marked:
                        now = mark(ROOT + path, status)
                        marked.add(now)
                    listing.add(path, status, is_cached)
                self.known[path] = now
        except TooManyEntries:
            if len(before) <= bounds.max_entries:
                self.known = before | self.known
            listing.incomplete = True
        listing.finish()

    def send_all(self, sink: Sink) -> None:
        listing = Listing(sink, float("inf"), with_contents=False)
        try:
            for path, status, is_cached in walk():
                if not self._is_program(path, status):
                    listing.add(path, status, is_cached)
        except TooManyEntries:
            listing.incomplete = True
        listing.finish()

    def send_file(self, sink: Sink, path: bytes) -> None:
        listing = Listing(sink, self.bytes_out, with_contents=True)
        listing.send(path)
        listing.finish()

    def _is_program(self, path: bytes, status: os.stat_result | None) -> bool:
        return path == self.program and status is not None and status.st_mtime_ns == PROGRAM_TIME_NS
