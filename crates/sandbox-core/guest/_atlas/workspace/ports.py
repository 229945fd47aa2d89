"""Joins lanes to connections on the container's own loopback."""

from __future__ import annotations

import _socket
import errno

from _atlas.link import sockets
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


async def listen(channel: Channel, port: int, listener: int, most: int) -> None:
    """Opens a lane for each connection, for as long as this one is open."""
    sock, connections = sockets.listen(port), set[_socket.socket]()

    async def serve(connection: _socket.socket) -> None:
        accepted = Channel(channel.lane.link.open(listener))
        await join(accepted, connection, resets=True)
        connection.close()
        accepted.close()
        connections.remove(connection)

    try:
        await channel.reply()
        while not channel.is_closed:
            await loop.readable(sock.fileno(), or_until=lambda: channel.is_closed)
            if connection := sockets.accept(sock):
                connections.add(connection)
                loop.start(serve(connection))
            await loop.until(lambda: len(connections) < most or channel.is_closed)
    finally:
        sock.close()


async def join(channel: Channel, sock: _socket.socket, resets: bool = False) -> None:
    """Copies both ways. Each direction ends by itself, unless a lane that is dropped `resets`."""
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
        if resets and not channel.is_finished:
            await loop.until(lambda: not is_reading)
            return sockets.reset(sock)
        sock.shutdown(_socket.SHUT_WR)
    except OSError:  # The program has stopped reading, and may still have last words.
        pass
    await loop.until(lambda: not is_reading)
