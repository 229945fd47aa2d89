"""matplotlib rejects a read-only folder for its list of fonts, and is slow to make it anew."""

import os

from _atlas import kernel

IN_IMAGE = "/opt/atlas-sandbox/matplotlib"
# MPLCONFIGDIR, from scratch.
CACHE = ".cache/matplotlib"


def copy_cache() -> bool:
    """Call this with scratch as the working directory. Tells whether the image has such a list."""
    if not os.path.isdir(IN_IMAGE):
        return False
    os.makedirs(CACHE)
    for name in os.listdir(IN_IMAGE):
        with open(f"{CACHE}/{name}", "wb") as file:
            file.write(kernel.read(f"{IN_IMAGE}/{name}"))
    return True
