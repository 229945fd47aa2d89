"""Runs the code blocks of the README and the docs. docs/testing.md has the rules."""

import doctest
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    page
    for pattern in ("README.md", "docs/*.md", "crates/*/README.md")
    for page in sorted(ROOT.glob(pattern))
]
BLOCK = re.compile(
    r"^(?:<!-- Run by (\S+) -->\n)?```(\w*)\n(.*?)^```\n(?:\n```(text|json)\n(.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
BY_PAGE = "tests/python"
# For code that may have to compile the product.
LONGEST_S = 3000


@dataclass
class Block:
    runner: str | None
    language: str
    code: str
    output_language: str | None
    output: str | None

    def run(self, folder, variables, python=sys.executable):
        command = ["bash", "-eo", "pipefail"] if self.language == "sh" else [python]
        # A pipe would be held open by whatever the block leaves running.
        with tempfile.TemporaryFile("w+") as printed:
            process = subprocess.Popen(
                [*command, "-c", self.code],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                start_new_session=True,
            )
            try:
                status = process.wait(LONGEST_S)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
            printed.seek(0)
            stdout = printed.read()
        assert status == 0 and self.may_print(stdout), f"{self.code}gave {status}:\n{stdout}"
        return stdout

    def may_print(self, stdout):
        if self.output_language == "json":
            return is_alike(json.loads(self.output), json.loads(stdout))
        if self.output is None:
            return True
        checker = doctest.OutputChecker()
        return checker.check_output(self.output.strip(), stdout.strip(), doctest.ELLIPSIS)


def is_alike(shown, real, key=""):
    """Measurements and absolute paths vary, and `env` is there only if the machine has settings."""
    if isinstance(shown, dict):
        keys = real.keys() - {"env"}
        return shown.keys() == keys and all(is_alike(shown[it], real[it], it) for it in keys)
    if isinstance(shown, list):
        return len(shown) == len(real) and all(map(is_alike, shown, real))
    if key.endswith("_s") or key == "peak_memory_bytes" or str(shown).startswith("/"):
        return type(shown) is type(real)
    return shown == real


def all_blocks(page):
    return [Block(*found.groups()) for found in BLOCK.finditer(page.read_text())]


def blocks(page, runner):
    return [
        block
        for block in all_blocks(page)
        if block.language in ("sh", "python")
        and not block.code.startswith("# Needs ")
        and (block.runner or BY_PAGE) == runner
    ]


def blocks_run_by(runner):
    found = [block for page in PAGES for block in blocks(page, runner)]
    assert found, f"no block is run by {runner}"
    return found


def with_programs(folder, variables=os.environ):
    """The variables of a shell in which a virtual environment is active."""
    return {**variables, "PATH": f"{folder}{os.pathsep}{variables['PATH']}"}
