"""A sandbox agent of the OpenAI Agents SDK, with a scripted model over real HTTP."""

from agents import OpenAIResponsesModel, RunConfig, Runner
from agents.extensions.sandbox import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from openai import AsyncOpenAI

from scripted_model import function_call, scripted_model

BROKEN = b"def add(a, b):\n    return a - b\n"
TEST = b"from add import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"
PATCH = """*** Begin Patch
*** Update File: add.py
@@
 def add(a, b):
-    return a - b
+    return a + b
*** End Patch
"""


async def test_an_agent_finishes_its_task(server, tmp_path, monkeypatch):
    # The SDK keeps a snapshot of the workspace on the host.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    calls = [
        function_call("exec_command", cmd="pytest -q", yield_time_ms=30_000),
        {"type": "custom_tool_call", "name": "apply_patch", "input": PATCH},
        function_call("exec_command", cmd="pytest -q", yield_time_ms=30_000),
        # The SDK types this into a shell, which would stay.
        function_call("exec_command", cmd="tty; pwd; kill -9 $PPID", tty=True),
    ]
    files = {"add.py": File(content=BROKEN), "test_add.py": File(content=TEST)}
    options = E2BSandboxClientOptions(sandbox_type="e2b")
    config = RunConfig(sandbox=SandboxRunConfig(client=E2BSandboxClient(), options=options))
    before = server.metric("workspaces")
    with scripted_model(calls) as (url, outputs):
        model = OpenAIResponsesModel("scripted", AsyncOpenAI(base_url=url, api_key="none"))
        agent = SandboxAgent(name="mender", model=model, default_manifest=Manifest(entries=files))
        assert (await Runner.run(agent, "Mend it.", run_config=config)).final_output == "Done."
    failed, _, passed, in_terminal = outputs
    assert "1 failed" in failed and "1 passed" in passed
    assert "/dev/pts/" in in_terminal and "/workspace" in in_terminal
    assert any(tmp_path.rglob("*.tar"))
    server.wait_for(workspaces=before)
