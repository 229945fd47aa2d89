"""`run_code`, in Python and in bash."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox

from harness import eventually

SPIN = {
    "python": "x = 'kept'\nopen('spinning', 'w').close()\nwhile True: pass",
    "bash": "x=kept; f() { while :; do sleep 1; done; }; touch spinning; f; x=lost",
}
SHOW_X = {"python": "print(x)", "bash": "echo $x"}
LANGUAGES = pytest.mark.parametrize("language", SPIN)


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(timeout=3600, envs={"GIVEN": "base", "PYTHONHASHSEED": "0"}) as box:
        yield box


def ok(execution):
    assert execution.error is None
    return execution


def stdout(execution):
    return "".join(ok(execution).logs.stdout)


def begin_spinning(box, language, threads):
    box.files.remove("spinning")
    context = box.create_code_context(language=language)
    spinning = threads.submit(box.run_code, SPIN[language], context=context)
    eventually(lambda: box.files.exists("spinning"))
    return context, spinning


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("6 * 7", "42"),
        ("'a'", "a"),
        ("'\u2028\x85🙂'.encode().decode() * 1", "\\u2028\\x85🙂"),
        ("result = 1", None),
        ("result = {1}\n2", "2"),
        ("1;", None),
        ("", None),
        ("    a = 1\n    a + 1", "2"),
        ("import asyncio\nawait asyncio.sleep(0, 3)", "3"),
        ("'x' * 1_000_000", "x" * 1_000_000),
        ("import sys; sys.flags.hash_randomization", "0"),
    ],
    ids=lambda it: str(it)[:20].encode("ascii", "replace").decode(),
)
def test_the_last_expression_is_the_main_result(box, code, text):
    execution = ok(box.run_code(code))
    assert (execution.text, len(execution.results)) == (text, int(text is not None))
    assert (execution.logs.stdout, execution.logs.stderr) == ([], [])


def test_printing(box):
    logs = ok(box.run_code("import sys; print('\u2028\x85'); print(1, file=sys.stderr)")).logs
    assert (logs.stdout, logs.stderr) == (["\u2028\x85\n"], ["1\n"])
    assert stdout(box.run_code("!pwd; false")) == "/home/user\n"
    assert stdout(box.run_code("print('x' * 3_000_000, end='')")) == "x" * 3_000_000


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os\nprint('ready', end='')\nwhile not os.path.exists('go'): pass"),
        ("bash", "printf ready; until [ -e go ]; do sleep 0.01; done"),
    ],
)
def test_output_comes_while_the_cell_runs(box, language, code):
    box.files.remove("go")
    execution = box.run_code(code, language, on_stdout=lambda _: box.files.write("go", ""))
    assert stdout(execution) == "ready"


def test_a_vast_value_is_shown_in_outline(box):
    assert ok(box.run_code("['x' * 1000] * 10**6")).text.endswith(", ...]")


def test_what_runs_on_between_cells_never_waits_for_its_output_to_be_read(box):
    context = box.create_code_context()
    script = "until [ -e start ]; do sleep 0.01; done; seq 500000; touch counted"
    ok(
        box.run_code(
            f"import subprocess; job = subprocess.Popen({script!r}, shell=True)", None, context
        )
    )
    box.files.write("start", "")
    eventually(lambda: box.files.exists("counted"))
    printed = stdout(box.run_code("print('next')", context=context))
    assert printed.startswith("[... ") and printed.endswith("\n500000\nnext\n")


def test_magics(box):
    context = box.create_code_context()

    def printed(code):
        return stdout(box.run_code(code, context=context))

    assert printed("%cd /tmp\n%env NAME=a b\nn, d = 1, {'k': 'v'}") == "/tmp\nenv: NAME=a b\n"
    line = """!echo {d["k"]} {n + 1:02} $n '$n' $NAME $$NAME \\\n  | awk '{print}'"""
    assert printed(f"if True:\n    {line}\nprint(n)") == "v 02 1 $n a b a b\n1\n"
    printed("%%writefile a.py\nprint('{n}')")
    printed("%%writefile -a a.py\nprint(2)\n")
    assert printed("%%bash\npython a.py") == "{n}\n2\n"
    assert printed("lines = !python a.py\nprint(lines)") == "['{n}', '2']\n"
    assert box.run_code("%%bash\nexit 3").error.name == "CalledProcessError"
    assert "notebook" in box.run_code("%timeit 1").error.traceback


def test_errors(box):
    context = box.create_code_context()

    def error(code):
        execution = box.run_code(code, context=context)
        assert execution.logs.stderr == []
        return execution.error

    failure = error("x = 1\nx / 0")
    assert (failure.name, failure.value) == ("ZeroDivisionError", "division by zero")
    assert "x / 0" in failure.traceback
    long = error("class Done(BaseException): pass\nraise Done('é' * 1_000_000)")
    assert (long.name, long.value) == ("Done", "é" * 1_000_000)
    assert [error(it).name for it in ("def (", "exit(0)")] == ["SyntaxError", "SystemExit"]
    last = box.run_code("x", context=context)
    assert (last.text, last.execution_count) == ("1", 5)


@pytest.mark.parametrize(
    ("code", "name"),
    [("b'a' * 2**31", "MemoryError"), ("import os; os._exit(0)", "ContextLost")],
)
def test_a_loss_of_the_variables_is_an_error(box, code, name):
    context = box.create_code_context()
    failure = box.run_code(f"x = 1\n{code}", context=context).error
    assert failure.name == name and "variables are gone" in failure.value
    assert ok(box.run_code("'x' in dir()", context=context)).text == "False"


def test_json_html_and_tables(box):
    (shown,) = ok(box.run_code("{'z': [1, None], 'a': 2**70}")).results
    assert list(shown.json.items()) == [("z", [1, None]), ("a", 2**70)]
    assert ok(box.run_code("[object()]")).results[0].json is None
    columns = "{'n': [1, 2], 'a': [0.5, None], 'at': pd.to_datetime(['2020-01-02', None])}"
    (frame,) = ok(box.run_code(f"import pandas as pd\npd.DataFrame({columns})")).results
    assert list(frame.data) == ["n", "a", "at"]
    assert frame.data == {"n": [1, 2], "a": [0.5, None], "at": ["2020-01-02T00:00:00", None]}
    assert ok(box.run_code("pd.DataFrame([[1, 2]], columns=[0, '0'])")).results[0].data is None
    encoded = "from IPython.display import JSON; JSON('[1]')"
    assert ok(box.run_code(encoded)).results[0].json == [1]
    assert "<table" in frame.html and frame.text.split()[:3] == ["n", "a", "at"]


def test_displays_and_figures_come_in_their_order(box):
    code = """
