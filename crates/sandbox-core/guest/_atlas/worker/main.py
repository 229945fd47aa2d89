"""The process that runs the code: once as a script, or step after step in a session."""

from __future__ import annotations

import _thread
import atexit
import os
import sys
from os import _exit, fstat, getpid, listdir, write

from _atlas import SCRATCH, kernel
from _atlas.link import wire
from _atlas.runner import scratch
from _atlas.worker import ending, figures, imports, mailbox, values
from _atlas.worker.program import RESULT, assignments
from _atlas.worker.stdin import Stdin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

STARTED, DONE = b"S", b"D"
FAILED = 70
# The clock of a longer request waits for the worker to say that it has been read.
QUICK_TO_LOAD = 4096
_CODE = b"def f(x):\n    return [y for y in x if y]\nprint(6 * 7)\n{'a': f(INPUT['a'])}"
_INPUT = b'{"a": [1, 2.5, "b"]}'
_HEADER = b"main.py rehearsal 1 0 %d %d 0" % (len(_CODE), len(_INPUT))
REHEARSAL = len(_HEADER).to_bytes(2, "big") + _HEADER + _CODE + _INPUT
# Our descriptors sit far above those that the code will be given.
REQUESTS, MARKS, DESCRIPTORS = 1000, 1001, 1002
# Frames between the top of the stack and the code, which a script would not have.
OUR_FRAMES = 10

remember_modules = imports.remember_preloaded
current: Worker | None = None


def prepare() -> None:
    """Does in the supervisor, once, what every worker would otherwise do for itself."""
    for name in [name for name, value in os.environ.items() if not value]:
        del os.environ[name]
    # `Pool()` sizes itself by this, and a large host has more cores than we allow processes.
    cpus = min(os.cpu_count() or 1, max(4, int(os.environ.get("OMP_NUM_THREADS", "1"))))
    os.cpu_count = lambda: cpus
    if hasattr(os, "process_cpu_count"):
        os.process_cpu_count = os.cpu_count
    sys.setrecursionlimit(sys.getrecursionlimit() + OUR_FRAMES)
    figures.watch_for_pyplot()
    watch_threads()


def watch_threads() -> None:
    default = _thread._excepthook

    def hook(args: Any) -> None:
        if current and current.finalizing:
            return  # Python would have stopped this daemon thread before taking its globals away.
        if current and not issubclass(args.exc_type, SystemExit):
            current.mail.note("thread_failed", name=args.exc_type.__name__)
        default(args)

    _thread._excepthook = hook
    if threading := sys.modules.get("threading"):
        vars(threading)["excepthook"] = hook


def main(mail: mailbox.Mailbox, requests: int, marks: int, stdout: int, stderr: int) -> None:
    global current
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    os.dup2(requests, REQUESTS, inheritable=False)
    os.dup2(marks, MARKS, inheritable=False)
    kernel.set_dumpable(True)
    os.dup2(os.open("/proc/self/fd", os.O_RDONLY), DESCRIPTORS, inheritable=False)
    os.closerange(3, REQUESTS)
    kernel.restore_signals()
    # When memory runs out the kernel should pick this process, and not the one that reports it.
    kernel.adjust("/proc/self/oom_score_adj", b"1000")
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    while True:
        current = Worker(mail)
        current.serve()


def has_open_files() -> bool:
    try:
        # The standard streams, our three, and the listing's own.
        return len(listdir(DESCRIPTORS)) != 7
    except OSError:
        return True


def read_exactly(size: int) -> bytearray:
    data = bytearray(size)
    view = memoryview(data)
    while view:
        view = view[os.readv(REQUESTS, [view]) or _exit(0) :]
    return data


def parse_input(data: bytes | bytearray) -> object:
    with imports.WithoutScratch():
        import json
    text = data.decode()
    del data
    try:
        return json.loads(text)
    except ValueError:  # An integer past Python's limit on digits. The host checked the rest.
        limit = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(0)
        try:
            return json.loads(text)
        finally:
            sys.set_int_max_str_digits(limit)


