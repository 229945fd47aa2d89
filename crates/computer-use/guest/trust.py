"""Has Chromium trust the certificates on standard input, which are in PEM."""

import pathlib
import re
import subprocess
import sys
import tempfile

PEM = r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----"


def squeezed(pem: str) -> str:
    return "".join(pem.split())


def main() -> None:
    # A system's bundle is mostly the public authorities, which Chromium knows and is slow to add.
    public = pathlib.Path("/usr/share/ca-certificates/mozilla").glob("*.crt")
    known = {squeezed(path.read_text()) for path in public}
    own = [pem for pem in re.findall(PEM, sys.stdin.read(), re.S) if squeezed(pem) not in known]
    if not own:
        return
    database = pathlib.Path.home() / ".pki/nssdb"
    database.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        lines = ["-N --empty-password"]
        for number, pem in enumerate(own):
            pathlib.Path(folder, f"{number}.pem").write_text(pem + "\n")
            lines.append(f"-A -n authority-{number} -t CP,, -i {number}.pem")
        pathlib.Path(folder, "batch").write_text("\n".join(lines) + "\n")
        command = ["certutil", "-B", "-d", f"sql:{database}", "-i", "batch"]
        sys.exit(subprocess.run(command, cwd=folder, check=False).returncode)


main()
