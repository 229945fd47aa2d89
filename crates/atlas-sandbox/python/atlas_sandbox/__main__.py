"""`python -m atlas_sandbox` is the command `atlas-sandbox`, for when that is not on PATH."""

import os
import sys

from ._binary import find_binary

if __name__ == "__main__":
    os.execv(find_binary(), ["atlas-sandbox", *sys.argv[1:]])
