"""The sockets at which a program reaches the host. Each connection to one becomes a lane."""

from __future__ import annotations

import _socket
import sys

BACKLOG = 1024
# A `struct linger` that is on, with no time.
RESET = (1).to_bytes(4, sys.byteorder) + bytes(4)


def listen(address: int | str) -> _socket.socket:
    """Takes a port of loopback, or the name of a Unix socket."""
    listener = _socket.socket(_socket.AF_UNIX if isinstance(address, str) else _socket.AF_INET)
    try:
        if isinstance(address, str):
            listener.bind(address)
        else:
            listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
            # Connections inherit this.
            listener.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            listener.bind(("127.0.0.1", address))
        listener.listen(BACKLOG)
        listener.setblocking(False)
    except OSError:
        listener.close()
        raise
    return listener


def accept(listener: _socket.socket) -> _socket.socket | None:
    try:
        fd, _ = listener._accept()  # type: ignore[attr-defined]
    except OSError:
        return None
    connection = _socket.socket(listener.family, _socket.SOCK_STREAM, 0, fd)
    connection.setblocking(False)
    return connection


def reset(connection: _socket.socket) -> None:
    """Closes it so that the program cannot take what it has read for the whole."""
    connection.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, RESET)
    connection.close()
