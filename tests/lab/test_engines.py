"""What must hold on every engine, starting from one that has only a base."""

import signal
import subprocess
import time

import pytest

import debian
import engines

CASES = ["python", "grading", "judge", "sessions", "supervisor"]
TIME = "--timeout=60"


@pytest.fixture(params=engines.KINDS)
def engine(request, engine_of):
    return engine_of(request.param)


@pytest.fixture(params=["docker", "containerd-store", "podman"])
def usual_engine(request, engine_of):
    return engine_of(request.param)


def test_every_promise_holds(engine):
    engine.assert_promises_hold(20)


def test_every_promise_holds_with_reuse(usual_engine):
    usual_engine.assert_promises_hold(33, "--reuse")


def test_the_cases_pass(usual_engine):
    usual_engine.assert_cases_pass("python", TIME, "--reuse")


@pytest.mark.parametrize("cases", CASES[1:])
def test_the_other_cases_pass_on_podman(engine_of, cases):
    engine_of("podman").assert_cases_pass(cases, TIME, "--reuse")


def test_user_namespaces_and_keyrings_are_barred(engine):
    assert engine.answer((debian.REPOSITORY / "tests/lab/barred_calls.py").read_text()) == []


def test_nothing_is_left_after_sigkill(engine):
    command = [engine.binary, "run", TIME, "-c", "import time; print(1); time.sleep(60)"]
    with subprocess.Popen(command, env=engine.variables, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"1\n" and engine.containers()
        run.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 30
    while engine.containers():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_an_image_without_python_is_named(engine, tmp_path):
    (tmp_path / "file").touch()
    debian.run("tar", "-C", tmp_path, "-cf", tmp_path / "empty.tar", "file")
    engine.docker("import", tmp_path / "empty.tar", "empty:1")
    assert "has no Python on its PATH" in engine.atlas("run", "--image=empty:1", "-c1").stderr


def test_a_name_that_no_image_can_have_is_bad_input(engine):
    run = engine.atlas("run", "--image=Capital", "-c1")
    assert run.returncode == 2 and "is not an image's name" in run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("cases", CASES)
def test_the_cases_pass_with_a_new_container_for_each(usual_engine, cases):
    usual_engine.assert_cases_pass(cases, TIME)


@pytest.mark.slow
def test_every_image_builds_on_debian_13_and_passes_its_cases(engine_of):
    engine = engine_of("docker")
    for image in ("data", "dev", "analysis", "browser"):
        built = engine.atlas("image", image)
        assert built.returncode == 0 and "on python:3.12-slim" in built.stderr, built.stderr
    assert "13" in engine.answer("open('/etc/debian_version').read()", "--image=analysis")
    engine.assert_cases_pass("data", TIME, "--image=data")
    engine.assert_cases_pass("notebook", TIME, "--image=data")
    engine.assert_cases_pass("analysis", TIME, "--image=analysis", "--memory=1024")
    engine.assert_promises_hold(20, "--workspace")


@pytest.mark.slow
def test_the_browser_works_on_debian_13(engine_of):
    variables = engine_of("docker").variables | {"ATLAS_REQUIRE_DOCKER": "1"}
    tests = ["cargo", "test", "--workspace", "--test", "suite", "--", "browser::", "browser_screen"]
    said = debian.run(*tests, cwd=debian.REPOSITORY, env=variables)
    assert " 0 passed" not in said
