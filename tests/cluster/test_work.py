"""All that works on Docker works on a cluster."""

import re

import pytest

import debian
from atlas_sandbox import Sandbox
from manual import blocks_run_by

CASES = ["python", "grading", "judge", "sessions", "supervisor"]
TIME = "--timeout=60"


@pytest.mark.parametrize("cases", ["python", "grading", "sessions"])
def test_the_cases_pass(cluster, cases):
    cluster.assert_cases_pass(cases, TIME, "--reuse")


@pytest.mark.slow
@pytest.mark.parametrize("cases", CASES)
def test_the_cases_pass_with_a_new_pod_for_each(cluster, cases):
    cluster.assert_cases_pass(cases, TIME)


def test_every_promise_holds_and_the_weaker_guards_are_named(cluster):
    findings = cluster.check("--reuse")
    assert len(findings) == 33 and [it for it in findings.values() if not it["ok"]] == []
    weaker = {name for name, finding in findings.items() if finding.get("caveat")}
    assert weaker == {"network", "no_exec_scratch", "thread_bomb", "fork_bomb", "memory_bomb"}


@pytest.mark.slow
def test_every_promise_holds_with_a_new_pod_for_each_probe(cluster):
    cluster.assert_promises_hold(20)


@pytest.mark.slow
def test_every_promise_of_a_workspace_holds(cluster):
    cluster.load("dev")
    cluster.assert_promises_hold(20, "--workspace")


def test_user_namespaces_and_keyrings_are_barred(cluster):
    assert cluster.answer((debian.REPOSITORY / "tests/lab/barred_calls.py").read_text()) == []


def test_python_has_a_workspace_whose_user_has_a_name_and_owns_it(cluster, monkeypatch):
    cluster.load("dev")
    monkeypatch.setenv("KUBECONFIG", cluster.variables["KUBECONFIG"])
    with Sandbox(backend="kubernetes", warm=0) as sandbox, sandbox.workspace() as workspace:
        script = (
            "git init -q && git status -s && id -un && echo ~user && stat -c %U . ~ && hostname -i"
        )
        done = workspace.exec(script)
        assert done.stdout.split() == ["user", "/home/user", "user", "user", "127.0.0.1"], done
        assert len(cluster.pods()) == 1


def test_the_manuals_example_runs(cluster, tmp_path):
    package = {"PYTHONPATH": str(debian.REPOSITORY / "crates/atlas-sandbox/python")}
    binary = {"ATLAS_SANDBOX_BINARY": str(cluster.binary)}
    for block in blocks_run_by("tests/cluster"):
        block.run(tmp_path, cluster.variables | package | binary)


def test_the_browser_runs_an_errand(cluster):
    cluster.load("browser", cluster.nodes[:1])
    variables = cluster.variables | {
        "ATLAS_REQUIRE_DOCKER": "1",
        "ATLAS_SANDBOX_NODE_SELECTOR": "kubernetes.io/hostname=node1",
    }
    tests = ["cargo", "test", "--offline", "--workspace", "--test", "suite", "--", "errand::"]
    said = debian.run(*tests, cwd=debian.REPOSITORY, env=variables)
    events = cluster.get("events", "--field-selector=reason=Pulled")["items"]
    browsers = {it["involvedObject"]["name"] for it in events if "/browser:" in it["message"]}
    assert len(browsers) >= int(re.search(r"(\d+) passed", said)[1]) > 0
