"""Joins lanes to connections on the container's own loopback."""

from __future__ import annotations

import _socket
import errno

from _atlas.workspace import loop
from _atlas.workspace.channel import Channel, Closed
from _atlas.workspace.files import failure

# A server that binds `localhost` may have taken either.
LOOPBACKS = ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"))


async def connect(channel: Channel, port: int) -> None:
    for family, address in LOOPBACKS:
        try:
            sock = _socket.socket(family)
        except OSError as error:
            if error.errno == errno.EAFNOSUPPORT:
                continue
            raise
        try:
            sock.setblocking(False)
            if sock.connect_ex((address, port)) not in (0, errno.EINPROGRESS):
                continue
            await loop.writable(sock.fileno(), or_until=lambda: channel.is_closed)
            if sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR) == 0:
                await channel.reply()
                await join(channel, sock)
                return
        finally:
            sock.close()
    raise failure(errno.ECONNREFUSED)


async def listen(channel: Channel, port: int) -> None:
    """Opens a lane for each connection, for as long as this one is open."""
    listener = _socket.socket()
    try:
        listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen(128)
        listener.setblocking(False)
        await channel.reply()
        while not channel.is_closed:
            await loop.readable(listener.fileno(), or_until=lambda: channel.is_closed)
            try:
                fd, _ = listener._accept()  # type: ignore[attr-defined]
            except OSError:
                continue
            accepted = Channel(channel.lane.link.open({"type": "connection"}))
            loop.start(serve(accepted, _socket.socket(fileno=fd)))
    finally:
        listener.close()


async def serve(channel: Channel, sock: _socket.socket) -> None:
    sock.setblocking(False)
    await join(channel, sock)
    sock.close()
    channel.close()


async def join(channel: Channel, sock: _socket.socket) -> None:
    """Copies both ways. Each direction ends by itself."""
    sock.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    is_reading = True

    async def to_host() -> None:
        nonlocal is_reading
        try:
            await channel.copy_from(sock.fileno())
        except (OSError, Closed):
            pass
        if not channel.is_closed:
            channel.lane.finish()
        is_reading = False

    loop.start(to_host())
    try:
        await channel.copy_to(sock.fileno())
        sock.shutdown(_socket.SHUT_WR)
    except OSError:  # The program has stopped reading, and may still have last words.
        pass
    await loop.until(lambda: not is_reading)
