"""Seccomp filters, written as lists of classic BPF's steps with labels between them."""

from __future__ import annotations

import errno

from _atlas import kernel

# The ABIs that filters are written for. Each is little-endian.
X86_64, I386, AARCH64, ARM, RISCV64 = 0xC000003E, 0x40000003, 0xC00000B7, 0x40000028, 0xC00000F3
# Without this bit, a call of the x32 ABI has x86-64's number.
X32_BIT = 0x40000000

LOAD, AND, JUMP, IF_EQUAL, IF_ABOVE, IF_ANY_BIT, RETURN = 0x20, 0x54, 0x05, 0x15, 0x25, 0x45, 0x06
NUMBER, ABI, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, REFUSE, NO_SUCH_CALL = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x00050000 | errno.ENOSYS

TYPE_CHECKING = False
if TYPE_CHECKING:
    # A label, or an operation, its operand, and where to go if true and if false ("" is onwards).
    Line = str | tuple[int, int, str, str]


def install(lines: list[Line]) -> None:
    """Every later child inherits the filter, and none can take it off."""
    kernel.add_seccomp_filter(assemble(lines))


def dispatch(labels: dict[int, dict[int, str]]) -> list[Line]:
    """Goes to the label of the call, by its ABI and its number, and allows one that has none."""
    lines: list[Line] = []
    for abi, calls in labels.items():
        lines += [
            (LOAD, ABI, "", ""),
            (IF_EQUAL, abi, "", f"after {abi}"),
            (LOAD, NUMBER, "", ""),
            (AND, 0xFFFFFFFF ^ X32_BIT, "", ""),
            *[(IF_EQUAL, number, label, "") for number, label in calls.items()],
            f"after {abi}",
        ]
    return [*lines, (RETURN, ALLOW, "", "")]


def assemble(lines: list[Line]) -> bytes:
    places: dict[str, int] = {}
    steps: list[tuple[int, int, str, str]] = []
    for line in lines:
        if isinstance(line, str):
            places[line] = len(steps)
        else:
            steps.append(line)
    code = b""
    for following, (operation, operand, *labels) in enumerate(steps, 1):
        skips = [places[label] - following if label else 0 for label in labels]
        code += bytes([operation, 0, *skips]) + operand.to_bytes(4, "little")
    return code
