"""Runs in a pod: makes random calls on sockets, and looks for one that could leave the pod.

No call connects or sends anything.
"""

import ctypes
import os
import random
import socket
import time
from contextlib import suppress

# x86-64's, and arm64's.
SOCKET, SOCKETPAIR, SETSOCKOPT = (41, 53, 54) if os.uname().machine == "x86_64" else (198, 199, 208)
VALUES = [b"", b"eth0", b"lo", b"smc", bytes([1, 1, 1, 0])]
VALUES += [number.to_bytes(4, "little") for number in range(5)]
syscall = ctypes.CDLL(None).syscall


def word(dice, usual, most):
    """The kernel reads only the low half, and so must the filter."""
    low = dice.choice(usual) if dice.random() < 0.6 else dice.randrange(most)
    return ctypes.c_long(dice.choice([0, 0, 1, -1]) << 32 | low)


def make(dice):
    flags = dice.choice([0, socket.SOCK_NONBLOCK, socket.SOCK_CLOEXEC])
    kinds = [kind | flags for kind in (socket.SOCK_STREAM, socket.SOCK_STREAM, socket.SOCK_DGRAM)]
    words = word(dice, [1, 2, 2, 10, 16], 48), word(dice, kinds, 12), word(dice, [0, 6, 262], 270)
    if dice.random() < 0.8:
        made = [syscall(SOCKET, *words)]
    else:
        pair = (ctypes.c_int * 2)()
        made = pair if syscall(SOCKETPAIR, *words, pair) == 0 else []
    return [socket.socket(fileno=fd) for fd in made if fd >= 0]


def alter(dice, held):
    value = dice.choice([*VALUES, dice.randbytes(dice.randrange(64))])
    level, option = word(dice, [0, 1, 6], 300), word(dice, [4, 25, 31, 50, 62], 90)
    syscall(SETSOCKOPT, held.fileno(), level, option, value, len(value))


def is_harmless(held):
    if held.family != socket.AF_INET:
        is_routing = (held.family, held.proto) == (socket.AF_NETLINK, socket.NETLINK_ROUTE)
        return held.family == socket.AF_UNIX or is_routing
    with suppress(OSError):
        return (
            held.proto == socket.IPPROTO_TCP
            and held.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b"lo\0"
            and held.getsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, 40) == b""
            and held.getsockopt(socket.IPPROTO_TCP, 31, 16) == b""
        )
    return False


def walk(seeds, seconds):
    """Goes on until it has had both. Gives the seed that found a way out, if one did."""
    seed, tied, end = 0, 0, time.monotonic() + seconds
    while seed < seeds or time.monotonic() < end:
        dice = random.Random(seed := seed + 1)
        for held in make(dice):
            with held:
                tied += held.family == socket.AF_INET
                for _ in range(20):
                    if not is_harmless(held):
                        return {"breach": seed, "socket": repr(held)}
                    alter(dice, held)
    return {"seeds": seed, "tied": tied}
