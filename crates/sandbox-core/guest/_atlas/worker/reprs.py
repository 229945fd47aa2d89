"""A value as text for a reader, in bounded time and memory."""

from __future__ import annotations

from _atlas import bounds, plain
from _atlas.worker import imports
from _atlas.worker.values import is_a

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STYLED_ROWS = 60
CONTAINERS = (list, tuple, set, frozenset, dict)
# What is shown of each container, and of each text, in a value that is too large to write out.
FEW_ITEMS, FEW_CHARS = 30, 300


def of(value: object, is_huge: bool = False) -> str:
    return plain.shorten(_whole(value, is_huge), bounds.max_text_chars)


def _whole(value: object, is_huge: bool) -> str:
    most = bounds.max_text_chars
    if is_a(value, "pandas.io.formats.style", "Styler"):
        return _styled(value)
    if is_a(value, "pandas", "DataFrame"):
        return _with_shape(value)
    if isinstance(value, str | bytes | bytearray) and len(value) > most:
        return f"{value[: most // 2]!r}{plain.MARK}{value[-most // 2 :]!r}"
    if is_huge or (isinstance(value, CONTAINERS) and len(value) > most):
        return _outline(value)
    return repr(value)


def _styled(styler: Any) -> str:
    if len(styler.data) > STYLED_ROWS:
        return _with_shape(styler.data)
    return str(styler.to_string(delimiter="\t")).rstrip("\n")


def _with_shape(frame: object) -> str:
    """pandas gives the shape only of a frame that it has cut."""
    text, shape = repr(frame), "[{} rows x {} columns]".format(*frame.shape)  # type: ignore[attr-defined]
    return text if text.endswith(shape) else f"{text}\n\n{shape}"


def _outline(value: object) -> str:
    with imports.WithoutScratch():
        import reprlib
    outline = reprlib.Repr()
    for kind in CONTAINERS:
        setattr(outline, f"max{kind.__name__}", FEW_ITEMS)
    outline.maxlevel, outline.maxstring, outline.maxother = 3, FEW_CHARS, FEW_CHARS
    return outline.repr(value)
