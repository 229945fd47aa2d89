"""Builds matplotlib's font cache into the image. The guest copies it to scratch at start."""

import importlib
import os

os.environ["MPLCONFIGDIR"] = "/opt/atlas-sandbox/matplotlib"
importlib.import_module("matplotlib.font_manager")
