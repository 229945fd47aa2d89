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
modules = {
    name: Path(str(importlib.import_module(f"matplotlib.{name}").__file__))
    for name in ("font_manager", "_mathtext")
}
fallback = modules["font_manager"].with_name("_font_fallback.py")
shutil.copy(sys.argv[1], fallback)
for name, path in modules.items():
    with path.open("a") as source:
        call = f"_font_fallback.patch_{name.lstrip('_')}(globals())"
        source.write(f"\nfrom matplotlib import _font_fallback\n{call}\n")
for path in (*modules.values(), fallback):
    py_compile.compile(str(path), doraise=True)
