"""Arguments as the JSON of a request."""

import dataclasses
import datetime
import itertools
import json
import os
from base64 import b64encode
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import InputTooLargeError, InvalidRequestError
from ._options import Files

# What one run takes in all. Past it, files are not even read.
_MAX_FILES_MB = 256


def _plain(value: Any) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return {"base64": b64encode(value).decode()}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset | range):
        return list(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_ENCODER = json.JSONEncoder(default=_plain, allow_nan=False, separators=(",", ":"))


def encode(value: object) -> bytes:
    try:
        return _ENCODER.encode(value).encode()
    except (TypeError, ValueError, RecursionError) as error:
        remedy = "use dicts, lists, strings and finite numbers, or send it in a file"
        raise InvalidRequestError(f"a value cannot be sent: {error}; {remedy}") from None


def read_files(files: Files) -> dict[str, object]:
    """Each name with its content. A folder stands for all that is in it."""
    if isinstance(files, str | os.PathLike):
        files = [files]
    if isinstance(files, Mapping):
        named = list(files.items())
    else:
        named = [(os.path.basename(os.path.abspath(path)), Path(path)) for path in files]
    found: dict[str, object] = {}
    size = 0
    for name, content in itertools.chain.from_iterable(itertools.starmap(_expanded, named)):
        if name in found:
            raise InvalidRequestError(f"two files would be {name!r}; name them in a dict")
        found[name] = content
        size += content.stat().st_size if isinstance(content, Path) else 0
        if size > _MAX_FILES_MB << 20:
            raise InputTooLargeError(
                f"with {name!r}, the files are over {_MAX_FILES_MB} MB; use a workspace for them"
            )
    return {name: it.read_bytes() if isinstance(it, Path) else it for name, it in found.items()}


def _expanded(name: str, content: object) -> Iterator[tuple[str, object]]:
    if not isinstance(content, os.PathLike):
        yield name, content
    elif (path := Path(content)).is_file():
        yield name, path
    elif path.is_dir():
        for inner in sorted(path.iterdir()):
            # It could lead to something that was never meant to be sent.
            if inner.is_symlink():
                raise InvalidRequestError(f"{str(inner)!r} is a link; list the files to send")
            yield from _expanded(f"{name}/{inner.name}", inner)
    else:
        path.stat()
        raise InvalidRequestError(f"{str(path)!r} is no file or folder; send its content instead")
