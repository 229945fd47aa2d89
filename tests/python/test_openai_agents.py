"""The examples for the OpenAI Agents SDK, with a scripted model over real HTTP."""

import os
import subprocess
import sys

from harness import ROOT
from scripted_model import function_call, scripted_model


def tool_outputs(example, calls):
    with scripted_model(calls) as (url, outputs):
        variables = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        command = [sys.executable, ROOT / "crates/atlas-sandbox/examples" / example, "Go on."]
        assert subprocess.check_output(command, env=variables, text=True) == "Done.\n"
    return outputs


def test_the_function_tool():
    steps = ["x = 6; print('set')", "x * 7", "x / 0"]
    calls = [function_call("run_python", code=code) for code in steps]
    printed, value, failure = tool_outputs("openai_function_tool.py", calls)
    assert (printed, value) == ("set\n", "42")
    assert "ZeroDivisionError" in failure


def test_the_shell_tool():
    actions = [
        {"commands": ["echo hello > a.txt", "cat a.txt missing"]},
        {"commands": ["sleep 3600"], "timeout_ms": 200},
    ]
    calls = [{"type": "shell_call", "action": action} for action in actions]
    (_, cat), (sleep,) = tool_outputs("openai_shell_tool.py", calls)
    assert (cat["stdout"], cat["outcome"]) == ("hello\n", {"type": "exit", "exit_code": 1})
    assert "missing" in cat["stderr"]
    assert sleep["outcome"] == {"type": "timeout"}
