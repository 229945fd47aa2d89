"""Turns matplotlib's figures into PNG records: those shown, and those left open at the end.

In a script, `show` leaves figures open, as it does wherever there is no display. A session closes
them, as a notebook does. In the `notebook` mode, charts that were only saved follow those shown.
"""

from __future__ import annotations

import sys
from _io import BytesIO
from os import PathLike, fspath

from _atlas import bounds
from _atlas.worker import preloaded
from _atlas.worker.mailbox import FIGURE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from _atlas.worker.mailbox import Mailbox

PYPLOT = "matplotlib.pyplot"
PNG = b"\x89PNG"

_current: SentFigures | None = None


class SentFigures:
    def __init__(self, mail: Mailbox, closes: bool, shows_saved: bool) -> None:
        self.mail = mail
        self.closes = closes
        self.shows_saved = shows_saved
        self.count = 0
        self.last_closed: Any = None
        # What `show` closed in the step before this one.
        self.closed_before: Any = None
        # Those that were shown while the code went on drawing. They are sent at the end.
        self.owed: dict[Any, None] = {}
        # The hash of each figure's last picture, and those that are known not to have changed.
        self.pictures: dict[Any, int] = {}
        self.unchanged: set[Any] = set()
        # Pictures of what was saved and has not been shown, each with its figure.
        self.saved: list[tuple[Any, bytes]] = []

    def show(self, figures: list[Any]) -> None:
        pyplot = sys.modules[PYPLOT]
        if self.closes and still_open():
            self.last_closed = pyplot.gcf()
        try:
            for figure in figures:
                was_sent = figure in self.pictures
                if self.add(figure) and was_sent and not (self.closes or self.shows_saved):
                    self.mail.note("figure_shown_again")
        finally:
            if self.closes:
                pyplot.close("all")

    def add(self, figure: Any) -> bool:
        """Returns whether there was a new picture of it, and that was sent."""
        self.owed.pop(figure, None)
        if figure in self.unchanged:
            return self._add_as_saved(figure)
        if self._is_full():
            return False
        png, before = self.save_unseen(lambda: cropped_png(figure)), self.pictures.get(figure)
        self.pictures[figure] = hash(png)
        self.watch(figure)
        return before != hash(png) and self.add_png(png)

    def _add_as_saved(self, figure: Any) -> bool:
        places = [at for at, (saved, _) in enumerate(self.saved) if saved is figure]
        return bool(places) and self.add_png(self.saved.pop(places[-1])[1])

    def keep_saved(self, figure: Any, target: object) -> None:
        """The picture is the file itself if that is a PNG, so that a flaw in it can be seen."""
        if len(self.saved) == bounds.max_figures:
            self.mail.note("figure_limit")
            return
        file = BytesIO()
        try:
            if isinstance(target, str | PathLike) and fspath(target).lower().endswith(".png"):
                with open(target, "rb") as saved:
                    file.write(saved.read())
            if not file.getvalue().startswith(PNG):
                file = BytesIO()
                self.save_unseen(lambda: figure.savefig(file, format="png"))
        except Exception as error:
            self.fail(error)
            return
        self.saved.append((figure, file.getvalue()))
        self.watch(figure)

    def fail(self, error: Exception) -> None:
        self.mail.note("figure_failed", name=type(error).__name__)
        if self.shows_saved:
            print(f"{type(error).__name__}: {error}", file=sys.stderr)

    def save_unseen(self, save: Callable[[], Any]) -> Any:
        shows_saved, self.shows_saved = self.shows_saved, False
        try:
            return save()
        finally:
            self.shows_saved = shows_saved

    def add_png(self, png: bytes) -> bool:
        if self._is_full() or not self.mail.put_large(FIGURE, png):
            self.mail.note("figure_limit")
            return False
        self.count += 1
        return True

    def _is_full(self) -> bool:
        if self.count == bounds.max_figures:
            self.mail.note("figure_limit")
        return self.count == bounds.max_figures

    def watch(self, figure: Any) -> None:
        if figure in self.unchanged:
            return
        callback = figure.stale_callback

        def on_change(artist: Any, is_stale: bool) -> None:
            self.unchanged.discard(figure)
            figure.stale_callback = callback
            if callback:
                callback(artist, is_stale)

        figure.stale_callback = on_change
        self.unchanged.add(figure)


