"""What `Sandbox` and `AsyncSandbox` do alike. Each test runs with both."""

import asyncio
import dataclasses
import datetime
import inspect
import pickle
from functools import partial

import numpy
import pytest

import atlas_sandbox
from atlas_sandbox import (
    AsyncSandbox,
    CodeError,
    InputTooLargeError,
    InvalidRequestError,
    Sandbox,
    UnavailableError,
)
from harness import FOREVER


class Awaited:
    """Makes the async client's calls block, each on a new event loop."""

    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            value = getattr(self._inner, name)(*args, **kwargs)
            value = await value if inspect.isawaitable(value) else value
            return Awaited(value) if hasattr(value, "__aenter__") else value

        return lambda *args, **kwargs: asyncio.run(call(*args, **kwargs))

    def __enter__(self):
        return self.__getattr__("__aenter__")()

    def __exit__(self, *exception):
        self.__getattr__("__aexit__")(*exception)


@pytest.fixture(scope="module", params=[Sandbox, AsyncSandbox])
def sandbox(request):
    made = request.param(concurrency=2, reuse=True, timeout_s=60, env={"SHARED": "a=b c"})
    with made if request.param is Sandbox else Awaited(made) as sandbox:
        yield sandbox


def test_the_two_clients_have_the_same_calls():
    def calls(kind):
        public = {
            name: it for name, it in vars(kind).items() if name[0] != "_" or name == "__init__"
        }
        return {name: inspect.signature(it).parameters for name, it in public.items()}

    for name in ("Sandbox", "Session", "Workspace"):
        assert calls(getattr(atlas_sandbox, name)) == calls(getattr(atlas_sandbox, f"Async{name}"))


def test_a_run_gives_an_object(sandbox):
    code = "import os; print(input(), os.environ['SHARED'], os.environ['OWN']); sum(INPUT['xs'])"
    run = sandbox.run(code, input={"xs": [1, 2, 3]}, stdin=b"in", env={"OWN": "é"})
    assert (run.ok, run.result, run.stdout, run.exit_code) == (True, 6, "in a=b c é\n", 0)
    assert repr(run) == "RunResult(status='ok', result=6, stdout='in a=b c é\\n')"
    assert pickle.loads(pickle.dumps(run)) == run
    assert sandbox.run("result = [INPUT]", input=None).result == [None]


def test_the_answer_of_failed_code_raises(sandbox):
    run = sandbox.run("x = 1\nraise ValueError('\\x1b[2Jno')")
    assert (run.status, run.exception.type, run.exception.line) == ("exception", "ValueError", 2)
    with pytest.raises(CodeError, match="line 2") as raised:
        _ = run.result
    assert "\x1b" not in str(raised.value) and "\\x1b[2Jno" in str(raised.value)
    assert pickle.loads(pickle.dumps(raised.value)).run == run
    with pytest.raises(CodeError, match="timeout"):
        sandbox.run(FOREVER, timeout_s=0.1).check()


def test_values_as_people_have_them_are_sent(sandbox):
    point = dataclasses.make_dataclass("Point", ["x"])(numpy.int64(1))
    sent = [numpy.eye(2), point, {3}, datetime.date(2026, 1, 2), 10**400, "😀\0"]
    expected = [[[1, 0], [0, 1]], {"x": 1}, [3], "2026-01-02", 10**400, "😀\0"]
    assert sandbox.run("INPUT", input=sent).result == expected
    days = numpy.array(["2026-01-02"], "datetime64[ns]")
    assert sandbox.run("INPUT", input=days).result == ["2026-01-02T00:00:00.000000000"]


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"timeout": 1}, TypeError, "did you mean `timeout_s`"),
        ({"memory": 1}, TypeError, "did you mean `mem_mb`"),
        ({"repo": "."}, TypeError, "mcp --workspace"),
        ({"timeout_s": 0}, InvalidRequestError, "^`timeout_s` is 0"),
        ({"input": float("nan")}, InvalidRequestError, "finite numbers"),
        ({"input": object()}, InvalidRequestError, "object has no JSON form"),
        ({"input": b"ab"}, InvalidRequestError, "bytes has no JSON form"),
        ({"input": "caf\udce9"}, InvalidRequestError, r"caf\\udce9.* lone surrogate"),
        ({"image": "\udc80"}, InvalidRequestError, "lone surrogate"),
        ({"env": ["A=1"]}, InvalidRequestError, "`env` must be a dict"),
        ({"image": "mine"}, InvalidRequestError, r"Sandbox\(images="),
        ({"allow": ["a.test"]}, InvalidRequestError, r"Sandbox\(allow="),
        ({"files": ["/no/such.csv"]}, FileNotFoundError, "such.csv"),
        ({"files": ["/dev/zero"]}, InvalidRequestError, "no file or folder"),
        ({"files": {"../a": ""}}, InvalidRequestError, r"\.\./a"),
        ({"functions": {"a,b": print}}, InvalidRequestError, "a Python name"),
        ({"stdin": bytes(40 << 20), "mem_mb": 32}, InputTooLargeError, "mem_mb"),
    ],
)
def test_bad_arguments_name_the_cause(sandbox, options, kind, words):
    with pytest.raises(kind, match=words):
        sandbox.run("1", **options)


