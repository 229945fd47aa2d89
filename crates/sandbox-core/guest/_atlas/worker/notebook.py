"""What the `notebook` mode adds to the code's surroundings."""

from __future__ import annotations

import builtins
from _io import BytesIO

from _atlas.worker import causes, figures, ipython, magics, preloaded, reprs
from _atlas.worker.values import is_a

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _atlas.worker.cell import Cell
    from _atlas.worker.mailbox import Mailbox

PANDAS_OPTIONS = {"display.max_columns": None, "display.width": 250, "display.max_colwidth": 200}
DRAWN_ON_A_FIGURE = (("matplotlib.axes", "Axes"), ("seaborn.axisgrid", "_BaseGrid"))
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")

_is_set_up = False
_cell: Cell | None = None
# What has been warned of in this run or step.
_warned: set[tuple[type, str]] = set()


def begin(source: str, mail: Mailbox, cell: Cell | None = None) -> str:
    """Returns the source as Python. In a session, what this sets up stays for later steps."""
    global _is_set_up, _cell
    _cell = cell
    if not _is_set_up:
        _is_set_up = True
        vars(builtins)["display"] = display
        ipython.offer(display)
        preloaded.when_loaded("pandas", _show_every_column)
        preloaded.when_loaded("PIL.Image", _show_images)
        preloaded.when_loaded("warnings", _warn_once)
    _warned.clear()
    causes.note_foreign_folder(source, mail)
    return magics.translate(source, mail, is_cell=cell is not None)


def is_silenced(source: str) -> bool:
    """A semicolon at the end asks for the last expression not to be shown."""
    last_line = source.rstrip().rpartition("\n")[2]
    # A `#` with no quote after it begins a comment.
    _, mark, after = last_line.rpartition("#")
    return last_line.endswith(";") and not (mark and "'" not in after and '"' not in after)


def display(*values: object, **options: Any) -> None:
    """Outside a cell, a picture is shown as an image, and anything else as printed text."""
    if _cell is not None:
        _cell.display(*values, **options)
        return
    for value in values:
        if not add_picture(value):
            print(reprs.of(value))


def add_picture(value: Any) -> bool:
    """Returns whether the value is one."""
    if any(is_a(value, module, name) for module, name in DRAWN_ON_A_FIGURE):
        # One that is open is sent in its turn.
        if value.figure not in figures.still_open():
            figures.add(value.figure)
        return True
    if is_a(value, "matplotlib.figure", "Figure"):
        figures.add(value)
        return True
    if is_a(value, "PIL.Image", "Image"):
        file = BytesIO()
        (value if value.mode in PNG_MODES else value.convert("RGB")).save(file, format="png")
        figures.add_png(file.getvalue())
        return True
    png = value._repr_png_() if hasattr(type(value), "_repr_png_") else None
    if isinstance(png, bytes):
        figures.add_png(png)
    return isinstance(png, bytes)


def _show_every_column(pandas: Any) -> None:
    for name, value in PANDAS_OPTIONS.items():
        pandas.set_option(name, value)


def _show_images(module: Any) -> None:
    def show(image: object, title: object = None) -> None:
        add_picture(image)

    module.Image.show = show


def _warn_once(warnings: Any) -> None:
    """Python's own record of what it has shown is wiped whenever a library changes a filter."""
    show = warnings._showwarnmsg_impl

    def show_if_new(warning: Any) -> None:
        seen = (warning.category, str(warning.message))
        if seen not in _warned:
            _warned.add(seen)
            show(warning)

    warnings._showwarnmsg_impl = show_if_new
