"""The working directory, as the worker uses it."""

from os import getcwd

from _atlas import SCRATCH

# The worker dates the program's file so. Any write to it changes that, and makes it the code's.
PROGRAM_TIME_NS = 1_600_000_000_123_456_789


def quickest_path() -> str:
    """Names scratch for a worker, whose code may have changed directory."""
    try:
        return "." if getcwd() == SCRATCH else SCRATCH
    except OSError:
        return SCRATCH