def test_a_sandboxs_defaults_mean_the_same_on_a_server_of_anothers(serve):
    served = serve("--reuse", "--allow=*.a.test", "--allow=b.test")
    with served.client(allow=["*.a.test"], max_output_chars=100) as sandbox:
        assert sandbox.run("1", allow=["c.A.test:443"]).ok
        for call in (partial(sandbox.run, "1"), sandbox.session, sandbox.workspace):
            for hosts in (["b.test"], {"b.test"}, numpy.array(["b.test"])):
                with pytest.raises(InvalidRequestError, match="only narrow"):
                    call(allow=hosts)
        assert sandbox.judge("print('3', ' ' * 5000)", [{"expect": "3"}]).ok


def test_files_go_in_and_come_out(sandbox, tmp_path):
    (tmp_path / "data/deep").mkdir(parents=True)
    (tmp_path / "data/deep/é.bin").write_bytes(b"\xff\0")
    code = "import shutil; shutil.copy('data/deep/é.bin', 'out')"
    for files in ([tmp_path / "data"], f"{tmp_path}/data/", {"data/deep/é.bin": b"\xff\0"}):
        assert sandbox.run(code, files=files, fetch=True).files["out"].content == b"\xff\0"
    made = sandbox.run(code, files={"data": tmp_path / "data"}).files["out"]
    assert made.size == 2
    with pytest.raises(InvalidRequestError, match="fetch=True"):
        _ = made.content

    with pytest.raises(InvalidRequestError, match="two files"):
        sandbox.run("1", files=[tmp_path / "data"] * 2)
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(1 << 40)
    with pytest.raises(InputTooLargeError, match="huge"):
        sandbox.run("1", files=[tmp_path / "huge"])
    (tmp_path / "data/link").symlink_to(tmp_path / "huge")
    with pytest.raises(InvalidRequestError, match="is a link"):
        sandbox.run("1", files=[tmp_path / "data"])


def test_code_calls_functions_here(sandbox):
    class OutOfStockError(LookupError):
        pass

    def price(item, *, count=1):
        if item == "gold":
            raise OutOfStockError("none left")
        return {"tea": 4}[item] * count

    code = """if True:
        result = [price("tea", count=2)]
        for call in (lambda: price("gold"), lambda: price("rice"), price, odd, huge):
            try:
                call()
            except Exception as error:
                result.append([type(error).__name__, str(error)])"""
    functions = {"price": price, "odd": object, "huge": lambda: "x" * (17 << 20)}
    tea, gold, rice, bare, odd, huge = sandbox.run(code, functions=functions).result
    assert (tea, gold, rice) == (8, ["LookupError", "none left"], ["KeyError", "'rice'"])
    assert bare[0] == "TypeError" and "no JSON form" in odd[1] and "16 MiB" in huge[1]


def test_a_call_that_python_cannot_read_fails_only_itself(sandbox):
    code = """if True:
        import sys
        sys.set_int_max_str_digits(0); sys.setrecursionlimit(10_000)
        deep = []
        for _ in range(3000):
            deep = [deep]
        result = [kind(10**5000)]
        for call in (lambda: kind(deep), exhausted):
            try:
                call()
            except RuntimeError as error:
                result.append(str(error))"""
    functions = {"kind": lambda it: type(it).__name__, "exhausted": iter([]).__next__}
    long, deep, exhausted = sandbox.run(code, functions=functions).result
    assert long == "str" and "nested too deeply" in deep and "StopIteration" in exhausted


def test_output_comes_while_the_code_runs(sandbox):
    out, err = [], []
    code = "import sys\nprint('a', file=sys.stderr); print('b')\nwhile not seen(): pass"
    functions = {"seen": lambda: bool(out and err)}
    run = sandbox.run(code, functions=functions, on_stdout=out.append, on_stderr=err.append)
    assert ("".join(err), "".join(out), run.check().stdout) == ("a\n", "b\n", "b\n")


def test_a_listeners_own_error_is_raised_as_it_is(sandbox):
    def listener(_):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        sandbox.run(f"print(1); {FOREVER}", on_stdout=listener)
    with pytest.raises(BrokenPipeError):
        sandbox.run_many([f"print(1); {FOREVER}"], on_stdout=listener)


