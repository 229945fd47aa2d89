"""Runs a program once, from its first line to where Python would exit."""

from __future__ import annotations

import sys
from _frozen_importlib_external import SourceFileLoader
from os import getpid, kill

from _atlas import kernel
from _atlas.worker import call, ending, figures, functions, notebook, sources
from _atlas.worker.answer import UNASSIGNED, Answer
from _atlas.worker.outcome import Outcome
from _atlas.worker.program import RESULT, Program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _atlas.worker.mailbox import Mailbox
    from _atlas.worker.request import Request


def new_main(path: str) -> dict[str, Any]:
    """Makes `__main__` as Python does for a file, and returns its globals."""
    module = sys.modules["__main__"] = type(sys)("__main__")
    scope = vars(module)
    scope["__loader__"] = SourceFileLoader("__main__", path)
    if sys.version_info < (3, 14):
        scope["__annotations__"] = {}
    scope.update(__builtins__=sys.modules["builtins"], __file__=path, __cached__=None)
    return scope


class Script:
    def __init__(self, request: Request, given: object, mail: Mailbox) -> None:
        self.request = request
        self.mail = mail
        self.pid = getpid()
        self.scope = new_main(request.path)
        if not request.is_plain:
            self.scope["INPUT"] = given
        if request.functions:
            functions.define(request.functions, self.scope)
        self.arguments: Any = given if request.call else None
        source = request.code if request.is_plain else request.code.decode()
        self.program = Program(source, request.path)
        self.outcome = Outcome(self.program, is_step=False, is_brief=request.is_notebook)
        sent = figures.SentFigures(mail, closes=False, shows_saved=request.is_notebook)
        figures.begin(None if request.is_plain else sent)
        if request.is_notebook:
            sources.prepare()

    def top_level(self) -> None:
        request = self.request
        if request.is_notebook:
            self.program.source = notebook.begin(request.code.decode(), self.mail)
        if request.capture:
            self.program.compile_for_answer(track=False)
        else:
            self.program.compile_as_is(allows_await=not request.is_plain)
        if request.call is None:
            self.program.run(self.scope)
            return
        module = call.new_module(request.path)
        self.program.run(vars(module))
        value = call.run(module, request.call, self.arguments)
        if getpid() == self.pid:
            call.send(value, self.mail)

    def run(self) -> bool:
        """Returns whether all is done, and the interpreter need not be shut down."""
        outcome, scope = self.outcome, self.scope
        outcome.run(self.top_level)
        # A child that the code forked comes this way too. It ends as usual, and reports nothing.
        is_reporting = getpid() == self.pid
        if is_reporting:
            outcome.report(self.mail)
        if not isinstance(outcome.error, SystemExit):
            scope.pop("__file__", None)
            scope.pop("__cached__", None)
        is_last = self.request.lifetime != "rehearsal"
        if is_last:
            ending.wait_for_threads()
        captures = is_reporting and self.request.capture
        answer = Answer(self.mail, self.request.is_notebook)
        if captures and outcome.exit_code == 0:
            answer.take(scope.get(RESULT, UNASSIGNED), self.program)
        # matplotlib closes its figures at exit.
        unsent_figures = figures.unsent() if captures else []
        if is_last:
            ending.run_exit_handlers()
        is_done = ending.settle()
        if captures:
            answer.send_extras(unsent_figures)
        if self.request.is_plain and isinstance(outcome.error, KeyboardInterrupt):
            kernel.drop_interrupt_handler()
            kill(getpid(), kernel.SIGINT)
        return is_done

    def let_go(self) -> None:
        """Drops all that is the code's, so that shutting down finds what it would have found."""
        self.program.slot.value = self.outcome.error = self.arguments = None
        self.scope = {}
