"""Each rule of the seal, and a control without it. The limits and Landlock are among the probes."""

import errno
import os
import re
import socket
import struct
from pathlib import Path

import pytest
import seal

from pods import PlainPod

# What each attempt gives under the seal, and what it may give without its rule. That depends on
# what the kernel was built with.
EXPECTED = {
    "32-bit calls": ("EPERM", ["done"]),
    "x32 calls": ("EPERM", ["done", "ENOSYS"]),
    "io_uring": ("EPERM", ["done", "ENOSYS"]),
    "listeners": ("EPERM", ["done"]),
    "Unix sockets": ("done", ["EAFNOSUPPORT"]),
    "routing sockets": ("done", ["EAFNOSUPPORT"]),
    "IPv4 sockets": ("ENOSYS", ["EAFNOSUPPORT"]),
    "other sockets": ("EAFNOSUPPORT", ["done"]),
    "other pairs": ("EAFNOSUPPORT", ["ENOTSUP"]),
    "ties by name": ("EPERM", ["done"]),
    "ties by number": ("EPERM", ["done"]),
    "IP options": ("EPERM", ["done"]),
    "protocols over TCP": ("EPERM", ["ENOENT"]),
}
REFUSED, NO_FAMILY = 0x50000 | errno.EPERM, 0x50000 | errno.EAFNOSUPPORT
ALLOWED, ASKED = 0x7FFF0000, 0x7FC00000
ARM64, ARM32 = 0xC00000B7, 0x40000028


def test_each_rule_decides_its_call_in_a_real_kernel(cluster, spec):
    spec["securityContext"]["seccompProfile"] = {"type": "Unconfined"}
    code = f"""
import json, pathlib
pathlib.Path("seal.py").write_text({Path(seal.__file__).read_text()!r})
exec({Path(__file__).with_name("seal_attempts.py").read_text()!r})
print(json.dumps(outcomes()))
"""
    with PlainPod(cluster, spec, code) as pod:
        outcomes = pod.answer()
    assert outcomes.keys() == EXPECTED.keys()
    for rule, (sealed, control) in outcomes.items():
        assert sealed == EXPECTED[rule][0] and control in EXPECTED[rule][1], (rule, sealed, control)


def test_no_random_calls_give_a_socket_that_could_leave(cluster, spec):
    seconds = int(os.environ.get("ATLAS_FUZZ_SECONDS", 0))
    code = Path(__file__).with_name("seal_walk.py").read_text()
    walked = cluster.answer(f"{code}walk(20_000, {seconds})", f"--timeout={seconds + 120}")
    print(walked)
    assert "breach" not in walked and walked["tied"] > 500
    with PlainPod(cluster, spec, f"{code}import json; print(json.dumps(walk(100, 0)))") as control:
        assert "breach" in control.answer()


def test_many_sockets_do_not_cost_the_porter_its_life(cluster):
    code = """
import os, socket
def hoard():
    held = []
    try:
        while len(held) < 1000: held.append(socket.socket())
    except OSError as error:
        return error.errno
    if os.fork() == 0:
        held.clear()
        os._exit(hoard())
    return os.waitstatus_to_exitcode(os.wait()[1])
hoard()"""
    assert cluster.answer(code, "--timeout=120", "--memory=1024") == errno.ENFILE


def verdict(program, abi, number, *arguments):
    """Runs classic BPF as the kernel would."""
    data = struct.pack("<IIQ6Q", number, abi, 0, *arguments, *[0] * (6 - len(arguments)))
    steps, at, word = list(struct.iter_unpack("HBBI", program)), 0, 0
    while (step := steps[at])[0] != 0x06:
        code, if_true, if_false, value = step
        if code == 0x20:
            [word] = struct.unpack_from("<I", data, value)
        else:
            at += if_true if {0x15: word == value, 0x45: word & value}[code] else if_false
        at += 1
    return step[3]


@pytest.mark.parametrize(
    ("call", "arguments", "expected"),
    [
        ("io_uring_setup", [], REFUSED),
        ("seccomp", [1, 8], REFUSED),
        ("seccomp", [1, 0], ALLOWED),
        ("socket", [socket.AF_UNIX], ALLOWED),
        ("socket", [socket.AF_NETLINK, 3, 0], ALLOWED),
        ("socket", [socket.AF_NETLINK, 3, 4], NO_FAMILY),
        ("socket", [socket.AF_INET], ASKED),
        # The kernel reads only the low word.
        ("socket", [1 << 32 | socket.AF_INET], ASKED),
        ("socket", [socket.AF_VSOCK], NO_FAMILY),
        ("socketpair", [socket.AF_TIPC], NO_FAMILY),
        ("socketpair", [socket.AF_UNIX], ALLOWED),
        ("setsockopt", [3, 1, 25], REFUSED),
        ("setsockopt", [3, 1, 62], REFUSED),
        ("setsockopt", [3, 0, 50], REFUSED),
        ("setsockopt", [3, 6, 31], REFUSED),
        ("setsockopt", [3, 6, socket.TCP_NODELAY], ALLOWED),
        ("read", [], ALLOWED),
    ],
)
def test_the_filter_for_arm64_goes_by_the_kernels_own_numbers(call, arguments, expected):
    header = Path("/usr/include/asm-generic/unistd.h").read_text()
    number = int(re.search(rf"#define __NR_{call} +(\d+)", header)[1])
    program = seal.assemble(seal.rules("aarch64"))
    assert verdict(program, ARM64, number, *arguments) == expected
    assert verdict(program, ARM32, number, *arguments) == REFUSED
