"""Runs step after step in one `__main__`."""

from __future__ import annotations

import os
import sys
from gc import get_objects
from os import _exit, getpid

from _atlas import kernel
from _atlas.worker import ending, figures, functions, notebook, program, script, sources, streams
from _atlas.worker.answer import UNASSIGNED, Answer
from _atlas.worker.cell import Cell, CellOutcome
from _atlas.worker.outcome import Outcome
from _atlas.worker.program import RESULT, Program
from _atlas.worker.request import REQUESTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from _atlas.worker.mailbox import Mailbox
    from _atlas.worker.request import Request

# Lists the open descriptors, even after a step has left none free.
DESCRIPTORS = REQUESTS + 2
# Copies of standard output and error.
OUTPUTS = (REQUESTS + 3, REQUESTS + 4)


class Session:
    def __init__(self, path: str, mail: Mailbox) -> None:
        self.mail = mail
        self.pid = getpid()
        self.scope = script.new_main(path)
        self.scope["INPUT"] = {}
        self.steps = 0
        self.filename = ""
        self.output = streams.KeptOutput(OUTPUTS)
        self.interruptible = False
        sources.prepare()
        listing = os.open("/proc/self/fd", os.O_RDONLY)
        os.dup2(listing, DESCRIPTORS, inheritable=False)
        os.close(listing)

    def run_step(self, request: Request) -> int:
        sources.forget_unused(self.filename)
        source = request.code.decode()
        # A step without code only loads files, and its reader has not seen it.
        self.steps += bool(source)
        filename = self.filename = f"<step {self.steps if source else 0}>"
        self.output.restore()
        self.scope["__file__"] = request.path
        if request.functions:
            functions.define(request.functions, self.scope)
        self.mail.noted.clear()
        cell = Cell(self.mail) if request.is_cell else None
        figures.begin(cell or figures.SentFigures(self.mail, True, request.is_notebook))
        before, assigned = self.scope.get(RESULT, self), program.assignments()
        threads = running_threads()
        step = Program(source, filename)
        outcome = CellOutcome(step, self.mail) if cell else Outcome(step, True, request.is_notebook)

        def top_level() -> None:
            sources.remember(filename, source)
            if request.is_notebook:
                step.source = notebook.begin(source, self.mail, cell)
            step.compile_for_answer(track=cell is None)
            sources.watch(filename, step.parts())
            step.run(self.scope)

        def execute() -> None:
            outcome.run(top_level)
            if getpid() != self.pid:
                _exit(outcome.exit_code)
            if cell is None and not isinstance(outcome.error, KeyboardInterrupt):
                wait_for_new_threads(threads)

        def capture() -> None:
            if cell is not None:
                cell.finish(None if notebook.is_silenced(str(step.source)) else step.slot.value)
                return
            now = self.scope.get(RESULT, self)
            is_assigned = now is not self and (
                now is not before or program.assignments() != assigned
            )
            answer = Answer(self.mail, request.is_notebook)
            if outcome.exit_code == 0:
                answer.take(now if is_assigned else UNASSIGNED, step)
            answer.send_extras(figures.unsent())

        finished = self.unless_interrupted(execute)
        outcome.report(self.mail)
        flush_files()
        if finished and request.capture:
            self.unless_interrupted(capture)
        step.slot.value = outcome.error = None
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


def flush_files() -> None:
    ending.flush_standard_streams()
    if ending.has_open_files(DESCRIPTORS, 1 + len(OUTPUTS)):
        ending.flush_files(get_objects())
    kernel.flush_c_streams()


def running_threads() -> list[Any]:
    return list(getattr(sys.modules.get("threading"), "enumerate", list)())


def wait_for_new_threads(before: list[Any]) -> None:
    """Waits for a step's threads, but not for an executor's, which idle until it is shut down."""
    while True:
        for thread in running_threads():
            owner = getattr(getattr(thread, "_target", None) or thread, "__module__", None) or ""
            pooled = owner.startswith("concurrent.futures")
            if not (thread.daemon or pooled or thread.name == "MainThread" or thread in before):
                thread.join()
                break
        else:
            return
