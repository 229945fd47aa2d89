"""Imports done once, in the supervisor, so that no worker has to wait for them."""

from __future__ import annotations

import os
import sys

from _atlas import kernel
from _atlas.runner import residue
from _atlas.worker import imports, preloaded, preloading

HOME = "/opt/atlas-sandbox"
# MPLCONFIGDIR, from scratch.
FONT_CACHE = ".cache/matplotlib"


def load(names: list[str], own: bool) -> None:
    """Imports these, and with `own` what the image names as its own."""
    # Our own modules have all been imported.
    del sys.meta_path[0]
    preloaded.hide()
    has_fonts = os.path.isdir(f"{HOME}/matplotlib")
    if has_fonts:
        copy_font_cache()
    more(names + (kernel.read(f"{HOME}/preload").decode().split() if own else []))
    if has_fonts and "matplotlib.pyplot" in preloaded.hidden:
        residue.wipe(os.path.dirname(FONT_CACHE))
        os.rmdir(os.path.dirname(FONT_CACHE))


def more(names: list[str]) -> None:
    if names:
        preloading.load(names)
    imports.forget_scratch()


def copy_font_cache() -> None:
    # matplotlib rejects a read-only folder, and takes seconds to build the cache anew.
    os.makedirs(FONT_CACHE)
    for name in os.listdir(f"{HOME}/matplotlib"):
        with open(f"{FONT_CACHE}/{name}", "wb") as file:
            file.write(kernel.read(f"{HOME}/matplotlib/{name}"))
