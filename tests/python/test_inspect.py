"""inspect_ai's own conformance suite, and a whole eval."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from atlas_sandbox import InvalidRequestError
from atlas_sandbox.inspect_ai import AtlasSandboxEnvironment as Atlas

NEED_ROOT = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture(scope="module", autouse=True)
def server():
    yield
    asyncio.run(Atlas.task_cleanup("suite", None, True))


@pytest.fixture
async def sandbox_env(request):
    if request.node.originalname in NEED_ROOT:
        request.applymarker(pytest.mark.xfail(raises=SandboxUserUnsupportedError, strict=True))
    environments = await Atlas.sample_init("suite", None, {})
    yield environments["default"]
    await Atlas.sample_cleanup("suite", None, environments, False)


async def test_the_suites_kill_tests_can_see_processes(sandbox_env):
    await sandbox_env.exec(["sh", "-c", "sleep 1234 > /dev/null 2>&1 &"])
    assert "sleep 1234" in (await sandbox_env.exec(["ps", "aux"])).stdout


async def test_a_compose_file_is_refused_and_not_ignored():
    with pytest.raises(InvalidRequestError, match="AtlasConfig"):
        await Atlas.sample_init("task", "compose.yaml", {})


TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.tool import bash, python

@solver
def use_tools():
    async def solve(state, generate):
        name = await bash(user="65534")("echo -n $(cat name.txt) $(id -u)")
        state.output.completion = name + await python()("print('', 6 * 7)")
        return state
    return solve

@task
def names():
    samples = [Sample("", target=f"n{n} 65534 42", files={"name.txt": f"n{n}"}) for n in range(3)]
    return Task(samples, solver=use_tools(), scorer=includes())
"""


def test_an_eval_finds_the_provider_by_its_name(tmp_path):
    from inspect_ai.log import read_eval_log

    (tmp_path / "names.py").write_text(TASK)
    command = [Path(sys.executable).with_name("inspect"), "eval", "names.py", "--display=plain"]
    variables = os.environ | {"INSPECT_EVAL_SANDBOX": "atlas"}
    subprocess.run([*command, "--model=none"], cwd=tmp_path, env=variables, check=True)
    log = read_eval_log(next((tmp_path / "logs").glob("*.eval")))
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
