"""Imports done once, in the supervisor, so that no worker has to wait for them."""

from __future__ import annotations

import os
import sys

from _atlas import IS_CONTEXT, fonts, kernel
from _atlas.runner import residue
from _atlas.worker import imports, preloaded, preloading

HOME = "/opt/atlas-sandbox"


def load(names: list[str], own: bool) -> None:
    """Imports these, and with `own` what the image names as its own."""
    # Our own modules have all been imported.
    del sys.meta_path[0]
    preloaded.hide()
    # A context finds the copy that its workspace made.
    has_fonts = not IS_CONTEXT and fonts.copy_cache()
    more(names + (kernel.read(f"{HOME}/preload").decode().split() if own else []))
    if has_fonts and "matplotlib.pyplot" in preloaded.hidden:
        residue.wipe(os.path.dirname(fonts.CACHE))
        os.rmdir(os.path.dirname(fonts.CACHE))


def more(names: list[str]) -> None:
    if names:
        preloading.load(names)
    imports.forget_scratch()
