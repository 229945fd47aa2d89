"""Finds the command that was installed with this package. One on PATH may be of another version."""

import os
from importlib import metadata

from ._errors import UnavailableError


def find_binary() -> str:
    if named := os.environ.get("ATLAS_SANDBOX_BINARY"):
        return named
    for installed in metadata.distributions(name="atlas-sandbox"):
        recorded = [str(file) for file in installed.files or () if file.name == "atlas-sandbox"]
        # `pip install --target` moves it, and leaves the record as it was.
        for file in [*recorded, "bin/atlas-sandbox"]:
            if os.path.isfile(path := os.path.normpath(str(installed.locate_file(file)))):
                return path
    raise UnavailableError(
        "the command atlas-sandbox was not installed with this package; install the wheel again, "
        "or set ATLAS_SANDBOX_BINARY to the command's path"
    )
