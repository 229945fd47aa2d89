"""LangChain's own conformance suite for sandboxes."""

import pytest
from deepagents import create_deep_agent
from langchain_openai import ChatOpenAI
from langchain_tests.integration_tests import SandboxIntegrationTests

from atlas_sandbox import Sandbox
from atlas_sandbox.deepagents import AtlasBackend, create_backend
from scripted_model import function_call, scripted_model

# These expect what deepagents did before 0.7, and fail for a plain subprocess backend too.
OUTDATED = {
    "test_write_existing_file_fails",
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_with_directories",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_question_mark",
}


@pytest.fixture(autouse=True)
def expect_the_outdated_to_fail(request):
    if request.node.originalname in OUTDATED:
        request.applymarker(pytest.mark.xfail(raises=AssertionError, strict=True))


class TestAtlasBackend(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with Sandbox(warm=0) as sandbox, sandbox.workspace() as workspace:
            yield AtlasBackend(workspace)


def test_the_model_reads_both_streams_in_order_and_why_a_command_ended(sandbox):
    with sandbox.workspace() as workspace:
        backend = AtlasBackend(workspace)
        done = backend.execute("echo a; echo b >&2; echo c; exit 3")
        assert (done.output, done.exit_code) == ("a\nb\nc\n", 3)
        assert "syntax error" in backend.execute("echo (").output
        assert "timed out" in backend.execute("sleep 3600", timeout=1).output
        assert "timeout_s" in backend.execute("true", timeout=-1).output
        assert backend.execute("head -c 2000000 /dev/zero").truncated


def test_an_agent_can_put_a_long_result_away(sandbox):
    calls = [function_call("execute", command="seq 60000")]
    with sandbox.workspace() as workspace, scripted_model(calls) as (url, outputs):
        model = ChatOpenAI(model="scripted", base_url=url, api_key="none", use_responses_api=True)
        create_deep_agent(model, backend=create_backend(workspace)).invoke({"messages": "Count."})
        assert len(outputs[0]) < 10_000 and "/tmp/large_tool_results/" in outputs[0]
        assert workspace.exec("grep -c '^[0-9]' /tmp/large_tool_results/*").stdout == "60000\n"
