"""PID 1 of the browser's container. `src/egress/lanes.rs` is the twin.

It carries Playwright's driver, and each connection that Chromium makes to its proxy, as numbered
lanes over the standard streams. A side sends only as much as it has been given credit for, so a
large download cannot hold up the driver.
"""

import asyncio
import contextlib
import importlib.util
import itertools
import os
import signal
import socket
import struct
import subprocess
import sys

HEADER = struct.Struct(">BII")
OPEN, DATA, CREDIT, CLOSE = range(4)
WINDOW = 256 * 1024
CHUNK = 32 * 1024
DRIVER = 0
PROXY_PORT = 3128

lanes: dict[int, "Lane"] = {}


def send(kind: int, lane: int, value: int = 0, data: bytes = b"") -> None:
    sys.stdout.buffer.write(HEADER.pack(kind, lane, value) + data)
    sys.stdout.buffer.flush()


class Lane:
    def __init__(self, number: int) -> None:
        self.number = number
        self.credit = WINDOW
        self.has_credit = asyncio.Event()
        self.inbox: asyncio.Queue[bytes] = asyncio.Queue()

    async def upward(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(min(CHUNK, self.credit)):
                self.credit -= len(data)
                send(DATA, self.number, len(data), data)
                while not self.credit:
                    self.has_credit.clear()
                    await self.has_credit.wait()

    async def downward(self, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while data := await self.inbox.get():
                writer.write(data)
                await writer.drain()
                send(CREDIT, self.number, len(data))


async def carry(number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    lane = lanes[number] = Lane(number)
    if number != DRIVER:
        send(OPEN, number)
    tasks = [asyncio.create_task(lane.upward(reader)), asyncio.create_task(lane.downward(writer))]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    del lanes[number]
    send(CLOSE, number)
    writer.close()


async def hear_host() -> None:
    host = asyncio.StreamReader()
    loop = asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(host), sys.stdin)
    while True:
        kind, number, value = HEADER.unpack(await host.readexactly(HEADER.size))
        data = await host.readexactly(value) if kind == DATA else b""
        if (lane := lanes.get(number)) and kind == CREDIT:
            lane.credit += value
            lane.has_credit.set()
        elif lane:
            lane.inbox.put_nowait(data)


def start_driver() -> socket.socket:
    package = importlib.util.find_spec("playwright")
    if package is None or package.origin is None:
        sys.exit("the image has no Playwright")
    folder = os.path.join(os.path.dirname(package.origin), "driver")
    ours, theirs = socket.socketpair()
    with theirs:
        command = [f"{folder}/node", f"{folder}/package/cli.js", "run-driver"]
        subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno())
    # The kernel then reaps the orphans that Chromium leaves to PID 1.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    return ours


async def main() -> None:
    driver = await asyncio.open_connection(sock=start_driver())
    numbers = itertools.count(DRIVER + 1)
    await asyncio.start_server(
        lambda reader, writer: carry(next(numbers), reader, writer), "127.0.0.1", PROXY_PORT
    )
    tasks = [asyncio.create_task(carry(DRIVER, *driver)), asyncio.create_task(hear_host())]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    os._exit(0)


asyncio.run(main())
