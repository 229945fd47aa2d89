"""The examples for the OpenAI Agents SDK, with a scripted model over real HTTP."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness import ROOT

ANSWER = {
    "type": "message",
    "id": "m",
    "role": "assistant",
    "status": "completed",
    "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
}


def tool_outputs(example, calls):
    """Runs the example with a model that makes these calls, and returns what it was told."""
    script, requests = [*calls, ANSWER], []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            item = {"id": f"item{len(script)}", "status": "completed", **script.pop(0)}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps({"id": "r", "object": "response", "output": [item]}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}/v1"
        variables = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        command = [sys.executable, ROOT / "crates/atlas-sandbox/examples" / example, "Go on."]
        assert subprocess.check_output(command, env=variables, text=True) == "Done.\n"
        model.shutdown()
    return [it["output"] for it in requests[-1]["input"] if it.get("type", "").endswith("_output")]


def test_the_function_tool():
    calls = [
        {
            "type": "function_call",
            "call_id": f"call{index}",
            "name": "run_python",
            "arguments": json.dumps({"code": code}),
        }
        for index, code in enumerate(["x = 6; print('set')", "x * 7", "x / 0"])
    ]
    printed, value, failure = tool_outputs("openai_function_tool.py", calls)
    assert (printed, value) == ("set\n", "42")
    assert "ZeroDivisionError" in failure


def test_the_shell_tool():
    actions = [
        {"commands": ["echo hello > a.txt", "cat a.txt missing"]},
        {"commands": ["sleep 3600"], "timeout_ms": 200},
    ]
    calls = [
        {"type": "shell_call", "call_id": f"call{index}", "action": action}
        for index, action in enumerate(actions)
    ]
    (_, cat), (sleep,) = tool_outputs("openai_shell_tool.py", calls)
    assert (cat["stdout"], cat["outcome"]) == ("hello\n", {"type": "exit", "exit_code": 1})
    assert "missing" in cat["stderr"]
    assert sleep["outcome"] == {"type": "timeout"}
