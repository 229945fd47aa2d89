"""Runs the code's top level, and reports how that ended."""

from __future__ import annotations

import sys

from _atlas import bounds, plain
from _atlas.worker import causes, ending, failure, mailbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from _atlas.worker.program import Program

# The status of a larger number, which Python cannot convert.
OUT_OF_RANGE = 255
COMPLETED = plain.dumps({"completed": True, "exit_code": 0})


class Outcome:
    def __init__(self, program: Program, is_step: bool, is_brief: bool) -> None:
        self.program = program
        self.is_step = is_step
        self.is_brief = is_brief
        self.error: BaseException | None = None
        self.exception: dict[str, object] | None = None
        self.exit_message: str | None = None
        self.exit_code = 0
        self.completed = False

    def run(self, top_level: Callable[[], None]) -> None:
        try:
            top_level()
            self.completed = True
        except BaseException as error:
            self.error, self.exit_code = error, 1
        if self.error is not None:
            ending.flush_standard_streams()
            self.explain(self.error)

    def explain(self, error: BaseException) -> None:
        if isinstance(error, SystemExit):
            self._exit(error)
            return
        filename = self.program.filename
        text, self.exception = failure.describe(error, filename, self.is_step, self.is_brief)
        try:
            failure.show(error, text, self.is_step)
        except SystemExit as from_hook:
            self._exit(from_hook)

    def _exit(self, error: SystemExit) -> None:
        code = error.code
        if code is None or isinstance(code, int):
            fits = -sys.maxsize - 1 <= (code or 0) <= sys.maxsize
            self.exit_code = (code or 0) & 0xFF if fits else OUT_OF_RANGE
        else:
            self.exit_code, self.exit_message = 1, failure.text_of(code)
            failure.print_error(self.exit_message + "\n")

    def report(self, mail: mailbox.Mailbox) -> None:
        if self.completed:
            mail.put(mailbox.REPORT, COMPLETED)
            return
        if isinstance(self.error, SystemExit):
            failure.strip_our_frames(self.error, self.program.filename)
            top = self.error.__traceback__
            self.completed = top is not None and self.program.is_in_last_statement(top)
        message = self.exit_message
        record = {
            "completed": self.completed,
            "exit_code": self.exit_code,
            "exit_message": message and plain.shorten(message, bounds.max_message_chars),
            "exception": self.exception,
        }
        mail.put(mailbox.REPORT, plain.dumps(record))
        if self.error is not None:
            causes.note(self.error, self.program.filename, self.is_brief, mail)
