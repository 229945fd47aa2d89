"""The guest. `runner` and `workspace` are PID 1; `worker` is beside the code.

It uses only the standard library of CPython 3.10 to 3.14, and imports little of that, because a
cold run waits for every import. The host trusts none of what it says.
"""

import sys

SCRATCH = "/tmp"

# What `python main.py` would have loaded too. A file in scratch may stand in for anything else.
STARTUP_MODULES = frozenset(sys.modules)
