"""Sends what the `answer` mode takes from code that has ended."""

from __future__ import annotations

from _atlas import kernel
from _atlas.worker import figures, mailbox, preloaded, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def send_assigned(value: object, mail: mailbox.Mailbox) -> None:
    with kernel.AlarmPaused():
        values.send(value, True, mail)


def send_extras(last_value: object, open_figures: list[Any], mail: mailbox.Mailbox) -> None:
    """Sends what the code did not ask to have sent. Whatever happens here, its verdict stands."""
    while preloaded.overruled:
        mail.note("shadowed_module", name=preloaded.overruled.pop())
    if last_value is None and not open_figures:
        return
    mail.put(mailbox.EXTRAS_BEGIN)
    with kernel.AlarmPaused():
        if last_value is not None:
            values.send(last_value, False, mail)
        figures.send(open_figures)
    mail.put(mailbox.EXTRAS_END)
