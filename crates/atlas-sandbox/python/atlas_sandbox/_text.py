"""Text from the sandbox, made safe to show."""

import re

# Controls other than tab and newline, and the marks that change the direction of text.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Spells out whatever a terminal would obey."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)
