"""Each engine on cgroup v2, as root and rootless, in an emulated machine."""

import pytest

import vm

pytestmark = pytest.mark.slow
# Emulation is many times slower, and this limit on time is for the cases that set none.
FLAGS = ["--jobs=1", "--timeout=120"]


@pytest.fixture(scope="module")
def image(engine_of):
    return engine_of("docker").atlas("image", "python").stdout.strip()


@pytest.fixture(scope="module")
def machine(engine_of, image, tmp_path_factory):
    archive = tmp_path_factory.mktemp("image") / "image.tar"
    engine_of("docker").docker("save", "--output", archive, image)
    with vm.started(archive) as machine:
        yield machine


@pytest.fixture(scope="module", params=vm.PORTS)
def engine(request, machine):
    engine = machine.start(request.param)
    said = engine.docker("info", "--format", "{{.CgroupVersion}} {{.SecurityOptions}}")
    assert said.startswith("2 ") and ("rootless" in said) == ("rootless" in request.param)
    return engine


def test_every_promise_holds(engine, image):
    engine.assert_promises_hold(20, "--image", image)


def test_the_cases_pass(engine, image):
    engine.assert_cases_pass("python", "--image", image, "--reuse", *FLAGS)


def test_a_crash_starts_nothing_on_the_host(machine, engine, image):
    def was_piped():
        return machine.shell("sleep 3; rm /run/core-was-piped && echo yes") == "yes"

    machine.shell("ulimit -c 0; sh -c 'kill -SEGV $$'")
    assert was_piped()
    run = engine.atlas("run", "--image", image, "--timeout=120", "-c", "import os; os.abort()")
    assert "SIGABRT" in run.stderr
    assert not was_piped()