def test_the_judge(sandbox):
    tests = [{"stdin": "1 2", "expect": "3"}, {"stdin": b"2 2", "expect": b"5"}]
    judged = sandbox.judge("print(sum(map(int, input().split())))", tests)
    assert (judged.verdict, judged.passed, judged.tests[1].output) == ("wrong_answer", 1, "4\n")
    assert sandbox.judge("f = abs", tests=[{"call": "f", "args": [-1], "expect": 1}]).ok
    would_change = [{"args": [it], "expect": 1} for it in ({1: 2}, {1}, [(1, 2)], b"a")]
    would_change = [[{"call": "f"} | test] for test in [*would_change, {"expect": b"a"}]]
    for tests in (None, [], [{"expected": "1"}], *would_change):
        with pytest.raises(InvalidRequestError, match="tests"):
            sandbox.judge("1", tests)


def test_a_session_keeps_its_variables_to_itself(sandbox):
    with sandbox.session(mode="notebook") as session, sandbox.session() as other:
        session.run("x = 6")
        assert session.run("times(x, 7)", functions={"times": lambda a, b: a * b}).text == "42"
        assert other.run("x").exception.type == "NameError"
    with pytest.raises(UnavailableError, match="closed"):
        session.run("x")


def test_a_workspace(sandbox):
    with sandbox.workspace(env={"OWN": "1"}) as workspace:
        name, content = "deep/a b&c=#?%é+.bin", bytes(range(256)) * 20_000
        workspace.write(name, content)
        assert workspace.exec(["wc", "-c", name]).stdout == f"{len(content)} {name}\n"
        assert workspace.read(name) == content
        assert [(it.name, it.kind) for it in workspace.list()] == [("deep", "folder")]
        done = workspace.exec("echo $SHARED $OWN $PWD $(cat) >&2; exit 3", cwd="deep", stdin="in")
        assert (done.ok, done.exit_code, done.stderr) == (False, 3, "a=b c 1 /workspace/deep in\n")
        assert workspace.exec("sleep 3600", timeout_s=0.1).timed_out

        for kind, call in (
            (FileNotFoundError, lambda: workspace.read("missing")),
            (IsADirectoryError, lambda: workspace.write("deep", "")),
            (OSError, lambda: workspace.remove("deep")),
            (InputTooLargeError, lambda: workspace.read(name, max_bytes=1)),
        ):
            with pytest.raises(kind, match=r"missing|deep"):
                call()
        workspace.remove("deep", recursive=True)
        assert workspace.list() == []
    with pytest.raises(UnavailableError, match="closed"):
        workspace.exec("true")


def test_a_commands_output_is_all_streamed_and_its_end_is_kept(sandbox):
    pieces = []
    with sandbox.workspace() as workspace:
        done = workspace.exec("seq 400000; echo no >&2", on_stdout=pieces.append)
    whole = "".join(f"{n + 1}\n" for n in range(400_000))
    assert "".join(pieces) == whole
    assert done.omitted_bytes > 0 and (done.stdout, done.stderr) == (
        whole[done.omitted_bytes :],
        "no\n",
    )


def test_a_bulk_call_keeps_order_and_a_bad_job_costs_no_other(sandbox, capsys):
    slow = {"code": "import time; time.sleep(0.3); 'slow'"}
    bad = [{"input": 1}, {"code": "1", "mem": 1}, {"code": "1", "files": ["a\0b"]}, 7]
    jobs = [slow, "1 / 0", *bad, *({"code": "INPUT", "input": n} for n in range(40))]
    told = {}
    runs = sandbox.run_many(jobs, on_result=told.__setitem__, progress=True)
    assert [run.status for run in runs[:6]] == ["ok", "exception", *["invalid_request"] * 4]
    assert [run.result for run in runs[6:]] == list(range(40))
    assert told == dict(enumerate(runs))
    shown = capsys.readouterr().err
    assert "46/46" in shown and "5 not ok" in shown

    submissions = ({"code": f"print({n})", "tests": [{"expect": "1"}][: 2 - n]} for n in range(3))
    assert [(it.verdict, it.status) for it in sandbox.judge_many(submissions, cpu_limit_s=5)] == [
        ("wrong_answer", None),
        ("accepted", None),
        ("no_verdict", "invalid_request"),
    ]
    assert (sandbox.run_many([]), capsys.readouterr().err) == ([], "")


def test_a_bulk_call_uses_every_turn(sandbox):
    arrived = []
    functions = {"arrive": arrived.append, "count": arrived.__len__}
    runs = sandbox.run_many(["arrive(1)\nwhile count() < 2: pass"] * 2, functions=functions)
    assert all(run.ok for run in runs)
