"""Imports done once, in the supervisor, so that no worker has to wait for them."""

from __future__ import annotations

import os
import sys

from _atlas import kernel

HOME = "/opt/atlas-sandbox"
COMMON = (
    "bisect collections collections.abc copy functools heapq itertools json math random re string "
    "traceback typing"
)


def load(common: bool, own: bool) -> None:
    """Imports what much code needs, and what the image names as its own."""
    font_cache = os.path.isdir(f"{HOME}/matplotlib")
    if font_cache:
        copy_font_cache()
    names = COMMON.split() if common else []
    if own:
        names += kernel.read(f"{HOME}/preload").decode().split()
    for name in names:
        try:
            __import__(name)
        except Exception:  # The code gets the same error, if it imports the module.
            continue
    if font_cache and "matplotlib.pyplot" in sys.modules:
        import shutil

        shutil.rmtree(os.path.dirname(os.environ["MPLCONFIGDIR"]))


def copy_font_cache() -> None:
    # matplotlib rejects a read-only folder, and takes seconds to build the cache anew.
    target = os.environ["MPLCONFIGDIR"]
    os.makedirs(target)
    for name in os.listdir(f"{HOME}/matplotlib"):
        with open(f"{target}/{name}", "wb") as file:
            file.write(kernel.read(f"{HOME}/matplotlib/{name}"))
