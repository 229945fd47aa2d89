"""Runs a command at a terminal, and gives the answers on standard input to its questions."""

import os
import pty
import sys

answers = sys.stdin.read().split()
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
screen, answered = b"", 0
while True:
    try:
        screen += os.read(terminal, 4096)
    except OSError:
        break
    if screen.count(b"Go ahead?") > answered and screen.endswith(b": "):
        os.write(terminal, answers[answered].encode() + b"\n")
        answered += 1
print(screen.decode())
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