def cropped_png(figure: Any) -> bytes:
    """Takes in what sticks out, but not a label so far off that the picture would fill memory."""
    of_contents, near = figure.get_tightbbox, figure.bbox_inches.expanded(3, 3)

    def within_reach(*args: object, **kwargs: object) -> object:
        return near.intersection(near, of_contents(*args, **kwargs)) or figure.bbox_inches

    file, figure.get_tightbbox = BytesIO(), within_reach
    try:
        figure.savefig(file, format="png", bbox_inches="tight")
    finally:
        del figure.get_tightbbox
    return file.getvalue()


def begin(sent: SentFigures | None) -> None:
    """With none, pyplot is left to itself."""
    global _current
    before, _current = _current, sent
    if before and _current:
        _current.closed_before = before.last_closed


def still_open() -> list[Any]:
    helpers: Any = getattr(sys.modules.get(PYPLOT), "_pylab_helpers", None)
    managers = helpers.Gcf.figs.items() if helpers else ()
    return [manager.canvas.figure for _, manager in sorted(managers)]


def unsent() -> list[Any]:
    owed = _current.owed if _current is not None else {}
    return list({**owed, **dict.fromkeys(still_open())})


def is_drawing(value: object) -> bool:
    """Whether it is what a call to matplotlib returns, which code seldom means as an answer."""
    first = value[0] if type(value) is list and value else value
    return str(type(first).__module__).startswith("matplotlib.")


def add(figure: Any) -> None:
    if _current is not None:
        _current.add(figure)


def add_png(png: bytes) -> None:
    if _current is not None:
        _current.add_png(png)


def has_saved() -> bool:
    return _current is not None and bool(_current.saved)


def send(figures: list[Any]) -> None:
    if _current is None:
        return
    try:
        if figures:
            _current.show(figures)
    except Exception as error:
        _current.fail(error)
    while _current.saved:
        _current.add_png(_current.saved.pop(0)[1])


def _patch_pyplot(pyplot: Any) -> None:
    real_show, real_savefig = pyplot.show, pyplot.savefig

    def show(*args: object, **kwargs: object) -> None:
        if _current is None:
            real_show(*args, **kwargs)
        elif kwargs.get("block") is not False:
            _current.show(unsent())
        elif len(_current.owed) <= bounds.max_figures:
            _current.owed.update(dict.fromkeys(still_open()))

    def savefig(*args: object, **kwargs: object) -> None:
        closed = _current and (_current.last_closed or _current.closed_before)
        if _current and closed and not still_open():
            # Saving after `show` would otherwise save a new, blank figure.
            closed.savefig(*args, **kwargs)
            _current.last_closed = closed
        else:
            _save(pyplot.gcf(), args, lambda: real_savefig(*args, **kwargs))

    pyplot.show, pyplot.savefig = _named_as(real_show, show), _named_as(real_savefig, savefig)


def _patch_figure(module: Any) -> None:
    kind = module.Figure
    real_show, real_savefig = kind.show, kind.savefig

    def show(figure: Any, *args: object, **kwargs: object) -> None:
        if _current is None:
            real_show(figure, *args, **kwargs)
        else:
            _current.add(figure)

    def savefig(figure: Any, *args: object, **kwargs: object) -> None:
        if kwargs.get("format") in ("rgba", "raw"):  # A frame of an animation.
            real_savefig(figure, *args, **kwargs)
        else:
            _save(figure, args, lambda: real_savefig(figure, *args, **kwargs))

    kind.show, kind.savefig = _named_as(real_show, show), _named_as(real_savefig, savefig)


def _save(figure: Any, args: tuple[object, ...], save: Callable[[], object]) -> None:
    if (current := _current) is None:
        save()
        return
    if figure is not current.last_closed:  # The code has gone on to another.
        current.last_closed = current.closed_before = None
    was_unchanged = figure in current.unchanged
    current.save_unseen(save)
    if was_unchanged:  # Saving counts as a change, though it makes none.
        current.watch(figure)
    elif current.shows_saved:
        current.keep_saved(figure, args[0] if args else None)


def _named_as(original: Any, function: Callable[..., None]) -> Callable[..., None]:
    for name in ("__module__", "__qualname__", "__doc__"):
        setattr(function, name, getattr(original, name))
    return function


def watch_for_pyplot() -> None:
    preloaded.after_loading.update({PYPLOT: _patch_pyplot, "matplotlib.figure": _patch_figure})
