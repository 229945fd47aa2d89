"""Makes an image one in which a user without privileges can work. Is run as it is built."""

import sysconfig
from pathlib import Path

# With a read-only root pip can only install into the user's home, which breaks nothing.
Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").unlink(missing_ok=True)

Path("/etc/pip.conf").write_text(
    "[global]\ndisable-pip-version-check = true\nno-cache-dir = true\nretries = 0\n"
)
# A login shell sets a PATH of its own, which would leave out what `pip install` adds.
Path("/etc/profile.d/user.sh").write_text('PATH="$HOME/.local/bin:$PATH"\n')
Path("/etc/gitconfig").write_text(
    "[user]\nname = user\nemail = user@sandbox.invalid\n[init]\ndefaultBranch = main\n"
    "[core]\npager = cat\n"
)

# The first entry with a number is the one that names it.
for table, entry in [
    ("/etc/passwd", "user:x:65534:65534::/home/user:/bin/bash"),
    ("/etc/group", "user:x:65534:"),
]:
    root, *others = Path(table).read_text().splitlines()
    Path(table).write_text("\n".join([root, entry, *others, ""]))
