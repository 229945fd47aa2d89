"""The manual is true: their blocks run, their links lead on, and their flags exist."""

import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from harness import BINARY
from manual import BLOCK, BY_PAGE, PAGES, ROOT, all_blocks, blocks, with_programs
from scripted_model import ANSWER, service

OTHER_RUNNERS = {".ci/run", "tests/cluster", "tests/packages", "tests/python/e2b_sdk"}
# Those of git, cargo, inspect, kubectl, runsc and our own tasks.
FOREIGN_FLAGS = {"--directory", "--sandbox", "--force", "--delete-emptydir-data", "--network"}
FOREIGN_FLAGS |= {"--slow", "--python", "--workspace", "--only", "--seconds", "--scale", "--rounds"}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return BLOCK.sub("", page.read_text())


@each([page for page in PAGES if blocks(page, BY_PAGE)])
def test_each_block_runs_and_prints_what_is_shown(page, tmp_path):
    for folder in ("datasets", "crates/atlas-sandbox/examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    answer = {"id": "item", "status": "completed", **ANSWER}
    reply = {"id": "reply", "object": "response", "status": "completed", "output": [answer]}
    with service(lambda _: reply) as url:
        variables = with_programs(Path(sys.executable).parent)
        variables |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        for block in blocks(page, BY_PAGE):
            block.run(tmp_path, variables)


@each(PAGES)
def test_no_block_escapes_being_run(page):
    doctested = (ROOT / "tests/src/lib.rs").read_text()
    for block in all_blocks(page):
        assert block.runner is None or block.runner in OTHER_RUNNERS
        assert block.language in ("sh", "python", "rust", "text"), block
        assert block.language != "rust" or str(page.relative_to(ROOT)) in doctested
        assert block.runner != ".ci/run" or block.code.strip() in (ROOT / ".ci/run").read_text()


@each(PAGES)
def test_each_link_leads_somewhere(page):
    def anchors(target):
        headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}

    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


@cache
def flags_of(*command):
    return set(re.findall(r"--[\w-]+", subprocess.check_output([BINARY, *command], text=True)))


@each(PAGES)
def test_each_command_and_flag_that_is_named_exists(page):
    lines = [line for block in all_blocks(page) for line in block.code.splitlines()]
    spans = re.findall(r"`([^`]+)`", prose(page))
    for text in [*lines, *spans]:
        if found := re.match(r"atlas-sandbox ([a-z]+)(.*?)( -- | #|$)", text):
            assert set(re.findall(r"--[\w-]+", found[2])) <= flags_of(found[1], "--help"), text
        if found := re.match(r"cargo xtask ([\w-]+)", text):
            variant = "".join(word.capitalize() for word in found[1].split("-"))
            assert f"Task::{variant}" in (ROOT / "xtask/src/main.rs").read_text(), text
    named = {flag for span in spans for flag in re.findall(r"^--[\w-]+", span)}
    assert named - FOREIGN_FLAGS <= flags_of("completions", "bash")
