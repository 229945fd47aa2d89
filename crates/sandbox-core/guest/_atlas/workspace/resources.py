"""The memory, processes and folders that all commands share, and what happens as they run out."""

from __future__ import annotations

import mmap
import os

from _atlas import kernel
from _atlas.runner.meters import SharedMeters, Strays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_RESERVE = 16 << 20
READ_AND_ENTER = 0o500


class Resources:
    def __init__(self, folders: list[str], settings: dict[str, Any]) -> None:
        self.folders = {folder: os.open(folder, os.O_PATH) for folder in folders}
        self.workdir = os.open(folders[0], os.O_RDONLY)
        self.mounts = [*self.folders.values(), os.open("/dev/shm", os.O_PATH)]
        self.memory_bytes: int = settings["memory_bytes"]
        self.pids: int = settings["pids"]
        self.meters = SharedMeters(self.memory_bytes, settings["cpus"])
        self.strays = Strays()
        # Killing a process frees none of the memory that files take. So once those are large, we
        # hold some back, and let it go at the next kill: then there is enough to run `rm`.
        self.reserve: mmap.mmap | None = None
        self.reserve_bytes = min(MAX_RESERVE, self.memory_bytes // 16)
        self.kills_at_reserve = 0
        self.meters.announce(0)

    def enter_workdir(self) -> None:
        """After `chmod -R 644 .`, no command could otherwise start there to undo it."""
        while True:
            mode = os.fstat(self.workdir).st_mode
            if ~mode & READ_AND_ENTER:
                os.fchmod(self.workdir, mode | READ_AND_ENTER)
            try:
                return os.fchdir(self.workdir)
            except PermissionError:  # A command has just done it again.
                continue

    def in_files(self) -> int:
        usages = map(os.fstatvfs, self.mounts)
        return sum((usage.f_blocks - usage.f_bfree) * usage.f_frsize for usage in usages)

    def has_room_for_files(self) -> bool:
        """Whether we can write some more without the kernel's having to kill us for it."""
        return self.in_files() < self.memory_bytes - 4 * self.reserve_bytes

    def is_short_of_memory(self) -> bool:
        return self.meters.memory.read() > self.memory_bytes * 3 // 4

    def full_folders(self) -> list[str]:
        usages = {folder: os.fstatvfs(fd) for folder, fd in self.folders.items()}
        return [folder for folder, use in usages.items() if not use.f_bavail or not use.f_favail]

    def counts(self) -> tuple[int, int]:
        """Processes killed for want of memory, and forks refused."""
        counts = self.meters.counts()
        if counts[0] != self.kills_at_reserve:
            self.reserve, self.kills_at_reserve = None, counts[0]
        return counts

    def look(self) -> None:
        self.meters.end_starvation()
        self.counts()
        if self.in_files() < self.memory_bytes // 4:
            self.reserve = None
        elif self.reserve is None and self.has_room_for_files():
            self.reserve = kernel.private_buffer(self.reserve_bytes)
            self.reserve[:: mmap.PAGESIZE] = b"x" * (self.reserve_bytes // mmap.PAGESIZE)
