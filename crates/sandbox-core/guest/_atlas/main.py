"""What every guest does first: it hears the host's hello, and becomes what that asks for."""

import os
import sys

from _atlas import kernel
from _atlas.link.handshake import Handshake


def main() -> None:
    kernel.set_dumpable(False)
    reader, writer = os.dup(0), os.dup(1)
    # From here on a stray print goes to the host's diagnostics, and not into a frame.
    os.dup2(2, 1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)

    handshake = Handshake(reader, writer)
    # Anywhere else, signalling "every process" would reach processes that are not ours.
    if os.getpid() != 1 and handshake.role != "context":
        handshake.answer()
        sys.exit(1)
    if handshake.role == "workspace":
        from _atlas.workspace import init

        init.main(handshake)
    else:
        from _atlas.runner import supervisor

        supervisor.main(handshake)
