"""The porter: hands its streams to the sandbox, and then makes the sandbox's TCP sockets.

The owner starts it with `exec`, whose streams no log has. It has a container and a user of its own,
so the code can neither see it nor signal it. It reads nothing of the code's but two numbers.
"""

from __future__ import annotations

import errno
import fcntl
import os
import select
import signal
import socket
import struct
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seal import tied_socket

RECEIVE, SEND, ADD_FD, AND_SEND = 0xC0502100, 0xC0182101, 0x40182103, 2
# Each takes some kilobytes of the memory of whoever made it, and ours must not run out.
MAX_SOCKETS = 4096


def announce() -> None:
    """Has this container's PID 1 end when we do. It takes its name once it is listening."""
    while True:
        with open("/proc/1/comm") as name:
            if name.read() == "lodge\n":
                return os.kill(1, signal.SIGUSR1)
        time.sleep(0.01)


def hand_over() -> int:
    """Returns the seal's listener. The owner gives up if the sandbox is not there in time."""
    with socket.socket(socket.AF_UNIX) as sandbox:
        while sandbox.connect_ex("\0atlas-sandbox"):
            if select.select([0], [], [], 0.01)[0]:
                raise SystemExit
        streams = struct.pack("3i", 0, 1, 2)
        sandbox.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, streams)])
        for _, _, listener in sandbox.recvmsg(1, socket.CMSG_LEN(4))[1]:
            return int(struct.unpack("i", listener)[0])
    # The sandbox has said why it is not sealed.
    raise SystemExit


def answer(listener: int) -> None:
    request, kind, protocol = struct.unpack(
        "Q32xI4xI28x", fcntl.ioctl(listener, RECEIVE, bytes(80))
    )
    if kind & 0xF == socket.SOCK_DGRAM and kind & socket.SOCK_NONBLOCK:
        count_lookup()
    try:
        if count_sockets() >= MAX_SOCKETS:
            raise OSError(errno.ENFILE, "the pod has too many sockets")
        with tied_socket(kind, protocol) as made:
            # A connection to anywhere else is never answered. This ends the wait in 3 seconds.
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 1)
            flags = kind & socket.SOCK_CLOEXEC
            fcntl.ioctl(
                listener, ADD_FD, struct.pack("Q4I", request, AND_SEND, made.fileno(), 0, flags)
            )
    except OSError as error:
        fcntl.ioctl(listener, SEND, struct.pack("QqiI", request, 0, -(error.errno or 1), 0))


def count_sockets() -> int:
    with open("/proc/net/sockstat") as table:
        return int(table.readline().split()[-1])


def count_lookup() -> None:
    """The supervisor learns that a name was looked up from the kernel's count of lost datagrams."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as lookup:
        lookup.sendto(b"", ("127.0.0.1", 53))


def serve(listener: int) -> None:
    """Until every sealed process has ended."""
    events = select.poll()
    events.register(listener, select.POLLIN)
    while not events.poll()[0][1] & select.POLLHUP:
        try:
            answer(listener)
        except OSError:
            # The process that asked has been killed.
            continue


announce()
serve(hand_over())
