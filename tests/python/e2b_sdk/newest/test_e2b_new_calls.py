"""What only newer SDKs can ask for."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from e2b import FileType, Sandbox, SandboxException, SandboxQuery


def test_one_idempotency_key_makes_one_sandbox():
    with ThreadPoolExecutor() as threads:
        made = list(threads.map(lambda _: Sandbox.create(idempotency_key="once"), range(3)))
    assert len({box.sandbox_id for box in made}) == 1
    made[0].kill()


def test_memory_can_be_chosen_and_cpus_cannot():
    with Sandbox.create(memory_mb=256, cpu_count=1) as box:
        assert box.get_info().memory_mb == 256
    for asked, flag in (({"memory_mb": 8192}, "--ceiling-memory"), ({"cpu_count": 2}, "--cpus")):
        with pytest.raises(SandboxException, match=flag):
            Sandbox.create(**asked)


def test_a_pause_says_when_it_will_end():
    with Sandbox.create(lifecycle={"on_timeout": "pause", "paused_retention": 86_400}) as box:
        assert (box.pause(), box.pause()) == (True, False)
        info = box.get_info()
        assert info.paused_expires_at - info.end_at == timedelta(hours=1)


def test_the_list_has_an_order_and_more_filters(box):
    def listed(order=None, **query):
        pages, found = Sandbox.list(SandboxQuery(**query), limit=1, order=order), []
        while pages.has_next:
            found += [info.sandbox_id for info in pages.next_items()]
        return found

    since = box.get_info().started_at + timedelta(milliseconds=1)
    with Sandbox.create() as first, Sandbox.create("code-interpreter-v1") as second:
        assert listed("asc", started_after=since) == [first.sandbox_id, second.sandbox_id]
        assert listed(started_after=since, template="base") == [first.sandbox_id]


def test_input_as_a_stream(box):
    counting = box.commands.run("wc -c", background=True, stdin=True)
    box.commands.stream_input(counting.pid, (b"a" * 100_000 for _ in range(50)))
    box.commands.close_stdin(counting.pid)
    assert counting.wait().stdout == "5000000\n"


def test_a_link_says_what_it_leads_to(box):
    box.commands.run("ln -s /tmp first; ln -s first second")
    info = box.files.get_info("second")
    assert (info.type, info.symlink_target_type) == (FileType.SYMLINK, FileType.DIR)


def test_forks_and_pauses_without_memory_are_refused(box):
    for call, named in ((box.fork, "forks"), (lambda: box.pause(keep_memory=False), "only the")):
        with pytest.raises(SandboxException, match=f"atlas-sandbox has no .*{named}"):
            call()
    assert box.is_running()
