"""A base that cannot be pulled. No registry is in a box's reach."""

import pytest

BASE = {"ATLAS_SANDBOX_BASE": "127.0.0.1:1/base:1"}


@pytest.mark.parametrize("system", ["ID=fedora", "ID=ubuntu\nID_LIKE=debian"])
def test_off_debian_a_failed_pull_is_the_error(engine_of, tmp_path, system):
    (tmp_path / "os-release").write_text(system)
    script = 'mount --bind "$0" /etc/os-release; exec "$@"'
    elsewhere = ["unshare", "--mount", "sh", "-ec", script, tmp_path / "os-release"]
    said = engine_of("docker").atlas("run", "-c", "1", under=elsewhere, **BASE).stderr
    assert "cannot pull 127.0.0.1:1/base:1" in said and "`docker pull 127.0.0.1:1/base:1`" in said
    assert "Debian" not in said and "an hour" not in said


def test_the_containerd_store_does_not_make_every_run_try_again(engine_of, tmp_path):
    engine = engine_of("containerd-store")
    # The image of that base is made to look like one that was built on the fallback.
    engine.docker("tag", "python:3.12-slim", BASE["ATLAS_SANDBOX_BASE"])
    name = engine.atlas("image", "python", **BASE).stdout.strip()
    (tmp_path / "Dockerfile").write_text(f"FROM {name}\nLABEL atlas.sandbox.image.fallback=true")
    engine.docker("build", "--tag", name, tmp_path)
    engine.docker("rmi", BASE["ATLAS_SANDBOX_BASE"])

    runs = [engine.atlas("run", "-c", "1", TMPDIR=str(tmp_path), **BASE) for _ in range(2)]
    assert [(run.stdout, "Pulling" in run.stderr) for run in runs] == [
        ("1\n", True),
        ("1\n", False),
    ]


def test_a_proxy_on_our_loopback_is_not_given_to_a_build_that_cannot_reach_it(engine_of):
    engine = engine_of("remapped")
    built = engine.atlas("image", "python", "--apt=hello", http_proxy="http://127.0.0.1:1")
    assert built.returncode == 0, built.stderr
