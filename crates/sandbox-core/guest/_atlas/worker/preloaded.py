"""Modules that were imported ahead of time, kept out of sight until the code imports them.

An import then reveals the module and all that it imported, which is what a new interpreter would
have loaded. If that interpreter would have loaded anything else, as when a file in scratch has the
name of one of them, the module is imported anew.
"""

from __future__ import annotations

import _frozen_importlib as machinery
import builtins
import sys
from _frozen_importlib_external import PathFinder
from os import listdir
from sys import modules

from _atlas import SCRATCH, STARTUP_MODULES
from _atlas.worker import workdir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

hidden: dict[str, Any] = {}
# What each imported while it was loading.
needs: dict[str, set[str]] = {}
# By a module's name, what to do once it has been loaded.
after_loading: dict[str, Callable[[Any], None]] = {}
# By a module's name, what puts something in its place if it is not installed.
stand_ins: dict[str, Callable[[], None]] = {}
# Modules that a package was revealed with, although the code has a file of the same name.
overruled: set[str] = set()

_revealed: set[str] = set()
_groups: dict[str, Group] = {}
# Submodules that were taken off their packages, each with its package and its name there.
_unbound: dict[str, tuple[Any, str]] = {}
_real_find_and_load = machinery._find_and_load  # type: ignore[attr-defined]


def is_loaded(name: str) -> bool:
    return name in modules or name in needs


def top_of(name: str) -> str:
    return name.partition(".")[0]


class Group:
    """A hidden module, and all that comes with it."""

    def __init__(self, name: str) -> None:
        self.modules: dict[str, Any] = {}
        pending = [name]
        while pending:
            name = pending.pop()
            if name in hidden and name not in self.modules:
                self.modules[name] = hidden[name]
                pending += [name.rpartition(".")[0], *needs.get(name, ())]
        # No file can stand in for a module that is built in.
        self.tops = set(map(top_of, self.modules)).difference(sys.builtin_module_names)


def group_of(name: str) -> Group:
    if name not in _groups:
        _groups[name] = Group(name)
    return _groups[name]


class Search:
    """How imports were looked for when the modules were loaded."""

    def __init__(self) -> None:
        self.path = [folder for folder in sys.path if not folder.startswith(SCRATCH)]
        self.finders = list(sys.meta_path)
        self.function = builtins.__import__

    def is_diverted(self) -> bool:
        return (
            builtins.__import__ is not self.function
            or sys.meta_path != self.finders
            or [folder for folder in sys.path if folder in self.path] != self.path
        )

    def shadowed(self, tops: set[str]) -> set[str]:
        """Those that would now be found in a folder that comes first."""
        found: set[str] = set()
        for folder in sys.path:
            if folder == self.path[-1]:
                break
            if folder not in self.path:
                found.update(top for top in _suspects(folder, tops) if _holds(folder, top))
        return found


def _suspects(folder: str, tops: set[str]) -> set[str]:
    try:
        entries = listdir(workdir.quickest_path() if folder == SCRATCH else folder or ".")
    except (OSError, TypeError, ValueError):  # It may be an archive.
        return tops
    return tops.intersection(map(top_of, entries))


def _holds(folder: str, top: str) -> bool:
    spec = PathFinder.find_spec(top, [folder])
    return spec is not None and spec.loader is not None


search = Search()


def _reveal(name: str) -> bool:
    group = group_of(name)
    known = group.modules.keys() & modules.keys() | group.modules.keys() & _revealed
    replaced = {other for other in known if modules.get(other) is not hidden[other]}
    shadowed = search.shadowed(group.tops - known)
    revealing = group.modules
    if replaced or shadowed or search.is_diverted():
        # A package such as numpy cannot be loaded twice.
        if (top := top_of(name)) in sys.stdlib_module_names or top in replaced | shadowed:
            return False
        overruled.update(shadowed)
        left_out = replaced | shadowed
        revealing = {
            other: module
            for other, module in revealing.items()
            if other not in left_out and top_of(other) not in left_out
        }
    for submodule in _unbound.keys() & revealing.keys():
        setattr(*_unbound.pop(submodule), hidden[submodule])
    modules.update(revealing)
    _revealed.update(revealing)
    return True


def find_and_load(name: str, *how: object) -> object:
    """Stands in for the step of an import that looks for a module which is not loaded."""
    is_new = name not in modules
    if is_new and name in hidden and name not in _revealed and _reveal(name):
        return hidden[name]
    if is_new and name in stand_ins and PathFinder.find_spec(top_of(name)) is None:
        stand_ins[name]()
    module = _real_find_and_load(name, *how)
    if is_new and name in after_loading:
        after_loading[name](module)
    return module


def when_loaded(name: str, change: Callable[[Any], None]) -> None:
    """Changes a module now if it has been loaded, hidden or not, and otherwise once it is."""
    if module := modules.get(name) or hidden.get(name):
        change(module)
    after_loading[name] = change


class Borrowed:
    """Makes a module fit for our own use for a moment, without revealing it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> Any:
        names = _unbound.keys() & group_of(self.name).modules.keys()
        self.lent = [name for name in names if _unbound[name][1] not in vars(_unbound[name][0])]
        for name in self.lent:
            setattr(*_unbound[name], hidden[name])
        return hidden.get(self.name) or modules[self.name]

    def __exit__(self, *error: object) -> None:
        for name in _unbound.keys() & self.lent:
            delattr(*_unbound[name])


def rehearse() -> None:
    """Writes to the pages that revealing will write to, since each first write is a slow fault."""
    for group in _groups.values():
        _ = list(group.modules.items()), list(group.tops)
    if "pandas" not in hidden:
        return
    # Most of a short pandas program's time goes to such faults too.
    visible, unbound = set(modules), dict(_unbound)
    try:
        _use_pandas()
    except Exception:  # An image may have any version.
        pass
    for name in modules.keys() - visible:
        hidden.setdefault(name, modules.pop(name))
    for name in unbound.keys() - _unbound.keys():
        _unbound[name] = unbound[name]
        delattr(*unbound[name])
    _revealed.intersection_update(visible)


def _use_pandas() -> None:
    """With numbers only, since text would start pyarrow where that is installed."""
    pandas = __import__("pandas")
    column = pandas.Series([1, 2, 3])
    frame = pandas.DataFrame({0: column, 1: column / 2})
    str(frame[column > 1].mean().sum() + column.sum())


def install() -> None:
    # Python leaves the frames of this file out of tracebacks and warnings.
    filename = _real_find_and_load.__code__.co_filename
    find_and_load.__code__ = find_and_load.__code__.replace(co_filename=filename)
    machinery._find_and_load = find_and_load  # type: ignore[attr-defined]
    # Since 3.13 this holds our own command line, as the source of every `exec`.
    if "linecache" not in STARTUP_MODULES:
        modules.pop("linecache", None)


def hide() -> None:
    """Leaves only what a new interpreter has. Call this before any code has run."""
    global search
    for name in modules.keys() - STARTUP_MODULES:
        module = modules.pop(name)
        if top_of(name) != "_atlas":
            hidden[name] = module
    _revealed.clear()
    _groups.clear()
    for name, module in hidden.items():
        parent, _, child = name.rpartition(".")
        package = hidden.get(parent) or modules.get(parent)
        is_bound = getattr(package, "__dict__", {}).get(child) is module
        if is_bound and module is not None and not _comes_with(parent, name):
            delattr(package, child)
            _unbound[name] = (package, child)
    search = Search()


def _comes_with(package: str, name: str) -> bool:
    # The first test settles nearly all, and is far quicker.
    return name in needs.get(top_of(package), ()) or name in group_of(package).modules
