"""Sends what is taken from code that has ended: `result`, its last expression, and its figures."""

from __future__ import annotations

from _atlas import kernel
from _atlas.worker import figures, mailbox, notebook, preloaded, reprs, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _atlas.worker.program import Program

UNASSIGNED = object()


class Answer:
    def __init__(self, mail: mailbox.Mailbox, is_notebook: bool) -> None:
        self.mail = mail
        self.is_notebook = is_notebook
        self.assigned = UNASSIGNED
        self.last: object = None

    def take(self, assigned: object, program: Program) -> None:
        """Sends `result`, unless it is `UNASSIGNED`. The last expression is one of the extras."""
        self.assigned, last = assigned, program.slot.value
        if not (self.is_notebook and notebook.is_silenced(str(program.source))):
            self.last = last
        if assigned is UNASSIGNED:
            return
        self.mail.put(mailbox.CAPTURING)
        with kernel.AlarmPaused():
            stand_in = (lambda: reprs.of(assigned, is_huge=True)) if self.is_notebook else None
            values.send(assigned, True, self.mail, stand_in)
        if not self.is_notebook:
            self.last = None
            if last is not None and last is not assigned and not figures.is_drawing(last):
                self.mail.note("hidden_expression")

    def send_extras(self, unsent_figures: list[Any]) -> None:
        """Sends what the code did not ask to have sent. Whatever happens, its verdict stands."""
        while preloaded.overruled:
            self.mail.note("shadowed_module", name=preloaded.overruled.pop())
        if self.last is None and not unsent_figures and not figures.has_saved():
            return
        self.mail.put(mailbox.EXTRAS_BEGIN)
        with kernel.AlarmPaused():
            if self.last is not None and self.is_notebook:
                self._send_last_for_a_reader()
            elif self.last is not None:
                values.send(self.last, False, self.mail)
            figures.send(unsent_figures)
        self.mail.put(mailbox.EXTRAS_END)

    def _send_last_for_a_reader(self) -> None:
        last, why_unsent = self.last, None
        is_answer = last is self.assigned and not values.is_opaque(last)
        if self.assigned is UNASSIGNED:
            why_unsent = values.send_if_plain(last, self.mail)
            is_answer = why_unsent is None
        if type(last).__name__ == "coroutine":
            self.mail.note("not_awaited")
        try:
            notebook.add_picture(last)
            text = reprs.of(last, is_huge=why_unsent == "too_large")
        except (Exception, SystemExit) as error:
            if not is_answer:
                name = type(error).__name__
                self.mail.note("unsendable", assigned=False, why="failed", name=name)
            return
        # JSON has no place for the names of a tuple's fields, such as those of scipy's results.
        has_names = isinstance(last, tuple) and type(last) is not tuple
        kind = mailbox.TEXT_OF_ANSWER if is_answer and not has_names else mailbox.TEXT
        self.mail.put(kind, text.encode(errors="replace"))
