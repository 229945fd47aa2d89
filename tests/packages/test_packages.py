"""Each kind of package is built from the last commit, and runs code with no checkout near it."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from manual import BY_PAGE, ROOT, blocks, blocks_run_by, with_programs

MAIN_JOB = ["run", "-c", "sum(range(101))"]


@pytest.fixture
def output(tmp_path):
    def output(*command, cwd=tmp_path):
        return subprocess.check_output(command, cwd=cwd, text=True)

    return output


@pytest.fixture
def venv(tmp_path, output):
    output(sys.executable, "-m", "venv", "venv")
    return tmp_path / "venv/bin"


def unpack(archive, folder):
    """With an archive's own times, cargo would take an earlier build for this one's."""
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-xmf", archive, "-C", folder], check=True)


@contextmanager
def clone(folder):
    """It has no history, since ours may be shallow, and cargo cannot fetch from that."""
    archive, checkout = folder / "commit.tar", folder / "clone"
    subprocess.run(["git", "archive", "--output", archive, "HEAD"], cwd=ROOT, check=True)
    unpack(archive, checkout)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "--quiet"], ["add", "."], [*author, "commit", "-qm", "."]):
        subprocess.run(["git", *command], cwd=checkout, check=True)
    yield checkout
    shutil.rmtree(checkout)


def assert_python_works(venv, folder):
    [example] = blocks(ROOT / "README.md", BY_PAGE)
    assert example.run(folder, os.environ, venv / "python") == "6\n"


def test_the_manuals_ways_to_install(tmp_path, venv, output):
    variables = with_programs(venv) | {"CARGO_INSTALL_ROOT": str(tmp_path / "cargo")}
    with clone(tmp_path) as checkout:
        printed = [block.run(checkout, variables) for block in blocks_run_by("tests/packages")]
        [wheel] = [shutil.move(it, tmp_path) for it in checkout.glob("*.whl")]
    assert printed[0].startswith("5050\n")
    assert output(tmp_path / "cargo/bin/atlas-sandbox", *MAIN_JOB) == "5050\n"
    assert_python_works(venv, tmp_path)
    output(venv / "pip", "install", "--force-reinstall", "--no-deps", wheel)
    assert_python_works(venv, tmp_path)


def test_the_wheels_source_archive(tmp_path, venv, output):
    output(venv / "pip", "install", "maturin")
    with clone(tmp_path) as checkout:
        output(venv / "maturin", "sdist", "--out", tmp_path, cwd=checkout)
    unpack(*tmp_path.glob("*.tar.gz"), tmp_path / "source")
    output(venv / "pip", "install", *tmp_path.glob("source/*"))
    assert_python_works(venv, tmp_path)


def test_the_crates_archives(tmp_path, output):
    names = [folder.name for folder in (ROOT / "crates").iterdir()]
    with clone(tmp_path) as checkout:
        flags = ["--no-verify", "--target-dir", tmp_path, *(f"--package={it}" for it in names)]
        output("cargo", "package", *flags, cwd=checkout)
    for archive in tmp_path.glob("package/*.crate"):
        unpack(archive, tmp_path / "crates")
    # The patches stand in for a registry. With our lock and profile, little is compiled again.
    folders = {name: next(tmp_path.glob(f"crates/{name}-[0-9]*")) for name in names}
    patches = [f'{name} = {{ path = "{folder}" }}' for name, folder in folders.items()]
    profile = re.search(r"\[profile\.release\].*", (ROOT / "Cargo.toml").read_text(), re.DOTALL)
    manifest = ["[workspace]", 'resolver = "3"', 'members = ["crates/*"]', profile[0]]
    (tmp_path / "Cargo.toml").write_text("\n".join([*manifest, "[patch.crates-io]", *patches]))
    shutil.copy(ROOT / "Cargo.lock", tmp_path)
    assert output("cargo", "run", "--release", "-p", "atlas-sandbox", "--", *MAIN_JOB) == "5050\n"


def test_the_workflow_passes_actionlint(tmp_path, output):
    programs = ["-c", "conda-forge", "actionlint=1.7.12", "shellcheck"]
    output("micromamba", "create", "-qy", "-p", tmp_path / "tools", *programs)
    subprocess.run(["actionlint"], cwd=ROOT, env=with_programs(tmp_path / "tools/bin"), check=True)
