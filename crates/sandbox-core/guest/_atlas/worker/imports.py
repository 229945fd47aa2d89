"""Where imports are looked for, and what is installed there."""

from __future__ import annotations

import sys
from os import listdir
from os.path import abspath, isdir

from _atlas import SCRATCH, WORKDIR
from _atlas.worker import preloaded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import FileFinder, ModuleSpec
    from types import ModuleType
else:
    from _frozen_importlib_external import FileFinder


class FreshFinder:
    """Finds a file that was written in the same clock tick as the last look at its folder."""

    def __init__(self) -> None:
        self.finder: FileFinder = sys.path_hooks[-1](WORKDIR)  # type: ignore[assignment]

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        self.finder.invalidate_caches()
        return self.finder.find_spec(name, target)


class WithoutScratch:
    """For our own late imports, which must not pick up a file that the code wrote."""

    def __enter__(self) -> None:
        self.path = sys.path
        sys.path = list(preloaded.search.path)

    def __exit__(self, *error: object) -> None:
        sys.path = self.path


_finder = FreshFinder()


def add_scratch() -> None:
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, WORKDIR)
    sys.path_importer_cache[WORKDIR] = _finder


def add_folders(python_path: str) -> None:
    """Does with a request's PYTHONPATH what Python does with its own."""
    folders = [abspath(folder) for folder in python_path.split(":")]
    at = int(sys.path[:1] == [WORKDIR])
    sys.path[at:at] = [folder for folder in folders if folder not in sys.path[at:]]


def forget_scratch() -> None:
    """A folder of scratch that is on the path did not exist when Python first looked."""
    for folder in [folder for folder in sys.path_importer_cache if folder.startswith(SCRATCH)]:
        del sys.path_importer_cache[folder]


def look_again() -> None:
    """In a workspace, a command may have installed a package since the last step."""
    site = sys.modules["site"]
    if site.ENABLE_USER_SITE and isdir(site.USER_SITE) and site.USER_SITE not in sys.path:
        known = len(sys.path)
        site.addsitedir(site.USER_SITE)
        # As at a start, the user's packages come before the image's.
        of_image = (at for at, folder in enumerate(sys.path) if folder.endswith("-packages"))
        first = min(known, next(of_image, known))
        sys.path[first:] = sys.path[known:] + sys.path[first:known]
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            del sys.path_importer_cache[folder]
        elif isinstance(finder, FileFinder):
            finder.invalidate_caches()


def installed() -> dict[str, str]:
    """Lists distributions and their versions from folder names, faster than `importlib` does."""
    found: dict[str, str] = {}
    for folder in sys.path:
        try:
            entries = [] if folder == WORKDIR else listdir(folder)
        except (OSError, TypeError):
            continue
        for entry in entries:
            stem, _, kind = entry.rpartition(".")
            if kind in ("dist-info", "egg-info"):
                name, version, *_ = [*stem.split("-"), ""]
                found.setdefault(name.lower().replace("_", "-"), version)
    # There is seldom a network, so naming the installers would only invite an attempt to use them.
    return {name: found[name] for name in sorted(found.keys() - {"pip", "setuptools", "wheel"})}
