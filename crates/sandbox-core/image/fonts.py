"""Sets up matplotlib's fonts. Is run as the image is built, with the path of `font_fallback.py`."""

import importlib
import os
import py_compile
import shutil
import sys
from pathlib import Path

# The guest copies the list of fonts from here to scratch.
os.environ["MPLCONFIGDIR"] = "/opt/atlas-sandbox/matplotlib"

# It is a part of matplotlib, so that it also serves a `python` that a command has started.
manager = Path(str(importlib.import_module("matplotlib.font_manager").__file__))
fallback = shutil.copy(sys.argv[1], manager.with_name("_font_fallback.py"))
with manager.open("a") as source:
    source.write("\nfrom matplotlib import _font_fallback\n_font_fallback.install(globals())\n")
for path in (manager, fallback):
    py_compile.compile(str(path), doraise=True)
