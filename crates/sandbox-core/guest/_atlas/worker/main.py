"""The process that runs the code: once as a script, or step after step in a session."""

from __future__ import annotations

import _thread
import atexit
import os
import sys
from os import _exit, fstat, getpid, listdir, write

from _atlas import kernel
from _atlas.worker import ending, figures, imports, mailbox, sources, values, workdir
from _atlas.worker.program import RESULT, assignments
from _atlas.worker.request import REQUESTS, Request, parse_input, read_exactly, save_program
from _atlas.worker.stdin import Stdin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

# Tells the supervisor that the request has been read. Unlike anything written to memory or to a
# pipe, a signal cannot be taken back by the code.
LOADED = kernel.SIGUSR1
# The clock of a longer request starts only then, so the worker waits for one of these answers.
QUICK_TO_LOAD = 4096
GO, NEVER_MIND = b"G", b"N"
# Written to the supervisor, with the exit code, by a worker that has finished and stays.
DONE = b"D"
FAILED = 70
MARKS, DESCRIPTORS = REQUESTS + 1, REQUESTS + 2
# Those three, the standard streams, and the one that listing them takes.
USUAL_DESCRIPTORS = 7
# Frames between the top of the stack and the code, which a script would not have.
OUR_FRAMES = 10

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
    mail.unmap_figures()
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
        return len(listdir(DESCRIPTORS)) != USUAL_DESCRIPTORS
    except OSError:
        return True


class Worker:
    def __init__(self, mail: mailbox.Mailbox) -> None:
        self.mail = mail
        self.pid = getpid()
        self.supervisor = os.getppid()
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
            request = self.load()
            lifetime = request.lifetime
            if not self.may_start(request):
                exit_code = 0
            elif lifetime == "step":
                exit_code = self.run_step(request.source, request.capture)
            else:
                exit_code = self.run_script(request, is_last=lifetime != "rehearsal")
            del request
            if lifetime == "reuse" or getpid() != self.pid or self.identify_pipes() != self.pipes:
                _exit(exit_code)
            write(MARKS, DONE + bytes([exit_code]))
        if lifetime != "rehearsal":
            read_exactly(1)
        del sys.path[0]

    def load(self) -> Request:
        request = Request()
        code = read_exactly(request.code_bytes)
        if request.input_bytes:
            self.scope["INPUT"] = None
            self.scope["INPUT"] = parse_input(read_exactly(request.input_bytes))
        self.stdin.load(request.stdin_bytes, read_exactly)
        self.scope["__file__"] = request.path
        sys.argv[:] = [request.program]
        save_program(f"{workdir.quickest_path()}/{request.program}", code)
        if request.has_files or self.steps:
            imports.make_way_for_scratch()
        figures.begin(self.mail)
        self.mail.noted.clear()
        request.source = code.decode()
        return request

    def may_start(self, request: Request) -> bool:
        kernel.signal_main_thread(self.supervisor, LOADED)
        return request.size <= QUICK_TO_LOAD or read_exactly(1) == GO

    def run_script(self, request: Request, is_last: bool) -> int:
        outcome = ending.run(request.source, request.path, self.scope, track=False)
        # A child that the code forked comes this way too. It ends as usual, and reports nothing.
        reporting = getpid() == self.pid
        if reporting:
            ending.report(outcome, self.mail)
        if is_last:
            ending.wait_for_threads()
        if reporting and request.capture:
            self.capture(outcome, RESULT in self.scope)
        code = outcome.exit_code
        del outcome
        if is_last:
            atexit._run_exitfuncs()
        self.finalizing = True
        return ending.finalize(self.scope, code)

    def run_step(self, source: str, capture: bool) -> int:
        sources.forget_unused(f"<step {self.steps}>")
        self.steps += 1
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
