"""Reads a request from the supervisor's pipe, and puts its parts where the code will find them."""

from __future__ import annotations

import os
import sys
from os import fstat, unlink
from stat import S_ISREG

from _atlas import SCRATCH, kernel, plain
from _atlas.worker import imports, workdir

# Our descriptors sit far above those that the code will be given.
REQUESTS = 1000


def read_exactly(size: int) -> bytearray:
    return kernel.read_exactly(REQUESTS, size)


def parse_input(data: bytes | bytearray) -> object:
    with imports.WithoutScratch():
        import json
    text = data.decode()
    del data
    try:
        return json.loads(text)
    except ValueError:  # An integer past Python's limit on digits. The host checked the rest.
        limit = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(0)
        try:
            return json.loads(text)
        finally:
            sys.set_int_max_str_digits(limit)


class Request:
    """The fields of `WorkerHeader` in `python/order.rs`, and then the code."""

    def __init__(self) -> None:
        header_bytes = int.from_bytes(read_exactly(2), "big")
        header = plain.loads(read_exactly(header_bytes))
        self.program: str = header["program"]
        self.lifetime: str = header["lifetime"]
        self.capture: bool = header["capture"]
        self.has_files: bool = header["has_files"]
        self.code_bytes: int = header["code_bytes"]
        self.input_bytes: int = header["input_bytes"]
        self.stdin_bytes: int = header["stdin_bytes"]
        self.size = 2 + header_bytes + self.code_bytes + self.input_bytes + self.stdin_bytes
        self.path = f"{SCRATCH}/{self.program}"
        self.source = ""


def save_program(path: str, code: bytearray) -> None:
    """`inspect` and `multiprocessing` read it. A session that has filled scratch goes without."""
    try:
        fd = open_program(path)
    except OSError:
        return
    try:
        kernel.write_all(fd, code)
        os.ftruncate(fd, len(code))
    except OSError:
        pass
    os.utime(fd, ns=(workdir.PROGRAM_TIME_NS, workdir.PROGRAM_TIME_NS))
    os.close(fd)


def open_program(path: str) -> int:
    """An earlier step may have linked the file to another name, or put anything in its place."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        fd = os.open(path, flags, 0o644)
    except OSError:
        pass
    else:
        status = fstat(fd)
        if S_ISREG(status.st_mode) and status.st_nlink == 1:
            return fd
        os.close(fd)
    unlink(path)
    return os.open(path, flags, 0o644)
