"""The file of certificate authorities that the code's clients are pointed at."""

from __future__ import annotations

import os
import sys

from _atlas import kernel

# Debian's and Alpine's, Red Hat's, and conda's.
OF_IMAGE = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    f"{sys.prefix}/ssl/cacert.pem",
)


def install(path: str, pem: bytes | bytearray) -> None:
    """Adds these to the image's own. A client that is reading the last version is not disturbed."""
    fd = os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o644)
    try:
        kernel.write_all(fd, pem + kernel.read(*OF_IMAGE))
    finally:
        os.close(fd)
    os.rename(f"{path}.new", path)
