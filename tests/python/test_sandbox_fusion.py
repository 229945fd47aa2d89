"""SandboxFusion's route, with its own client and with verl's scoring code."""

import importlib.util
import os
import sys
import threading
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from sandbox_fusion import RunCodeRequest, run_code

from harness import FOREVER

DOUBLE = "print(2 * int(input()))"
CASES = {"inputs": [str(n) for n in range(8)], "outputs": [str(2 * n) for n in range(8)]}


@pytest.fixture
def verl(monkeypatch):
    """verl's `sandbox_fusion` package alone, since the rest of verl needs a GPU's libraries."""
    folder = os.path.join(os.environ["ATLAS_TEST_VERL"], "verl/utils/reward_score/sandbox_fusion")
    spec = importlib.util.spec_from_file_location("scoring", f"{folder}/__init__.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "scoring", module)
    spec.loader.exec_module(module)
    return module


def endpoint(served):
    return served.printed["SANDBOX_FUSION_ENDPOINT"]


def send(served, code, language="python", **fields):
    request = RunCodeRequest(code=code, language=language, **fields)
    return run_code(request, endpoint(served), max_attempts=1)


@pytest.mark.parametrize(
    ("language", "code", "expected"),
    [
        ("python", "print(input())", ("Success", "Finished", 0, "in\n")),
        ("python", "result = object(); 1", ("Success", "Finished", 0, "")),
        ("python", "raise SystemExit(3)", ("Failed", "Finished", 3, "")),
        ("python", "```python\nprint(1)\n```", ("Failed", "Finished", 1, "")),
        ("python", "  print(1)", ("Failed", "Finished", 1, "")),
        ("python", "x = b'x' * (2 << 30)", ("Failed", "Finished", 137, "")),
        ("python", FOREVER, ("Failed", "TimeLimitExceeded", None, "")),
        ("bash", "read word; echo $word $((6 * 7))", ("Success", "Finished", 0, "in 42\n")),
        ("bash", "yes | head -1; exit ${PIPESTATUS[0]}", ("Failed", "Finished", 141, "y\n")),
    ],
)
def test_each_ending_is_told_as_the_original_tells_it(served, language, code, expected):
    timeout = 0.5 if code == FOREVER else 60
    reply = send(served, code, language, stdin="in\n", run_timeout=timeout, memory_limit_MB=128)
    run = reply.run_result
    assert (reply.status.value, run.status.value, run.return_code, run.stdout) == expected


def test_files_go_in_and_come_back(served):
    files = {"in/a.txt": b64encode(b"abc").decode(), "none": None}
    wanted = ["out.txt", "in/a.txt", "missing"]
    reply = send(served, "rev in/a.txt > out.txt", "bash", files=files, fetch_files=wanted)
    fetched = {path: b64decode(content) for path, content in reply.files.items()}
    assert fetched == {"out.txt": b"cba", "in/a.txt": b"abc"}


def test_a_file_comes_back_once_and_never_as_it_was_before_a_change(served):
    reply = send(served, "head -c 9M /dev/zero > a", "bash", fetch_files=["a"] * 50_000)
    assert len(b64decode(reply.files["a"])) == 9 << 20
    files = {"a": b64encode(b"old").decode()}
    reply = send(served, "truncate -s 1G a", "bash", files=files, fetch_files=["a"])
    assert reply.files == {} and "Files left out" in reply.message


def test_what_cannot_be_run_is_no_verdict(served):
    url, request = f"{endpoint(served)}/run_code", {"code": "", "language": "cpp"}
    reply = requests.post(url, json=request).json()
    assert (reply["status"], reply["run_result"]) == ("SandboxError", None)
    assert "python or bash" in reply["message"]
    assert requests.post(url, data="{}").status_code == 415
    assert requests.get(f"{endpoint(served)}/v1/ping").json() == "pong"


def test_the_route_is_there_only_if_asked_for(serve):
    served = serve("--warm=0")
    assert "SANDBOX_FUSION_ENDPOINT" not in served.printed
    assert served.send("GET", "/sandbox-fusion/x/v1/ping").status_code == 404


@pytest.mark.parametrize("flags", [[], ["--reuse", "--max-queued=4"]], ids=["fresh", "short queue"])
def test_verl_gives_the_right_scores_at_64_at_once(serve, verl, flags):
    served = serve("--sandbox-fusion", "--jobs=2", *flags)
    by_function = {"fn_name": "double", **CASES}
    expected = [
        (DOUBLE, CASES, 1.0),
        ("n = int(input()); print(2 * n if n % 2 else -1)", CASES, 0.5),
        ("n = int(input()); print(2 * n + 0 // (n % 4))", CASES, 0.75),
        ("print(", CASES, 0.0),
        ("def double(n): return 2 * n", by_function, 1.0),
        ("def double(n): return n * n", by_function, 0.25),
        ("n = int(input())\nwhile n == 7: pass\nprint(2 * n)", CASES, 0.875),
        (f"import time; time.sleep(0.1); {DOUBLE}", CASES, 1.0),
    ] * 2
    url, at_once = f"{endpoint(served)}/run_code", threading.Semaphore(64)

    def score(case):
        completion = f"```python\n{case[0]}\n```"
        return verl.compute_score(url, at_once, 1024, completion, case[1], timeout=3)

    with ThreadPoolExecutor(len(expected)) as threads:
        scored = list(threads.map(score, expected))
    assert [score for score, _ in scored] == [case[2] for case in expected]
    assert not any(test["api_request_error"] for _, tests in scored for test in tests)


def test_a_wait_longer_than_verls_patience_is_not_a_wrong_answer(serve, verl):
    served = serve("--sandbox-fusion", "--jobs=1", "--timeout=600")
    url, case = f"{endpoint(served)}/run_code", {"inputs": ["4"], "outputs": ["8"]}
    with ThreadPoolExecutor() as threads:
        # With a timeout of 1 s, verl gives up after 12 s of silence.
        threads.submit(served.run, "import time; time.sleep(14)")
        served.wait_for(running=1)
        assert verl.check_correctness(url, case, DOUBLE, timeout=1)[0] == [True]
