"""The process that runs the code: once as a script, or step after step in a session."""

from __future__ import annotations

import _thread
import os
import sys
from os import _exit, fstat, getpid, write
from time import tzset

from _atlas import IS_CONTEXT, kernel, processes
from _atlas.worker import cell, ending, figures, imports, preloaded, streams, workdir
from _atlas.worker.request import REQUESTS, Request, read_exactly, read_json, save_program
from _atlas.worker.script import Script
from _atlas.worker.session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _atlas.worker.mailbox import Mailbox

# Tells the supervisor that the request has been read. Unlike anything written to memory or to a
# pipe, a signal cannot be taken back by the code.
LOADED = kernel.SIGUSR1
# The clock of a longer request starts only then, so the worker waits for one of these answers.
QUICK_TO_LOAD = 4096
GO, NEVER_MIND = b"G", b"N"
# Written to the supervisor, with the exit code, by a worker that has finished and stays.
DONE = b"D"
FAILED = 70
MARKS = REQUESTS + 1


class Worker:
    """Is made in the supervisor, which so does once what each worker would have to do."""

    mail: Mailbox

    def __init__(self, settings: dict[str, Any]) -> None:
        kernel.drop_empty_variables()
        # `Pool()` sizes itself by this, and a large host has more cores than we allow processes.
        cpus = min(os.cpu_count() or 1, max(4, settings["threads"]))
        os.cpu_count = lambda: cpus
        if hasattr(os, "process_cpu_count"):
            os.process_cpu_count = os.cpu_count
        self.memory_bytes: int = settings["memory_bytes"]
        self.stdin = streams.Stdin()
        self.buffered = streams.BufferedOutput() if settings["may_buffer"] else None
        self.supervisor = getpid()
        preloaded.install()
        figures.watch_for_pyplot()
        self.watch_threads()

    def watch_threads(self) -> None:
        default = _thread._excepthook

        def hook(args: Any) -> None:
            if not issubclass(args.exc_type, SystemExit):
                self.mail.note("thread_failed", name=args.exc_type.__name__)
            default(args)

        _thread._excepthook = hook
        if threading := sys.modules.get("threading"):
            vars(threading).update(excepthook=hook, __excepthook__=hook)

    def main(self, mail: Mailbox, requests: int, marks: int, stdout: int, stderr: int) -> None:
        """Is called just after the fork, and does not return."""
        self.mail = mail
        mail.unmap_figures()
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.dup2(requests, REQUESTS, inheritable=False)
        os.dup2(marks, MARKS, inheritable=False)
        kernel.set_dumpable(True)
        kernel.restore_signals()
        if IS_CONTEXT:
            os.setpgid(0, 0)
        kernel.adjust("self/oom_score_adj", processes.KILL_FIRST)
        os.closerange(3, REQUESTS)
        if numpy_random := preloaded.hidden.get("numpy.random"):
            numpy_random.seed()
        imports.add_scratch()
        request = Request()
        while request.lifetime not in ("reuse", "test"):
            self.identity = identity()
            if request.lifetime == "step":
                self.run_session(request)
            if request.lifetime == "rehearsal":
                preloaded.rehearse()
            self.say_done(self.run_script(request))
            # Only after a rehearsal does another come.
            request = Request()
        _exit(self.run_script(request))

    def run_script(self, request: Request) -> int:
        given = read_json(request.input_bytes) if request.input_bytes else {}
        if request.stdin_bytes:
            self.stdin.fill(request.stdin_bytes, read_exactly)
        if request.is_plain and self.buffered and "PYTHONUNBUFFERED" not in request.environment:
            self.buffered.install()
        if request.lifetime == "test":
            kernel.let_stack_grow(self.memory_bytes)
        script = Script(request, given, self.mail)
        del given
        if not self.may_start(request):
            return 0
        try:
            is_done = script.run()
        except BaseException:  # A hook or a handler of the code's has struck in our part.
            is_done = False
        if not is_done:
            script.let_go()
            ending.shut_down(script.outcome.exit_code)
        return script.outcome.exit_code

    def run_session(self, request: Request) -> None:
        """Does not return."""
        session = Session(request.path, self.mail)
        while True:
            if request.input_bytes:
                session.scope["INPUT"] = None
                session.scope["INPUT"] = read_json(request.input_bytes)
            self.stdin.refill(request.stdin_bytes, read_exactly)
            before = {name: os.environ.get(name) for name in request.environment if request.is_cell}
            exit_code = session.run_step(request) if self.may_start(request) else 0
            cell.restore_variables(before)
            self.say_done(exit_code)
            request = Request()

    def may_start(self, request: Request) -> bool:
        """Does the last of the loading, and tells the supervisor."""
        if request.environment:
            os.environ.update(request.environment)
            tzset()
            if python_path := request.environment.get("PYTHONPATH"):
                imports.add_folders(python_path)
        if IS_CONTEXT:
            imports.look_again()
        sys.argv[:] = [request.program]
        sys.orig_argv[1:] = [request.program]
        save_program(f"{workdir.quickest_path()}/{request.program}", request.code)
        kernel.signal_main_thread(self.supervisor, LOADED)
        return request.size <= QUICK_TO_LOAD or read_exactly(1) == GO

    def say_done(self, exit_code: int) -> None:
        if identity() != self.identity:
            _exit(exit_code)
        write(MARKS, DONE + bytes([exit_code]))


def identity() -> object:
    """The code can fork, or close our descriptors and have their numbers given to other files."""
    try:
        return getpid(), fstat(REQUESTS).st_ino, fstat(MARKS).st_ino
    except OSError:
        return None
