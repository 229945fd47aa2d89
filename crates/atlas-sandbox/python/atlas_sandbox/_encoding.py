"""Arguments as the JSON of a request. What would silently become something else is refused."""

import dataclasses
import datetime
import itertools
import json
import os
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import InputTooLargeError, InvalidRequestError
from ._options import Files

# What one run takes in all. Past it, files are not even read.
_MAX_FILES_MB = 256
_MAX_DIGITS = 4000


def _plain(value: Any) -> object:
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
        # Or its dates and durations would be counts of nanoseconds.
        return (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_ENCODER = json.JSONEncoder(
    default=_plain, ensure_ascii=False, allow_nan=False, separators=(",", ":")
)


def encode(value: object) -> bytes:
    try:
        return _ENCODER.encode(value).encode()
    except UnicodeEncodeError as error:
        raise not_unicode(error) from None
    except (TypeError, ValueError, RecursionError) as error:
        remedy = "use dicts, lists, strings and finite numbers, or send it in a file"
        raise InvalidRequestError(f"a value cannot be sent: {error}; {remedy}") from None


def not_unicode(error: UnicodeEncodeError) -> InvalidRequestError:
    near = ascii(error.object[max(0, error.start - 40) : error.end + 20])
    return InvalidRequestError(
        f"the text near {near} has a lone surrogate, as from bytes that are not UTF-8; replace it"
    )


def text_or_bytes(value: object) -> object:
    is_bytes = isinstance(value, bytes | bytearray | memoryview)
    return {"base64": b64encode(value).decode()} if is_bytes else value  # type: ignore[arg-type]


def decode(text: bytearray) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        # Python refuses to read a very long integer. As a string, it is as it is in an answer.
        return json.loads(text, parse_int=lambda it: int(it) if len(it) <= _MAX_DIGITS else it)


def sendable_tests(tests: object) -> list[object]:
    if not isinstance(tests, Iterable) or isinstance(tests, str | Mapping):
        raise InvalidRequestError("`tests` must be a list of dicts; use `run` for code with none")
    return [_sendable_test(index, test) for index, test in enumerate(tests)]


def _is_json(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_json, value))
    return value is None or isinstance(value, str | int | float)


def _sendable_test(index: int, test: object) -> object:
    """A test that changed on its way would fail correct code."""
    if not isinstance(test, Mapping):
        return test
    if test.get("call") is None:
        return {name: text_or_bytes(value) for name, value in test.items()}
    args = test.get("args")
    if isinstance(args, list | tuple) and not _is_json(list(args)):
        raise InvalidRequestError(
            f"tests[{index}]: `args` may hold only what JSON does, and no tuple, set, array or "
            "key other than a string; add a function to the code that makes those and calls it"
        )
    if isinstance(test.get("expect"), bytes):
        raise InvalidRequestError(f"tests[{index}]: to expect bytes of a call, use `expect_repr`")
    return test


def read_files(files: Files) -> dict[str, object]:
    """Each name with its content. A folder stands for all that is in it."""
    if isinstance(files, str | os.PathLike):
        files = [files]
    if isinstance(files, Mapping):
        named = [(str(name), content) for name, content in files.items()]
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
    return {
        name: text_or_bytes(content.read_bytes() if isinstance(content, Path) else content)
        for name, content in found.items()
    }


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
