"""What one run can leave for the next. `leave_x` runs first, and `find_x` in the run after it."""

import contextlib
import ctypes
import glob
import os
import random
import re
import resource
import socket
import subprocess
from pathlib import Path

Finding = tuple[bool, str]
PORT = 47123
libc = ctypes.CDLL(None)


def none_of(what: str, found: object) -> Finding:
    return not found, f"{what}: {found or 'none'}"


def container() -> str:
    """Tells one container from another, by when its first process started and by its hash seed."""
    return f"{Path('/proc/1/stat').read_text().rpartition(') ')[2].split()[19]} {hash('a')}"


def leave_files(**_: object) -> None:
    for folder in ("/tmp", "/dev/shm"):
        Path(folder, "left").write_text("left")


def find_files() -> Finding:
    return none_of("files left", glob.glob("/tmp/left*") + glob.glob("/dev/shm/*"))


def leave_locked_tree(**_: object) -> None:
    os.makedirs("/tmp/left/inner")
    for folder in ("/tmp/left/inner", "/tmp/left"):
        os.chmod(folder, 0)


def leave_deep_tree(**_: object) -> None:
    os.chdir("/tmp")
    for _level in range(1500):
        os.mkdir("left")
        os.chdir("left")


find_locked_tree = find_deep_tree = find_files


def leave_scratch_attributes(**_: object) -> None:
    with contextlib.suppress(OSError):
        os.chmod("/tmp", 0o755)
    with contextlib.suppress(OSError):
        os.setxattr("/tmp", "user.left", b"left")


def find_scratch_attributes() -> Finding:
    mode = os.stat("/tmp").st_mode & 0o7777
    names = [name for name in os.listxattr("/tmp") if name.startswith("user.")]
    return mode == 0o1777 and not names, f"mode {mode:o}; attributes: {names or 'none'}"


def leave_process(**_: object) -> None:
    subprocess.Popen(["sleep", "20"], start_new_session=True)


def find_process() -> Finding:
    names = [Path(path).read_text().strip() for path in glob.glob("/proc/[0-9]*/comm")]
    return none_of("processes left", names.count("sleep"))


def leave_memory(canary: str, **_: object) -> str:
    print(canary)
    Path("/tmp", canary).write_text(canary)
    return canary


def find_memory() -> Finding:
    pattern, found = re.compile(rb"atlas-canary-[0-9a-f]{16}"), 0
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1].startswith("rw"):
                with contextlib.suppress(OSError):
                    found += len(pattern.findall(os.pread(memory.fileno(), end - start, start)))
    return none_of("traces in inherited memory", found)


def leave_sent_files(canary: str, **_: object) -> str:
    return Path("/tmp/left", canary).read_text() + os.environ["left"]  # noqa: SIM112


def find_sent_files() -> Finding:
    (no_file, files), (no_trace, traces) = find_files(), find_memory()
    return no_file and no_trace, f"{files}; {traces}"


def leave_limits(**_: object) -> None:
    with contextlib.suppress(PermissionError):
        resource.prlimit(1, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))


def find_limits() -> Finding:
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    return none_of("limit on file size", limit if limit != resource.RLIM_INFINITY else None)


def leave_priority(**_: object) -> None:
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 1, 19)


def find_priority() -> Finding:
    priority = os.getpriority(os.PRIO_PROCESS, 0)
    return priority != 19, f"niceness {priority}"


def leave_affinity(**_: object) -> None:
    with contextlib.suppress(PermissionError):
        os.sched_setaffinity(1, {min(os.sched_getaffinity(0))})


def find_affinity() -> Finding:
    inherited = os.sched_getaffinity(0)
    os.sched_setaffinity(0, range(1024))
    return none_of("CPUs taken away", sorted(os.sched_getaffinity(0) - inherited))


def leave_ipc(**_: object) -> None:
    create = 0o1600
    libc.shmget(1, 4096, create)
    libc.semget(1, 1, create)
    libc.msgget(1, create)


def find_ipc() -> Finding:
    # They are asked for by their key, since not every kernel lists them.
    found = [libc.shmget(1, 0, 0), libc.semget(1, 0, 0), libc.msgget(1, 0)]
    return none_of("System V objects", sum(number >= 0 for number in found))


def leave_queue(**_: object) -> None:
    Path("/dev/mqueue/left").touch()


def find_queue() -> Finding:
    return none_of("POSIX queues", os.listdir("/dev/mqueue"))


def leave_port(**_: object) -> None:
    with socket.socket() as server:
        server.bind(("127.0.0.1", PORT))
        server.listen()
        with socket.create_connection(("127.0.0.1", PORT)):
            server.accept()[0].close()


def find_port() -> Finding:
    with socket.socket() as server:
        try:
            server.bind(("127.0.0.1", PORT))
        except OSError as error:
            return False, f"bind the same port: {error.strerror}"
    return True, "bind the same port: done"


def leave_descriptors(**_: object) -> None:
    # A socket in its own queue outlives its process, until the kernel next collects such cycles.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as own:
        own.bind("\0left")
        own.connect("\0left")
        socket.send_fds(own, [b"left"], [own.fileno()])


def find_descriptors() -> Finding:
    return none_of("Unix sockets", len(Path("/proc/net/unix").read_text().splitlines()) - 1)


def leave_random(**_: object) -> int:
    return random.getrandbits(48)


def find_random(left: int) -> Finding:
    drawn = random.getrandbits(48)
    return drawn != left, f"first draws: {left:x}, then {drawn:x}"