class Worker:
    def __init__(self, mail: mailbox.Mailbox) -> None:
        self.mail = mail
        self.pid = getpid()
        self.pipes = self.identify_pipes()
        self.steps = 0
        self.stdin = Stdin()
        self.interruptible = False
        self.finalizing = False
        sys.modules["__main__"] = type(sys)("__main__")
        self.scope: dict[str, Any] = vars(sys.modules["__main__"])
        self.scope.update(__builtins__=sys.modules["builtins"], __cached__=None, INPUT={})
        imports.add_scratch()

    def serve(self) -> None:
        """Returns only after a rehearsal."""
        lifetime = "step"
        while lifetime == "step":
            lifetime, capture, source, filename = self.load()
            if lifetime == "step":
                exit_code = self.run_step(source, capture)
            else:
                exit_code = self.run_script(source, filename, capture, lifetime != "rehearsal")
            if lifetime == "reuse" or getpid() != self.pid or self.identify_pipes() != self.pipes:
                _exit(exit_code)
            write(MARKS, DONE + bytes([exit_code]))
        if lifetime != "rehearsal":
            read_exactly(1)
        del sys.path[0]

    def load(self) -> tuple[str, bool, str, str]:
        header = read_exactly(int.from_bytes(read_exactly(2), "big")).decode()
        name, lifetime, *numbers = header.split()
        capture, has_files, code_size, input_size, stdin_size = map(int, numbers)
        code = read_exactly(code_size)
        if input_size:
            self.scope["INPUT"] = None
            self.scope["INPUT"] = parse_input(read_exactly(input_size))
        self.stdin.load(stdin_size, read_exactly)
        path = self.scope["__file__"] = f"{SCRATCH}/{name}"
        sys.argv[:] = [name]
        save_program(f"{scratch.quickest_path()}/{name}", code)
        if has_files or self.steps:
            imports.make_way_for_scratch()
        figures.begin(self.mail)
        self.mail.noted.clear()
        self.steps += 1
        source = code.decode()
        self.mail.put(mailbox.STARTED)
        if 2 + len(header) + code_size + input_size + stdin_size > QUICK_TO_LOAD:
            write(MARKS, STARTED)
        return lifetime, bool(capture), source, path

    def run_script(self, source: str, filename: str, capture: bool, is_last: bool) -> int:
        outcome = ending.run(source, filename, self.scope, track=False)
        # A child that the code forked comes this way too. It ends as usual, and reports nothing.
        reporting = getpid() == self.pid
        if reporting:
            ending.report(outcome, self.mail)
        if is_last:
            ending.wait_for_threads()
        if reporting and capture:
            self.capture(outcome, RESULT in self.scope)
        code = outcome.exit_code
        del outcome
        if is_last:
            atexit._run_exitfuncs()
        self.finalizing = True
        return ending.finalize(self.scope, code)

    def run_step(self, source: str, capture: bool) -> int:
        filename = f"<step {self.steps}>"
        before, assigned = self.scope.get(RESULT, self), assignments()
        threads = ending.running_threads()
        outcome = ending.Outcome(filename, source)

        def execute() -> None:
            nonlocal outcome
            outcome = ending.run(source, filename, self.scope, track=True)
            if getpid() != self.pid:
                _exit(outcome.exit_code)
            if not isinstance(outcome.error, KeyboardInterrupt):
                ending.wait_for_new_threads(threads)

        def answer() -> None:
            changed = self.scope.get(RESULT, self) is not before or assignments() != assigned
            self.capture(outcome, changed and RESULT in self.scope)

        finished = self.unless_interrupted(execute)
        ending.report(outcome, self.mail)
        if finished and capture:
            self.unless_interrupted(answer)
        ending.flush_files(search=has_open_files())
        if kernel.handles_children():
            kernel.ignore_child_stops()
        return outcome.exit_code

    def unless_interrupted(self, work: Callable[[], None]) -> bool:
        kernel.on_interrupt(self.interrupt)
        try:
            try:
                self.interruptible = True
                work()
            finally:
                self.interruptible = False
        except KeyboardInterrupt:
            return False
        finally:
            kernel.on_interrupt(self.interrupt)
        return True

    def interrupt(self, signal: int, frame: FrameType | None) -> None:
        if self.interruptible:
            raise KeyboardInterrupt

    def capture(self, outcome: ending.Outcome, assigned: bool) -> None:
        with kernel.AlarmPaused():
            if outcome.exit_code == 0 and (assigned or outcome.value is not None):
                value = self.scope[RESULT] if assigned else outcome.value
                values.send(value, assigned, self.mail)
            figures.send_open()
        if ".py" in outcome.source:
            imports.note_shadowed(self.mail)

    def identify_pipes(self) -> object:
        """The code can close our descriptors, and have their numbers given to other files."""
        try:
            return fstat(REQUESTS).st_ino, fstat(MARKS).st_ino
        except OSError:
            return None


def save_program(path: str, code: bytearray) -> None:
    """`inspect` and `multiprocessing` read it. A session that has filled scratch goes without."""
    try:
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o644)
    except OSError:
        return
    try:
        wire.write_all(fd, memoryview(code))
        os.ftruncate(fd, len(code))
    except OSError:
        pass
    os.utime(fd, ns=(scratch.PROGRAM_TIME_NS, scratch.PROGRAM_TIME_NS))
    os.close(fd)