import matplotlib.pyplot as plt, PIL.Image
from IPython.display import HTML, Markdown, display
class Mine:
    def _repr_latex_(self): return '$x$'
    def _repr_svg_(self): raise ValueError('no')
display(HTML('<b>'), Markdown('# a'))
plt.plot([1, 2]); plt.savefig('a.png'); plt.show()
display({'text/x-mine': 'raw'}, raw=True)
display(Mine())
plt.bar([1], [2])
PIL.Image.new('RGB', (2, 2))
"""
    execution = ok(box.run_code(code))
    html, markdown, shown, raw, mine, image, left_open = execution.results
    assert (html.html, markdown.markdown, mine.latex) == ("<b>", "# a", "$x$")
    assert raw.extra == {"text/x-mine": "raw"}
    assert "ValueError('no')" in "".join(execution.logs.stderr)
    assert [it for it in execution.results if it.is_main_result] == [image]
    assert all(base64.b64decode(it.png).startswith(b"\x89PNG") for it in (shown, image, left_open))
    assert shown.text.startswith("<Figure") and shown.png != left_open.png
    assert ok(box.run_code("pass")).results == []
    assert len(ok(box.run_code("plt.plot([1]); plt.gcf().show()")).results) == 1


def test_results_past_the_limit_are_told_of(box):
    execution = ok(box.run_code("for n in range(1100): display(n)\n'last'"))
    assert (len(execution.results), execution.text) == (1001, "last")
    assert "left out" in "".join(execution.logs.stderr)


@pytest.mark.parametrize(
    ("language", "code"), [("python", "!echo $GIVEN$OWN"), ("bash", "sh -c 'echo $GIVEN$OWN'")]
)
def test_a_cells_variables_last_as_long_as_it_does(box, language, code):
    own = {"GIVEN": "it's", "OWN": "\\own", "PYTHONWARNINGS": "ignore"}
    assert stdout(box.run_code(code, language, envs=own)) == "it's\\own\n"
    assert stdout(box.run_code(code, language)) == "base\n"


def test_contexts_share_files_and_not_variables(box):
    first, second = box.create_code_context(cwd="/tmp/new"), box.create_code_context()
    assert [it.id for it in box.list_code_contexts()[-2:]] == [first.id, second.id]
    assert (first.language, first.cwd, second.cwd) == ("python", "/tmp/new", "/home/user")
    ok(box.run_code("own = open('shared', 'w').write('a')", context=first))
    assert box.run_code("open('/tmp/new/shared').read(), 'own' in dir()", context=second).text == (
        "('a', False)"
    )
    box.restart_code_context(first)
    assert box.run_code("own", context=first).error.name == "NameError"
    box.remove_code_context(first)
    with pytest.raises(NotFoundException):
        box.run_code("1", context=first)


def test_other_languages_are_refused(box):
    for call in (lambda: box.run_code("1", "r"), lambda: box.create_code_context(language="js")):
        with pytest.raises(SandboxException, match="use python or bash"):
            call()


def test_bash_keeps_its_state(box):
    context = box.create_code_context(language="bash")

    def run(code):
        return box.run_code(code, context=context)

    first = ok(
        run("cd /tmp; x='a!b'\nf() { echo \"$x $PWD\"; }\ncat; echo é >&2; yes &>/dev/null &")
    )
    assert (first.logs.stdout, first.logs.stderr) == ([], ["é\n"])
    assert stdout(run("kill $!; wait; f\ncat <<E\n$x\\\\\nE")) == "a!b /tmp\na!b\\\n"
    assert (run("(exit 3)").error.value, run("if").error.value) == ("3", "2")
    assert ok(run("exec >/dev/null; PS1='$ '; echo hidden")).logs.stdout == []
    assert ok(run("f >&2")).logs.stderr == ["a!b /tmp\n"]
    ok(run("printf() { :; }"))
    last = run("sleep 3600 & seq 500000 >&2; exit 4")
    assert "exited with 4" in last.error.value and "\n500000\n" in "".join(last.logs.stderr)
    assert stdout(run("echo $x$PWD; seq 500000")).split() == [
        "/home/user",
        *map(str, range(1, 500001)),
    ]


@LANGUAGES
def test_a_client_that_hangs_up_interrupts_the_cell_and_keeps_the_state(box, language):
    context = box.create_code_context(language=language)
    ok(box.run_code("", context=context))
    with pytest.raises(TimeoutException):
        box.run_code(SPIN[language], context=context, timeout=2)
    assert stdout(box.run_code(SHOW_X[language], context=context)) == "kept\n"


def test_code_that_is_slow_to_stop_keeps_the_state_even_across_a_pause(box):
    # Like native code, it hears no interrupt for some seconds.
    slow = """
