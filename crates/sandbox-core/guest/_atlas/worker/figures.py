"""Turns matplotlib's figures into PNG records: those shown, and those left open at the end.

In a script, `show` leaves figures open, as it does wherever there is no display. A session closes
them, as a notebook does.
"""

from __future__ import annotations

import sys
from _io import BytesIO

from _atlas import bounds
from _atlas.worker import preloaded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from _atlas.worker.mailbox import Mailbox

PYPLOT = "matplotlib.pyplot"

_current: SentFigures | None = None


class SentFigures:
    def __init__(self, mail: Mailbox, closes: bool) -> None:
        self.mail = mail
        self.closes = closes
        self.count = 0
        self.last_closed: Any = None
        # The hash of each open figure's last picture, and those that are known not to have changed.
        self.pictures: dict[Any, int] = {}
        self.unchanged: set[Any] = set()

    def show(self, figures: list[Any]) -> None:
        pyplot = sys.modules[PYPLOT]
        if self.closes and figures:
            self.last_closed = pyplot.gcf()
        try:
            for figure in figures:
                if figure not in self.unchanged:
                    self._send(figure)
        finally:
            if self.closes:
                pyplot.close("all")

    def _send(self, figure: Any) -> None:
        if self.count == bounds.max_figures:
            self.mail.note("figure_limit")
            return
        file = BytesIO()
        figure.savefig(file, format="png", bbox_inches="tight")
        png, before = file.getvalue(), self.pictures.get(figure)
        if not self.closes:
            self.pictures[figure] = hash(png)
            self.watch(figure)
        if before == hash(png):
            return
        if not self.mail.put_figure(png):
            self.mail.note("figure_limit")
            return
        self.count += 1
        if before is not None:
            self.mail.note("figure_shown_again")

    def watch(self, figure: Any) -> None:
        callback = figure.stale_callback

        def on_change(artist: Any, is_stale: bool) -> None:
            self.unchanged.discard(figure)
            figure.stale_callback = callback
            if callback:
                callback(artist, is_stale)

        figure.stale_callback = on_change
        self.unchanged.add(figure)


def begin(mail: Mailbox | None, closes: bool) -> None:
    """With no mailbox, pyplot is left to itself."""
    global _current
    _current = SentFigures(mail, closes) if mail else None


def still_open() -> list[Any]:
    helpers: Any = getattr(sys.modules.get(PYPLOT), "_pylab_helpers", None)
    managers = helpers.Gcf.figs.items() if helpers else ()
    return [manager.canvas.figure for _, manager in sorted(managers)]


def send(figures: list[Any]) -> None:
    if _current is not None and figures:
        try:
            _current.show(figures)
        except Exception as error:
            _current.mail.note("figure_failed", name=type(error).__name__)


def _patch(pyplot: Any) -> None:
    real_show, real_savefig = pyplot.show, pyplot.savefig

    def show(*args: object, **kwargs: object) -> None:
        if _current is None:
            real_show(*args, **kwargs)
        elif kwargs.get("block") is not False:  # Otherwise the code goes on drawing.
            _current.show(still_open())

    def savefig(*args: object, **kwargs: object) -> None:
        figures = still_open()
        if _current is not None and _current.last_closed and not figures:
            # Saving after `show` would otherwise save a new, blank figure.
            _current.last_closed.savefig(*args, **kwargs)
            return
        unchanged = set(_current.unchanged) if _current is not None else set()
        real_savefig(*args, **kwargs)
        # Saving counts as a change, though it makes none.
        if _current is not None:
            for figure in unchanged - _current.unchanged:
                _current.watch(figure)

    pyplot.show, pyplot.savefig = _named_as(real_show, show), _named_as(real_savefig, savefig)


def _named_as(original: Any, function: Callable[..., None]) -> Callable[..., None]:
    for name in ("__module__", "__qualname__", "__doc__"):
        setattr(function, name, getattr(original, name))
    return function


def watch_for_pyplot() -> None:
    preloaded.after_loading[PYPLOT] = _patch
