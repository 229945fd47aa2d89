"""JSON for the guest's own messages, without the cost of importing `json`."""

from __future__ import annotations

from _json import encode_basestring, make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MARK = " [...] "


class _Options:
    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_int, parse_float, parse_constant = int, float, float


_scan = make_scanner(_Options)  # type: ignore[arg-type]


def loads(json: bytes | bytearray | memoryview) -> Any:
    return parse(str(json, "utf-8"))


def parse(text: str) -> Any:
    return _scan(text, 0)[0]


def dumps(value: object) -> bytes:
    return _text(value).encode(errors="replace")


def _text(value: object) -> str:
    if value is None:
        return "null"
    if value is True or value is False:
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, dict):
        fields = [f"{encode_basestring(key)}:{_text(item)}" for key, item in value.items()]
        return "{" + ",".join(fields) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_text, value)) + "]"
    return encode_basestring(str(value))


def shorten(text: str, limit: int) -> str:
    """Keeps both ends of a long text, around a mark."""
    if len(text) <= limit:
        return text
    half = (limit - len(MARK)) // 2
    return text[:half] + MARK + text[-half:]
