"""JSON for the guest's own messages, without the cost of importing `json`."""

from __future__ import annotations

from _json import encode_basestring

MARK = " [...] "


def dumps(value: object) -> bytes:
    return _text(value).encode(errors="replace")


def _text(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, dict):
        return "{" + ",".join([f'"{key}":{_text(item)}' for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_text, value)) + "]"
    return encode_basestring(str(value))


def shorten(text: str, limit: int) -> str:
    """Keeps both ends of a long text, around a mark."""
    if len(text) <= limit:
        return text
    half = (limit - len(MARK)) // 2
    return text[:half] + MARK + text[-half:]
