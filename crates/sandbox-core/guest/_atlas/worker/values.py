"""Python values as JSON, written out piece by piece so that a huge one fails early and cheaply."""

from __future__ import annotations

import sys
from _collections_abc import Mapping, MappingView, Set
from _json import encode_basestring

from _atlas import bounds, plain
from _atlas.worker import imports, mailbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

BATCH = 2048
DIGITS_PER_BIT = 0.30103
INFINITY = float("inf")
# numpy prints an array of this size whole.
SMALL_ARRAY = 1000
# What is best said by its `str`.
TEXTUAL = (
    ("decimal", "Decimal"),
    ("uuid", "UUID"),
    ("pathlib", "PurePath"),
    ("datetime", "timedelta"),
    ("pandas", "Period"),
    ("pandas", "Interval"),
    ("pandas.api.extensions", "ExtensionDtype"),
    ("numpy", "dtype"),
)


class Unsendable(Exception):
    """Carries the reason, as a code."""


class NotPlain(Exception):
    """The value reads better as its repr than as JSON."""


class Fields:
    """An object whose keys need not be distinct, or hashable."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self.pairs = pairs


class Items:
    """An array that is made as it is written."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = items


def send(
    value: object,
    assigned: bool,
    mail: mailbox.Mailbox,
    stand_in: Callable[[], str] | None = None,
) -> None:
    """`stand_in` gives a text to send in place of a value that is too large."""
    max_digits = None if assigned else bounds.max_unasked_digits
    try:
        try:
            _put(value, Encoder, max_digits, mail)
        except Unsendable as error:
            if stand_in is None or _why(error) != "too_large":
                raise
            _put(stand_in(), Encoder, max_digits, mail)
            mail.note("abridged")
    except (Exception, SystemExit) as error:
        mail.note("unsendable", assigned=assigned, why=_why(error), name=type(error).__name__)


def send_if_plain(value: object, mail: mailbox.Mailbox) -> str | None:
    """Returns why it was not sent, if it was not."""
    try:
        _put(value, PlainEncoder, bounds.max_unasked_digits, mail)
    except (Exception, SystemExit) as error:
        return _why(error)
    return None


def _why(error: BaseException) -> str:
    return str(error.args[0]) if isinstance(error, Unsendable) else "failed"


def _put(value: object, kind: type[Encoder], max_digits: int | None, mail: mailbox.Mailbox) -> None:
    notes: dict[tuple[str, str], None] = {}

    def produce(write: Callable[[bytes], int]) -> None:
        encoder = kind(write, max_digits)
        encoder.encode(value)
        notes.update(encoder.notes)

    mail.put_parts(mailbox.VALUE, produce)
    for code, name in notes:
        mail.note(code, name=name)


