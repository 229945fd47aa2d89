"""The guest. `runner` and `workspace` are PID 1; `worker` is beside the code.

It uses only the standard library of CPython 3.10 to 3.14, and imports little of that, because a
cold run waits for every import. The host trusts none of what it says.
"""

import os
import sys

SCRATCH = "/tmp"
# A context is a runner that a workspace has started, as one of its commands.
IS_CONTEXT = os.getpid() != 1
WORKDIR = os.getcwd() if IS_CONTEXT else SCRATCH

# What `python main.py` starts with. Modules are listed in the order in which they finished loading.
STARTUP_MODULES = frozenset(list(sys.modules)[: list(sys.modules).index("site") + 1])