import signal, time
x = 'kept'
signal.pthread_sigmask(signal.SIG_BLOCK, [2])
signal.sigwait([2])
time.sleep(3)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [2])
"""
    context = box.create_code_context()
    ok(box.run_code("", context=context))
    with pytest.raises(TimeoutException):
        box.run_code(slow, context=context, timeout=2)
    box.pause()
    box.connect(timeout=3600)
    assert stdout(box.run_code("print(x)", context=context)) == "kept\n"


@LANGUAGES
def test_a_cell_that_ignores_the_interrupt_costs_the_state_and_says_so(box, language):
    deaf = {"python": "import signal; signal.signal(2, signal.SIG_IGN)", "bash": "trap '' INT"}
    context = box.create_code_context(language=language)
    ok(box.run_code("", context=context))
    with pytest.raises(TimeoutException):
        box.run_code(f"{deaf[language]}\n{SPIN[language]}", context=context, timeout=2)
    assert box.run_code("", context=context).error.name == "ContextLost"
    ok(box.run_code("", context=context))


@LANGUAGES
def test_a_restart_ends_the_cell_that_is_running(box, language):
    with ThreadPoolExecutor() as threads:
        context, spinning = begin_spinning(box, language, threads)
        box.restart_code_context(context)
        assert "restarted" in spinning.result().error.value
    assert ok(box.run_code("", context=context)).execution_count == 1


@LANGUAGES
def test_a_pause_breaks_off_a_cell_and_keeps_the_state(box, language):
    with ThreadPoolExecutor() as threads:
        context, spinning = begin_spinning(box, language, threads)
        box.pause()
        with pytest.raises(TimeoutException):
            spinning.result()
    box.connect(timeout=3600)
    assert stdout(box.run_code(SHOW_X[language], context=context)) == "kept\n"


def test_a_pause_during_a_cell_is_not_undone_by_auto_resume():
    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    with ThreadPoolExecutor() as threads, Sandbox.create(lifecycle=lifecycle) as box:
        _, spinning = begin_spinning(box, "python", threads)
        box.pause()
        with pytest.raises(TimeoutException):
            spinning.result()
        assert box.get_info().state == "paused"


@LANGUAGES
def test_a_kill_is_not_taken_for_a_success(language):
    with ThreadPoolExecutor() as threads, Sandbox.create() as box:
        _, spinning = begin_spinning(box, language, threads)
        box.kill()
        with pytest.raises(TimeoutException, match="killed"):
            spinning.result()
