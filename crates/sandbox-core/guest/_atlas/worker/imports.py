"""Makes imports behave as in a new interpreter, although this one has modules loaded already."""

from __future__ import annotations

import sys
from os import listdir
from os.path import isfile

from _atlas import SCRATCH, STARTUP_MODULES
from _atlas.worker import workdir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import FileFinder, ModuleSpec
    from types import ModuleType
    from typing import Any

    from _atlas.worker.mailbox import Mailbox
else:
    from _frozen_importlib_external import FileFinder

_preloaded: dict[str, ModuleType] = {}
_finders: list[FreshFinder] = []


class FreshFinder:
    """Finds a file that was written in the same clock tick as the last look at its folder."""

    def __init__(self) -> None:
        self.finder: FileFinder = sys.path_hooks[-1](SCRATCH)  # type: ignore[assignment]

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        self.finder.invalidate_caches()
        return self.finder.find_spec(name, target)


class WithoutScratch:
    """For our own late imports, which must not pick up a file that the code wrote."""

    def __enter__(self) -> None:
        self.path = sys.path
        sys.path = [entry for entry in self.path if entry not in (SCRATCH, "", ".")]

    def __exit__(self, *error: object) -> None:
        sys.path = self.path


def remember_preloaded() -> None:
    _preloaded.update(sys.modules)
    _finders.append(FreshFinder())


def add_scratch() -> None:
    sys.path.insert(0, SCRATCH)
    sys.path_importer_cache[SCRATCH] = _finders[0]


def shadowed() -> list[str]:
    """Names the preloaded modules that a file in scratch would have replaced."""
    try:
        entries = listdir(workdir.quickest_path())
    except OSError:
        return []
    return [
        name
        for entry in entries
        if (name := entry.removesuffix(".py")) in _preloaded
        and sys.modules.get(name) is _preloaded[name]
        and name not in STARTUP_MODULES
        and name not in sys.builtin_module_names
        and (name != entry or isfile(f"{SCRATCH}/{entry}/__init__.py"))
    ]


def make_way_for_scratch() -> None:
    for top in shadowed():
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]


def note_shadowed(mail: Mailbox) -> None:
    for name in shadowed():
        mail.note("shadowed_module", name=name)


def namespaces_from(folder: str) -> list[dict[str, Any]]:
    if len(sys.modules) == len(_preloaded):
        return []
    added = [sys.modules.get(name) for name in sys.modules.keys() - _preloaded.keys()]
    spaces = [vars(module) for module in added if type(module) is type(sys)]
    return [space for space in spaces if str(space.get("__file__")).startswith(folder + "/")]


def installed() -> dict[str, str]:
    """Lists distributions and their versions from folder names, faster than `importlib` does."""
    found: dict[str, str] = {}
    for folder in sys.path:
        try:
            entries = [] if folder == SCRATCH else listdir(folder)
        except (OSError, TypeError):
            continue
        for entry in entries:
            stem, _, kind = entry.rpartition(".")
            if kind in ("dist-info", "egg-info"):
                name, version, *_ = [*stem.split("-"), ""]
                found.setdefault(name.lower().replace("_", "-"), version)
    # There is no network, so naming the installers would only invite an attempt to use them.
    return {name: found[name] for name in sorted(found.keys() - {"pip", "setuptools", "wheel"})}
