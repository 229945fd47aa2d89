"""Starts a plain command without copying this process, which takes as long as a short program.

It takes only the cases that are sure to work. `spawning.py` does the rest, and reports failures.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os

from _atlas import kernel
from _atlas.processes import KILL_FIRST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _atlas.workspace.resources import Resources

# Python ignores these, and a program would inherit that.
IGNORED_SIGNALS = (_signal.SIGPIPE, _signal.SIGXFSZ)
MAX_LISTINGS = 32


def search_path(env: dict[str, str]) -> list[str]:
    return [folder or "." for folder in env.get("PATH", os.defpath).split(":")]


class QuickStart:
    """It uses few absolute paths: where the root is a FUSE file system, each costs a round trip."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        # For each folder of a PATH, its names if those can never change.
        self.listings: dict[str, frozenset[str] | None] = {}
        self.usual_score = kernel.read("self/oom_score_adj", under=kernel.PROC)
        # No command exists yet, so nothing can look into us meanwhile.
        kernel.set_dumpable(True)
        try:
            self.score = os.open("self/oom_score_adj", os.O_WRONLY, dir_fd=kernel.PROC)
        except OSError:
            self.score = -1
        kernel.set_dumpable(False)

    def start(
        self, arguments: list[str], folder: str, env: dict[str, str], streams: list[int]
    ) -> int | None:
        # A command can only inherit its score from us. While memory is short, we must not have it.
        if self.score < 0 or self.resources.is_short_of_memory():
            return None
        os.pwrite(self.score, KILL_FIRST, 0)
        try:
            os.chdir(folder)
            return os.posix_spawn(
                self._find(arguments[0], env),
                arguments,
                env | {"PWD": os.getcwd()},
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, at) for at, fd in enumerate(streams)],
                setsid=True,
                setsigmask=(),
                setsigdef=IGNORED_SIGNALS,
            )
        except (OSError, NotImplementedError):
            return None
        finally:
            os.pwrite(self.score, self.usual_score, 0)
            self.resources.enter_workdir()

    def _find(self, name: str, env: dict[str, str]) -> str:
        if "/" in name:
            return name
        for folder in search_path(env):
            if self._has(folder, name):
                return f"{folder}/{name}"
        raise FileNotFoundError

    def _has(self, folder: str, name: str) -> bool:
        for mount, fd in self.resources.folders.items():
            if folder.startswith(f"{mount}/"):
                return os.access(f".{folder[len(mount) :]}/{name}", os.F_OK, dir_fd=fd)
        if folder not in self.listings and len(self.listings) < MAX_LISTINGS:
            self.listings[folder] = fixed_names(folder)
        names = self.listings.get(folder)
        return os.access(f"{folder}/{name}", os.F_OK) if names is None else name in names


def fixed_names(folder: str) -> frozenset[str] | None:
    try:
        is_fixed = folder.startswith("/") and os.statvfs(folder).f_flag & os.ST_RDONLY
        return frozenset(os.listdir(folder)) if is_fixed else None
    except OSError:
        return None
