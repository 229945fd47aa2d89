"""Commands and terminals."""

import pytest
from e2b import (
    AsyncSandbox,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    TimeoutException,
)

from harness import eventually


def is_running(box, pattern):
    return box.commands.run(f"pgrep -cfx '{pattern}' || true").stdout != "0\n"


def read_until(terminal, wanted):
    shown = b""
    for _, _, data in terminal:
        shown += data
        if wanted in shown:
            return shown
    raise AssertionError(shown)


def test_output_status_folder_and_variables(box):
    done = box.commands.run('echo "$PWD $HOME $GIVEN $OWN"; echo é >&2', envs={"OWN": "its own"})
    assert (done.stdout, done.stderr) == ("/home/user /home/user at creation its own\n", "é\n")
    assert box.commands.run('echo "$GIVEN$OWN"', envs={"GIVEN": "over"}).stdout == "over\n"
    assert box.commands.run("pwd", cwd="/workspace").stdout == "/workspace\n"
    assert box.commands.run("echo $PATH").stdout.startswith("/home/user/.local/bin:")
    with pytest.raises(CommandExitException) as failed:
        box.commands.run("echo out; echo why >&2; exit 3")
    failure = failed.value
    assert (failure.exit_code, failure.stdout, failure.stderr) == (3, "out\n", "why\n")
    assert failure.error == "exit status 3"
    with pytest.raises(InvalidArgumentException, match=r"cwd .*missing.* does not exist"):
        box.commands.run("true", cwd="missing")


def test_long_output_is_whole(box):
    assert box.commands.run("seq 1000000").stdout == "".join(f"{n + 1}\n" for n in range(1000000))


def test_output_comes_while_the_command_runs(box):
    script = "echo ready; until [ -e go ]; do sleep 0.01; done; rm go"
    assert box.commands.run(script, on_stdout=lambda _: box.files.write("go", "")).exit_code == 0


def test_what_a_command_leaves_behind_goes_on_and_does_not_hold_it(box):
    assert box.commands.run("sleep 3601 & echo done").stdout == "done\n"
    assert is_running(box, "sleep 3601")
    assert box.commands.run("exec > >(tr a-z A-Z); echo late").stdout == "LATE\n"


def test_a_command_can_make_a_session_of_its_own(box):
    with pytest.raises(CommandExitException) as failed:
        box.commands.run("setsid sh -c 'sleep 0.1; exit 7'")
    assert failed.value.exit_code == 7


@pytest.mark.parametrize("script", ["sleep 3602; :", "setsid sleep 3602", "timeout 1d sleep 3602"])
def test_a_timeout_kills(box, script):
    with pytest.raises(TimeoutException):
        box.commands.run(script, timeout=1)
    eventually(lambda: not is_running(box, "sleep 3602"))


def test_in_the_background(box):
    script = "echo $$; read line; echo $line; cat; sleep 3603"
    started = box.commands.run(script, background=True, stdin=True, cwd="/tmp", envs={"A": "b"})
    assert next(iter(started))[0] == f"{started.pid}\n"
    started.disconnect()
    (info,) = box.commands.list()
    assert (info.pid, info.args[-1], info.cwd, info.envs) == (
        started.pid,
        script,
        "/tmp",
        {"A": "b"},
    )

    # What it prints while nobody listens is kept for the next to connect.
    box.commands.send_stdin(started.pid, "one\ntwo")
    box.commands.close_stdin(started.pid)
    eventually(lambda: is_running(box, "sleep 3603"))
    again = box.commands.connect(started.pid)
    assert (again.kill(), again.kill(), box.commands.list()) == (True, False, [])
    with pytest.raises(CommandExitException) as killed:
        again.wait()
    assert (killed.value.exit_code, killed.value.stdout) == (-1, "one\ntwo")
    with pytest.raises(NotFoundException):
        box.commands.connect(started.pid)


def test_stdin_is_closed_unless_it_is_asked_for(box):
    assert box.commands.run("cat").stdout == ""
    started = box.commands.run("sleep 3600", background=True)
    with pytest.raises(InvalidArgumentException, match="stdin=True"):
        box.commands.send_stdin(started.pid, "a")
    started.kill()


def test_a_limit_that_ends_a_command_is_named(box):
    with pytest.raises(CommandExitException, match=r"\[atlas-sandbox\].* 1024 MB of memory"):
        box.commands.run("python3 -c 'a = b\"a\" * 2**31'")


def test_a_terminal(box):
    terminal = box.pty.create(PtySize(rows=24, cols=80), envs={"OWN": "x"})
    box.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"echo $OWN$TERM $(stty size); sleep 3604\n")
    eventually(lambda: is_running(box, "sleep 3604"))
    box.pty.send_stdin(terminal.pid, b"\x03")
    eventually(lambda: not is_running(box, "sleep 3604"))
    box.pty.send_stdin(terminal.pid, b"exit 0\n")
    shown = []
    assert terminal.wait(on_pty=shown.append).exit_code == 0
    assert b"xxterm-256color 30 100\r\n" in b"".join(shown)
    assert not box.pty.kill(terminal.pid)


def test_a_pause_leaves_a_terminal_as_it_was(box):
    terminal = box.pty.create(PtySize(rows=24, cols=80), timeout=0)
    box.pty.send_stdin(terminal.pid, b"tr a-z A-Z\n")
    eventually(lambda: is_running(box, "tr a-z A-Z"))
    for _ in range(20):
        box.pause()
        box.connect(timeout=3600)
    terminal = box.pty.connect(terminal.pid)
    box.pty.send_stdin(terminal.pid, b"still here\n")
    assert b"Stopped" not in read_until(terminal, b"STILL HERE")
    assert terminal.kill()


async def test_the_asynchronous_client(box):
    sandbox, lines = await AsyncSandbox.connect(box.sandbox_id), []
    cat = await sandbox.commands.run("cat", background=True, stdin=True, on_stdout=lines.append)
    await sandbox.commands.send_stdin(cat.pid, "é" * 1_000_000)
    await sandbox.commands.close_stdin(cat.pid)
    assert (await cat.wait()).exit_code == 0
    assert "".join(lines).replace("\ufffd\ufffd", "é") == "é" * 1_000_000
