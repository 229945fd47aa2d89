"""Imports modules ahead of time, noting what each of them imports, and then hides them."""

from __future__ import annotations

import _frozen_importlib as machinery
import builtins
from sys import modules

from _atlas.worker import preloaded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_private: Any = machinery


class Recorder:
    def __init__(self) -> None:
        # The needs of each module that is loading, the innermost last.
        self.loading: list[set[str]] = [set()]
        self.real_import = builtins.__import__

    def find_and_load(self, name: str, *how: object) -> object:
        self.loading[-1].add(name)
        if name in modules:
            return preloaded.find_and_load(name, *how)
        # A module may also put others in `sys.modules` by hand.
        before = set(modules)
        self.loading.append(preloaded.needs.setdefault(name, set()))
        try:
            return preloaded.find_and_load(name, *how)
        finally:
            self.loading.pop().update(modules.keys() - before)

    def import_(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        """Only this sees an import of what is loaded already."""
        module = self.real_import(name, globals, locals, fromlist, level)
        if level:
            name = _private._resolve_name(name, _private._calc___package__(globals), level)
        names = [name, *(f"{name}.{item}" for item in fromlist or ())]
        self.loading[-1].update(filter(modules.__contains__, names))
        return module


def load(names: list[str]) -> None:
    """Call this before any code has run."""
    recorder = Recorder()
    builtins.__import__ = preloaded.search.function = recorder.import_
    _private._find_and_load = recorder.find_and_load
    for name in names:
        try:
            __import__(name)
        except Exception:  # The code gets the same error, if it imports the module.
            continue
    builtins.__import__ = recorder.real_import
    _private._find_and_load = preloaded.find_and_load
    preloaded.hide()
    for name in names:
        preloaded.group_of(name)
