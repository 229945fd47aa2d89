"""Runs in a sandbox. Its answer lists the calls that should be barred there, and are not.

Each has arguments that the kernel would reject, so it does nothing even where it is allowed.
"""

import ctypes
import errno
import os

CLONE, UNSHARE, ADD_KEY = {"x86_64": (56, 272, 248)}.get(os.uname().machine, (220, 97, 217))
NEW_USER, SHARE_FILE_SYSTEM = 0x10000000, 0x200
CALLS = {
    "unshare": (UNSHARE, NEW_USER | 1, errno.EPERM),
    "clone": (CLONE, NEW_USER | SHARE_FILE_SYSTEM, errno.EPERM),
    "clone3": (435, 0, errno.ENOSYS),
    "add_key": (ADD_KEY, 0, errno.EPERM),
    "request_key": (ADD_KEY + 1, 0, errno.EPERM),
    "keyctl": (ADD_KEY + 2, 9999, errno.EPERM),
}
libc = ctypes.CDLL(None, use_errno=True)

result = [
    name
    for name, (number, argument, error) in CALLS.items()
    if libc.syscall(number, argument, 0, 0, 0, 0) != -1 or ctypes.get_errno() != error
]