def is_a(value: object, module: str, name: str) -> bool:
    """A value cannot be of a class whose module was never imported, so none is imported here."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def digits(number: int) -> str:
    """Writes an integer of any size, whatever limit the interpreter has on that."""
    if number < 0:
        return "-" + digits(-number)
    if number.bit_length() < 2000:
        return int.__repr__(number)
    half = number.bit_length() * 3 // 20
    high, low = divmod(number, 10**half)
    return digits(high) + digits(low).zfill(half)


def in_batches(sequence: Any, cut: Callable[[slice], Iterable[Any]]) -> Iterator[Any]:
    for start in range(0, len(sequence), BATCH):
        yield from cut(slice(start, start + BATCH))


def of_numpy(array: Any) -> object:
    # `tolist` and `item` turn times with nanoseconds into bare integers.
    if array.dtype.kind in "mM":
        if array.ndim:
            return Items(array)
        if str(array) == "NaT":
            return None
        is_in_tiny_units = array.dtype.str.endswith(("m8[ns]", "m8[us]", "m8[ms]", "m8[s]"))
        if is_in_tiny_units and (span := array.astype("m8[us]")) == array:
            return span.item()
        return str(array)
    if array.ndim == 0:
        item = array.item()
        return float(item) if array.dtype.kind == "f" else item
    if array.ndim > 1 and type(array).__name__ != "matrix":
        return Items(array)
    return Items(in_batches(array, lambda rows: array[rows].tolist()))


def of_frame(frame: Any) -> object:
    def rows(part: slice) -> Iterable[Any]:
        # Row by row through `values`, a column of integers beside one of floats would turn float.
        cut = frame.iloc[part]
        return cut.itertuples(index=False, name=None) if cut.shape[1] else [()] * len(cut)

    data = Items(in_batches(frame, rows))
    return {"columns": Items(frame.columns), "index": Items(frame.index), "data": data}


def part_of_key(part: Any) -> object:
    if is_a(part, "numpy", "number"):
        return part.item()
    is_span = is_a(part, "pandas", "Period") or is_a(part, "pandas", "Interval")
    return str(part) if is_span or is_a(part, "datetime", "timedelta") else part


class Encoder:
    def __init__(self, write: Callable[[bytes], object], max_digits: int | None) -> None:
        self.write = write
        self.max_digits = max_digits
        self.notes: dict[tuple[str, str], None] = {}
        self.parts: list[str] = []
        self.size = 0
        self.open: list[int] = []

    def encode(self, value: object) -> None:
        self.value(value)
        self.flush()

    def note(self, code: str, name: str = "") -> None:
        self.notes[code, name] = None

    def flush(self) -> None:
        text = "".join(self.parts)
        self.parts.clear()
        try:
            data = text.encode()
        except UnicodeEncodeError:
            self.note("lone_surrogate")
            data = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
        self.size += len(data)
        if self.size > bounds.max_result_bytes:
            raise Unsendable("too_large")
        self.write(data)

    def value(self, value: Any) -> None:
        kind = type(value)
        if kind is str:
            self.string(value)
        elif kind is int:
            self.integer(value)
        elif kind is float:
            self.parts.append(self.real(value))
        elif value is None or kind is bool:
            self.parts.append("null" if value is None else "true" if value else "false")
        elif kind is list or kind is tuple:
            self.array(value, value)
        elif kind is dict:
            self.mapping(value.items(), value)
        else:
            simple = self.simplify(value)
            if isinstance(simple, Items):
                self.array(simple.items, value)
            elif isinstance(simple, Fields):
                self.mapping(simple.pairs, value)
            else:
                self.value(simple)

    def string(self, text: str) -> None:
        if len(text) > bounds.max_result_bytes:
            raise Unsendable("too_large")
        self.parts.append(encode_basestring(text))
        if len(text) > 256:
            self.flush()

    def integer(self, number: int) -> None:
        if number.bit_length() < 64:
            self.parts.append(repr(number))
        elif number.bit_length() > 4 * bounds.max_result_bytes:
            raise Unsendable("too_large")
        elif self.max_digits and number.bit_length() * DIGITS_PER_BIT > self.max_digits:
            raise Unsendable("too_many_digits")
        elif len((text := digits(number)).lstrip("-")) <= bounds.max_digits:
            self.parts.append(text)
        else:
            self.string(text)

    def real(self, number: float) -> str:
        if -INFINITY < number < INFINITY:
            return repr(number)
        return '"Infinity"' if number > 0 else '"-Infinity"' if number < 0 else '"NaN"'

    def enter(self, owner: object) -> None:
        if id(owner) in self.open:
            raise Unsendable("cycle")
        if len(self.open) == bounds.max_result_depth:
            raise Unsendable("too_deep")
        self.open.append(id(owner))

    def array(self, items: Iterable[Any], owner: object) -> None:
        self.enter(owner)
        parts, before = self.parts, "["
        for item in items:
            parts.append(before)
            before = ","
            self.value(item)
            if len(parts) > BATCH:
                self.flush()
        parts.append("[]" if before == "[" else "]")
        self.open.pop()

    def mapping(self, pairs: Iterable[tuple[Any, Any]], owner: object) -> None:
        self.enter(owner)
        fields: Any = owner
        if type(owner) is not dict or not all(type(key) is str for key in fields):
            fields = {}
            for key, item in pairs:
                name = self.key(key)
                if name in fields:
                    self.note("key_collision")
                fields[name] = item
                if len(fields) > bounds.max_result_bytes // 8:
                    raise Unsendable("too_large")
        parts, before = self.parts, "{"
        for name, item in fields.items():
            parts.append(before)
            before = ","
            self.string(name)
            parts.append(":")
            self.value(item)
            if len(parts) > BATCH:
                self.flush()
        parts.append("{}" if before == "{" else "}")
        self.open.pop()

    def key(self, key: Any) -> str:
        if isinstance(key, str):
            return str.__str__(key)
        if type(key) is int:
            return digits(key)
        if is_a(key, "datetime", "date") or is_a(key, "datetime", "time"):
            return str(key.isoformat())
        if type(key) is tuple:  # From numpy 2 on, the text of a tuple would spell out np.int64(1).
            key = tuple(map(part_of_key, key))
        return str(key)

    def simplify(self, value: Any) -> object:
        """Takes one step from any value towards those that JSON has."""
        if isinstance(value, Items):
            return value
        pandas = sys.modules.get("pandas")
        if value is getattr(pandas, "NA", None) or value is getattr(pandas, "NaT", None):
            return None
        if is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "generic"):
            simple = of_numpy(value)
            return self.describe(value) if type(simple) is type(value) else simple
        if is_a(value, "pandas", "DataFrame"):
            return of_frame(value)
        if is_a(value, "pandas", "Series"):
            return self.series(value)
        if is_a(value, "pandas", "Index") or is_a(value, "pandas.api.extensions", "ExtensionArray"):
            return Items(value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int):
            return int.__index__(value)
        if isinstance(value, float):
            return float.__float__(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return self.binary(value)
        if isinstance(value, Mapping):
            return Fields(value.items())
        if isinstance(value, list | tuple | range | MappingView):
            return Items(value)  # type: ignore[arg-type]
        if is_a(value, "collections", "deque") or is_a(value, "array", "array"):
            return Items(value)
        if isinstance(value, Set):
            try:
                return Items(sorted(value))
            except TypeError:
                return Items(value)
        if is_a(value, "datetime", "date") or is_a(value, "datetime", "time"):
            return value.isoformat()
        if any(is_a(value, module, name) for module, name in TEXTUAL):
            return str(value)
        if hasattr(type(value), "__dataclass_fields__"):
            fields = sys.modules["dataclasses"].fields(value)
            return Fields((field.name, getattr(value, field.name)) for field in fields)
        return self.describe(value)

    def series(self, series: Any) -> object:
        index = series.index
        if len(index) > bounds.max_result_bytes // 4:
            raise Unsendable("too_large")
        # Labels of different types, such as 1 and "1", may have the same text.
        is_mixed = index.nlevels == 1 and index.inferred_type.startswith("mixed")
        if index.is_unique and not (is_mixed and len(set(map(self.key, index))) < len(index)):
            return Fields(series.items())
        self.note("repeated_index")
        return {"index": Items(index), "data": Items(series)}

    def binary(self, data: bytes | bytearray | memoryview) -> object:
        if len(data) > bounds.max_result_bytes:
            raise Unsendable("too_large")
        with imports.WithoutScratch():
            import binascii
        return {"base64": binascii.b2a_base64(bytes(data), newline=False).decode()}

    def describe(self, value: object) -> str:
        name = type(value).__name__
        self.note("not_awaited" if name == "coroutine" else "repr", plain.shorten(name, 60))
        return str.__str__(repr(value))


def is_opaque(value: Any) -> bool:
    """Whether its JSON is hard to read."""
    return (
        any(is_a(value, "pandas", name) for name in ("DataFrame", "Series", "Index"))
        or (is_a(value, "numpy", "ndarray") and value.size > SMALL_ARRAY)
        or isinstance(value, bytes | bytearray | memoryview)
    )


class PlainEncoder(Encoder):
    """Takes only what JSON says as well as Python does."""

    def simplify(self, value: Any) -> object:
        if is_opaque(value):
            raise NotPlain
        return super().simplify(value)

    def describe(self, value: object) -> str:
        raise NotPlain
