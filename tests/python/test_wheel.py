"""The wheel as a new user meets it."""

import os
import re
import subprocess
import sys

from harness import ROOT


def test_it_installs_alone_and_runs_the_readmes_example(tmp_path):
    def output(*command):
        variables = {name: it for name, it in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    python = tmp_path / "venv/bin/python"
    output(sys.executable, "-m", "venv", "--without-pip", "venv")
    output(
        sys.executable, "-m", "pip", "--python", python, "install", os.environ["ATLAS_TEST_WHEEL"]
    )
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert output(python, "-W", "error", "-c", example) == "6\n"
    version = output("venv/bin/atlas-sandbox", "--version")
    assert output(python, "-m", "atlas_sandbox", "--version") == version
    assert list(tmp_path.glob("venv/lib/*/site-packages/atlas_sandbox/py.typed"))
