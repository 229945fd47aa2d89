"""The manual's program for E2B runs as it says."""

import sys
from pathlib import Path

from manual import blocks_run_by, with_programs


def test_the_first_example(tmp_path):
    program, command = blocks_run_by("tests/python/e2b_sdk")
    (tmp_path / "app.py").write_text(program.code)
    command.run(tmp_path, with_programs(Path(sys.executable).parent))
