"""Reads a request from the supervisor's pipe, and puts its parts where the code will find them."""

from __future__ import annotations

import os
import sys
from os import close, fstat, ftruncate, unlink, utime
from os import open as open_descriptor
from stat import S_ISREG

from _atlas import IS_CONTEXT, SCRATCH, kernel, plain, trust
from _atlas.worker import workdir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Our descriptors sit far above those that the code will be given.
REQUESTS = 1000
# The contexts of a workspace all keep their programs in one folder.
PROGRAM_PREFIX = f".{os.getpid()}" if IS_CONTEXT else ""


def read_exactly(size: int) -> bytearray:
    return kernel.read_exactly(REQUESTS, size)


def read_json(size: int) -> Any:
    text = read_exactly(size).decode()
    try:
        return plain.parse(text)
    except ValueError:  # An integer past Python's limit on digits. The host checked the rest.
        limit = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(0)
        try:
            return plain.parse(text)
        finally:
            sys.set_int_max_str_digits(limit)


class Request:
    """The fields of `WorkerHeader` in `python/order.rs`, and the code. The rest is read later."""

    def __init__(self) -> None:
        header_bytes = int.from_bytes(read_exactly(4), "big")
        header = read_json(header_bytes)
        self.program: str = PROGRAM_PREFIX + header["program"]
        self.lifetime: str = header["lifetime"]
        self.is_plain: bool = header["mode"] == "plain"
        self.is_notebook: bool = header["mode"] == "notebook"
        self.is_cell: bool = header["is_cell"]
        self.capture: bool = header["capture"]
        self.environment: dict[str, str] = header["env"]
        # What the judge calls, with the input as its arguments.
        self.call: str | None = header["call"]
        self.functions: list[str] = header["functions"]
        self.input_bytes: int = header["input_bytes"]
        self.stdin_bytes: int = header["stdin_bytes"]
        self.code = bytes(read_exactly(header["code_bytes"]))
        self.size = 4 + header_bytes + len(self.code) + self.input_bytes + self.stdin_bytes
        self.path = f"{SCRATCH}/{self.program}"
        if header["trust"]:
            self._take_trust(**header["trust"])

    def _take_trust(self, path: str, size: int) -> None:
        self.size += size
        try:
            trust.install(path, read_exactly(size))
        except OSError:  # An earlier step has filled the folder, and its clients will say so.
            return


def save_program(path: str, code: bytes) -> None:
    """`inspect` and `multiprocessing` read it. A session that has filled scratch goes without."""
    try:
        fd = open_program(path)
    except OSError:
        return
    try:
        kernel.write_all(fd, code)
        ftruncate(fd, len(code))
    except OSError:
        pass
    utime(fd, ns=(workdir.PROGRAM_TIME_NS, workdir.PROGRAM_TIME_NS))
    close(fd)


def open_program(path: str) -> int:
    """An earlier step may have linked the file to another name, or put anything in its place."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        fd = open_descriptor(path, flags, 0o644)
    except OSError:
        pass
    else:
        status = fstat(fd)
        if S_ISREG(status.st_mode) and status.st_nlink == 1:
            return fd
        close(fd)
    unlink(path)
    return open_descriptor(path, flags, 0o644)
