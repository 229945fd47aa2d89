"""Turns matplotlib's figures into PNG records: those shown, and those left open at the end."""

from __future__ import annotations

import io
import sys

from _atlas import bounds
from _atlas.worker import mailbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

PYPLOT = "matplotlib.pyplot"

_current: SentFigures | None = None


class SentFigures:
    def __init__(self, mail: mailbox.Mailbox) -> None:
        self.mail = mail
        self.last_shown: Any = None
        self.count = 0

    def add(self, figure: Any) -> None:
        if self.count < bounds.max_figures:
            file = io.BytesIO()
            figure.savefig(file, format="png", bbox_inches="tight")
            if self.mail.put_figure(file.getvalue()):
                self.count += 1
                return
        self.mail.note("figure_limit")


def begin(mail: mailbox.Mailbox) -> None:
    global _current
    _current = SentFigures(mail)


def show(*args: object, **kwargs: object) -> None:
    """Stands in for `pyplot.show`, whichever backend the code has chosen."""
    if kwargs.get("block") is False:  # The code goes on drawing, so the figures stay open.
        return
    pyplot = sys.modules[PYPLOT]
    if _current is not None and pyplot.get_fignums():
        _current.last_shown = pyplot.gcf()
    try:
        for number in pyplot.get_fignums():
            if _current is not None:
                _current.add(pyplot.figure(number))
    finally:
        pyplot.close("all")


def savefig(*args: object, **kwargs: object) -> None:
    """Stands in for `pyplot.savefig`, which after our `show` would save a new, blank figure."""
    pyplot = sys.modules[PYPLOT]
    shown = _current.last_shown if _current is not None and not pyplot.get_fignums() else None
    (shown or pyplot.gcf()).savefig(*args, **kwargs)


def send_open() -> None:
    if _current is not None and hasattr(sys.modules.get(PYPLOT), "get_fignums"):
        try:
            show()
        except Exception as error:
            _current.mail.note("figure_failed", name=type(error).__name__)


class PyplotFinder:
    """Puts `show` in place as soon as pyplot has been imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != PYPLOT:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_patch(module: Any) -> None:
            load(module)
            module.show, module.savefig = show, savefig
            module.Figure.show = lambda figure, warn=True: None

        spec.loader.exec_module = load_and_patch  # type: ignore[method-assign]
        return spec


def watch_for_pyplot() -> None:
    sys.meta_path.insert(0, PyplotFinder())
