"""What makes a step a cell: it shows values as a Jupyter kernel does, in each of their forms."""

from __future__ import annotations

import os
import sys
from _io import BytesIO
from time import tzset

from _atlas import bounds
from _atlas.worker import failure, figures, imports, mailbox, reprs, values
from _atlas.worker.outcome import Outcome
from _atlas.worker.values import is_a

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from _atlas.worker.program import Program

TEXT, JSON, PNG = "text/plain", "application/json", "image/png"
# `Displayed::TABLE` in `api/displayed.rs`.
TABLE = "application/x-table+json"
METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    PNG: "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    JSON: "_repr_json_",
    "application/javascript": "_repr_javascript_",
}


class Cell(figures.SentFigures):
    """Figures take their turn among the other things that are shown."""

    def __init__(self, mail: mailbox.Mailbox) -> None:
        super().__init__(mail, closes=True, shows_saved=False)
        self.room = bounds.max_display_bytes

    def display(self, *shown: Any, raw: bool = False, **options: object) -> None:
        for value in shown:
            self._send(_encoded(value) if raw else _formats(value), is_value=False)

    def add(self, figure: Any) -> bool:
        self.owed.pop(figure, None)
        if figure in self.unchanged:
            return False
        self.display(figure)
        self.watch(figure)
        return True

    def add_png(self, png: bytes) -> bool:
        self.display({PNG: png}, raw=True)
        return True

    def finish(self, last: object) -> None:
        """Shows the last expression, and then the figures that are open."""
        self.mail.put(mailbox.EXTRAS_BEGIN)
        try:
            if last is not None:
                self._send(_formats(last), is_value=True)
            if unsent := figures.unsent():
                self.show(unsent)
        except (Exception, SystemExit) as error:
            _warn("a result could not be shown", error)
        self.mail.put(mailbox.EXTRAS_END)

    def _send(self, formats: dict[str, bytes], is_value: bool) -> None:
        fields = b",".join(_json(name) + b":" + json for name, json in formats.items())
        record = b'{"is_value":%b,"formats":{%b}}' % (_json(is_value), fields)
        self.count += 1
        # The last expression is often all that a caller reads, so it has a place of its own.
        fits = is_value or (self.count <= bounds.max_displays and len(record) <= self.room)
        if fits and self.mail.put_large(mailbox.DISPLAY, record):
            self.room -= len(record)
        else:
            self.mail.note("display_limit")


class CellOutcome(Outcome):
    """Any exception is reported whole and is not printed, and `exit()` is one like another."""

    def __init__(self, program: Program, mail: mailbox.Mailbox) -> None:
        super().__init__(program, is_step=True, is_brief=True)
        self.mail = mail
        self.pid = os.getpid()

    def explain(self, error: BaseException) -> None:
        if os.getpid() != self.pid:
            super().explain(error)
            return
        _, self.exception = failure.describe(error, self.program.filename, True, True)
        message = failure.text_of(error).encode(errors="replace")
        if len(message) <= bounds.max_result_bytes:
            self.mail.put_large(mailbox.MESSAGE, message)


def restore_variables(before: dict[str, str | None]) -> None:
    """A cell's own variables last only as long as it does."""
    for name, value in before.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in before:
        tzset()


def _formats(value: Any) -> dict[str, bytes]:
    """One that fails costs only itself."""
    formats = {TEXT: _text(value)}
    if isinstance(value, list | dict):
        try:
            formats[JSON] = _json(value, values.PlainEncoder)
        except Exception:  # It holds more than plain data, or too much.
            pass
    for make in _makers(value):
        try:
            formats |= _encoded(make() or {})
        except Exception as error:
            _warn(f"a form of a {type(value).__name__} was left out", error)
    return formats


def _makers(value: Any) -> Iterator[Callable[[], Any]]:
    """Each gives some of its forms, by their media types."""

    def calling(name: str, method: str) -> Callable[[], Any]:
        return lambda: {name: _without_metadata(getattr(value, method)())}

    if is_a(value, "matplotlib.figure", "Figure"):
        yield lambda: {PNG: figures.cropped_png(value)}
    if is_a(value, "pandas", "DataFrame") and len(set(map(str, value))) == value.shape[1]:
        yield lambda: {TABLE: {str(name): _cells(column) for name, column in value.items()}}
    for name, method in METHODS.items():
        if hasattr(type(value), method):
            yield calling(name, method)
    if hasattr(type(value), "_repr_mimebundle_"):
        yield lambda: _without_metadata(value._repr_mimebundle_(include=None, exclude=None))


def _without_metadata(form: Any) -> Any:
    return form[0] if type(form) is tuple and len(form) == 2 else form


def _cells(column: Any) -> values.Items:
    def cut(rows: slice) -> Any:
        part = column.iloc[rows]
        return part.astype(object).where(part.notna(), None)

    return values.Items(values.in_batches(column, cut))


def _text(value: object) -> bytes:
    is_long = isinstance(value, reprs.CONTAINERS) and len(value) > bounds.max_text_chars
    try:
        return _json(reprs.of(value) if is_long else repr(value))
    except values.Unsendable:
        return _json(reprs.of(value, is_huge=True))


def _encoded(forms: dict[str, Any]) -> dict[str, bytes]:
    def of(form: object) -> bytes:
        if not isinstance(form, bytes):
            return _json(form)
        with imports.WithoutScratch():
            import binascii
        return b'"%b"' % binascii.b2a_base64(form, newline=False)

    return {str(name): of(form) for name, form in forms.items() if form is not None}


def _json(value: object, encoder: type[values.Encoder] = values.Encoder) -> bytes:
    json = BytesIO()
    encoder(json.write, bounds.max_unasked_digits).encode(value)
    return json.getvalue()


def _warn(what: str, error: BaseException) -> None:
    why = "it is too large" if isinstance(error, values.Unsendable) else repr(error)
    print(f"{what}: {why}", file=sys.stderr)
