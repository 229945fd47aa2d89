"""Turns a notebook's `!command` and `%magic` lines into Python. Every line keeps its number."""

from __future__ import annotations

import builtins
import sys

from _atlas.worker import causes, imports, program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _atlas.worker.mailbox import Mailbox

SHELL = "__atlas_shell__"
IGNORED = ("%matplotlib", "%config", "%load_ext", "%reload_ext", "%autoreload", "%%time")


def translate(source: str, mail: Mailbox) -> str:
    """Only a line at which Python stops is changed, so a string or a `% x` goes on as it was."""
    lines = source.split("\n")
    suspects = {at for at, line in enumerate(lines) if _is_suspect(line.strip())}
    while suspects and (at := _first_error("\n".join(lines))) in suspects:
        suspects.remove(at)
        text = lines[at].lstrip()
        python = _as_python(text.rstrip())
        if python is None:
            mail.note("unknown_magic")
            break
        lines[at] = lines[at][: -len(text)] + python
        setattr(builtins, SHELL, lambda command: _run(command, sys._getframe(1), mail))
    return "\n".join(lines)


def _is_suspect(line: str) -> bool:
    is_assigned = line.partition("=")[2].lstrip().startswith(("!", "%"))
    return line.startswith(("!", "%")) or line.endswith("?") or is_assigned


def _first_error(source: str) -> int:
    try:
        program.parse_quietly(source, "<notebook>")
    except SyntaxError as error:
        return (error.lineno or 0) - 1
    return -1


def _as_python(line: str) -> str | None:
    name, _, rest = line.partition(" ")
    if name in IGNORED:
        return "pass"
    if name == "%time":
        return rest.lstrip()
    if name == "%pip" or line.startswith("!"):
        return f"{SHELL}({line[1:]!r})"
    return None


def _run(command: str, frame: Any, mail: Mailbox) -> None:
    with imports.WithoutScratch():
        import re
        import shutil
        import subprocess

    def value_of(match: re.Match[str]) -> str:
        name = match[1].partition(".")[0]
        if name not in frame.f_locals and name not in frame.f_globals:  # As in awk's {print}.
            return match[0]
        try:
            return str(eval(match[1], frame.f_globals, frame.f_locals))
        except AttributeError:
            return match[0]

    command = re.sub(r"(?<!\$)\{([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)\}", value_of, command)
    status = subprocess.call(command, shell=True, executable=shutil.which("bash"))
    if status:
        mail.note("command_failed", status=status if status > 0 else 128 - status)
        if re.search(r"\b(pip3?|conda|apt|apt-get)\b.* install\b", command):
            causes.note_missing_module(mail)
