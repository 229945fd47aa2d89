"""The files that a request brings.

Each worker inherits the supervisor's heap, with whatever was ever in it. So a file's name never
becomes a Python object here: it stays in private memory, and the kernel is given its address.
"""

from __future__ import annotations

import os

from _atlas import bounds, kernel, native
from _atlas.runner import scratch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from _atlas.runner.host import Host
    from _atlas.runner.protocol import Order

SIZE_BYTES = 8
TO_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC
TO_EXAMINE = os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC

_open, _mkdir, _unlink, _rmdir = map(native.libc, ("open", "mkdir", "unlink", "rmdir"))


class Inputs:
    def __init__(self, count: int) -> None:
        self.names = kernel.private_buffer(count * (bounds.max_path_bytes + 1))
        self.address = native.address_of(self.names)
        # Where each file's name starts and ends, and how the file was left.
        self.stored: list[tuple[int, int, scratch.Version]] = []
        self.folders_made = 0

    def receive(self, host: Host, order: Order) -> str | None:
        """Stores the files. Reads them all whatever happens, and names any problem."""
        problem = "no_room" if order.file_bytes > scratch.free_bytes() else None
        end = -1
        for _ in range(order.files):
            header = host.receive()
            left = int.from_bytes(header[:SIZE_BYTES], "big")
            start, end = end + 1, end + 1 + len(header) - SIZE_BYTES
            self.names[start:end] = header[SIZE_BYTES:]
            fd = -1 if problem else self._create(start, end)
            if fd < 0:
                problem = problem or "unwritable"
            while left:
                data = host.receive()
                left -= len(data)
                try:
                    if not problem:
                        kernel.write_all(fd, data)
                except OSError:
                    problem = "no_room"
            if fd >= 0:
                self.stored.append((start, end, scratch.mark(fd, os.fstat(fd))))
                os.close(fd)
        return problem

    def versions(self) -> dict[bytes, scratch.Version]:
        """By name, and so only for a process that forks no worker for another's request."""
        return {self.names[start:end]: version for start, end, version in self.stored}

    def are_all_there_is(self, entries: int) -> bool:
        """Whether so many entries in scratch are just these files, each as it came."""
        return entries == len(self.stored) + self.folders_made and all(
            self._version_now(start, end) == version for start, end, version in self.stored
        )

    def remove(self) -> None:
        for start, end, _ in self.stored:
            self._call(_unlink, start, end)
            for folder_end in reversed(self._folders(start, end)):
                self._call(_rmdir, start, folder_end)

    def _version_now(self, start: int, end: int) -> scratch.Version | None:
        fd = self._call(_open, start, end, TO_EXAMINE)
        if fd < 0:
            return None
        version = scratch.version_of(os.fstat(fd))
        os.close(fd)
        return version

    def _create(self, start: int, end: int) -> int:
        for folder_end in self._folders(start, end):
            self.folders_made += self._call(_mkdir, start, folder_end, 0o777) == 0
        self._call(_unlink, start, end)
        return self._call(_open, start, end, TO_CREATE, 0o644)

    def _folders(self, start: int, end: int) -> list[int]:
        """Where the name of each folder on the way ends."""
        ends = []
        while (start := self.names.find(b"/", start + 1, end)) >= 0:
            ends.append(start)
        return ends

    def _call(self, function: Callable[..., int], start: int, end: int, *arguments: int) -> int:
        following, self.names[end] = self.names[end], 0
        result = function(native.Word(self.address + start), *arguments)
        self.names[end] = following
        return result
