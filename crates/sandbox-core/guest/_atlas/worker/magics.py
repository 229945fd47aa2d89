"""Turns a notebook's `!command` and `%magic` lines into Python. Every line keeps its number."""

from __future__ import annotations

import builtins
import os
import sys

from _atlas.worker import causes, imports, program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _atlas.worker.mailbox import Mailbox

MAGIC = "__atlas_magic__"
IGNORED = ("%matplotlib", "%config", "%load_ext", "%reload_ext", "%autoreload", "%%time")
# In a cell `$name` is a variable too, and `$$` is `$`, as in IPython.
IN_BRACES = r"(?<!\$)\{[^{}]+\}"
AFTER_DOLLAR = r"\$\$|\$[A-Za-z_]\w*"


def translate(source: str, mail: Mailbox, is_cell: bool) -> str:
    """Only a line at which Python stops is changed, so a string or a `% x` goes on as it was."""
    if is_cell and (python := _whole_cell(source)):
        setattr(builtins, MAGIC, Magic(mail, is_cell))
        return python
    lines = source.split("\n")
    suspects = {at for at, line in enumerate(lines) if _is_suspect(line.strip())}
    while suspects and (at := _first_error("\n".join(lines))) in suspects:
        suspects.remove(at)
        last = at
        while lines[last].endswith("\\") and last + 1 < len(lines):
            last += 1
        text = " ".join([*(line[:-1] for line in lines[at:last]), lines[last]])
        python = _as_python(text.strip(), is_cell)
        if python is None:
            mail.note("unknown_magic")
            break
        lines[at : last + 1] = [text.removesuffix(text.lstrip()) + python] + [""] * (last - at)
        setattr(builtins, MAGIC, Magic(mail, is_cell))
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


def _whole_cell(source: str) -> str | None:
    first, _, body = source.lstrip().partition("\n")
    name, _, rest = first.strip().partition(" ")
    body += "" if body.endswith("\n") else "\n"
    if name in ("%%bash", "%%sh") and not rest:
        return f"{MAGIC}.script({name[2:]!r}, {body!r})"
    if name == "%%writefile" and rest:
        return f"{MAGIC}.write({rest!r}, {body!r})"
    return None


def _as_python(line: str, is_cell: bool) -> str | None:
    name, _, rest = line.partition(" ")
    if name in IGNORED:
        return "pass"
    if name == "%time":
        return rest.lstrip()
    if name == "%pip" or line.startswith("!"):
        return f"{MAGIC}.shell({line[1:]!r})"
    if is_cell and (name == "%cd" or (name == "%env" and "=" in rest)):
        return f"{MAGIC}.{name[1:]}({rest.strip()!r})"
    target, _, value = map(str.strip, line.partition("="))
    if is_cell and target.isidentifier() and value.startswith("!"):
        return f"{target} = {MAGIC}.lines({value[1:]!r})"
    return None


class Magic:
    """What those lines call."""

    def __init__(self, mail: Mailbox, is_cell: bool) -> None:
        with imports.WithoutScratch():
            import re
            import shlex
            import shutil
            import subprocess
        self.mail, self.subprocess, self.split = mail, subprocess, shlex.split
        self.bash = shutil.which("bash")
        self.variable = re.compile(f"{IN_BRACES}|{AFTER_DOLLAR}" if is_cell else IN_BRACES)
        self.installing = re.compile(r"\b(pip3?|conda|apt|apt-get)\b.* install\b")

    def shell(self, command: str) -> None:
        command = self._expanded(command)
        if status := self.subprocess.call(command, shell=True, executable=self.bash):
            self.mail.note("command_failed", status=status if status > 0 else 128 - status)
            if self.installing.search(command):
                causes.note_missing_module(self.mail)

    def lines(self, command: str) -> list[str]:
        pipe, same = self.subprocess.PIPE, self.subprocess.STDOUT
        done = self.subprocess.run(
            self._expanded(command), shell=True, executable=self.bash, stdout=pipe, stderr=same
        )
        return done.stdout.decode(errors="replace").splitlines()

    def script(self, shell: str, text: str) -> None:
        self.subprocess.run([shell], input=text.encode(), check=True)

    def write(self, arguments: str, text: str) -> None:
        *options, path = self.split(self._expanded(arguments))
        if options not in ([], ["-a"], ["--append"]):
            raise ValueError("%%writefile takes one path, and -a to append")
        print("Appending to" if options else "Writing", path)
        with open(os.path.expanduser(path), "a" if options else "w", encoding="utf-8") as file:
            file.write(text)

    def cd(self, path: str) -> None:
        os.chdir(os.path.expanduser(" ".join(self.split(self._expanded(path))) or "~"))
        print(os.getcwd())

    def env(self, assignment: str) -> None:
        name, _, value = map(str.strip, self._expanded(assignment).partition("="))
        os.environ[name] = value
        print(f"env: {name}={value}")

    def _expanded(self, text: str) -> str:
        """What is not an expression on the code's variables stays, as awk's {print} does."""
        frame = sys._getframe(2)
        scope = {**frame.f_globals, **frame.f_locals}

        def value_of(match: Any) -> str:
            found: str = match[0]
            if found.startswith("$") and text.count("'", 0, match.start()) % 2:
                return found
            if found.startswith("$"):
                return "$" if found == "$$" else str(scope.get(found[1:], found))
            try:
                code = compile(f"f'''{found}'''", "<magic>", "eval")
                return str(eval(code, scope)) if scope.keys() & code.co_names else found
            except Exception:
                return found

        return self.variable.sub(value_of, text)
