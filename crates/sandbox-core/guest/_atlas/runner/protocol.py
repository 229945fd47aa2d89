"""What a runner and its host say on a request's lane. `python/order.rs` and `reply.rs` agree."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# From the host.
FILE, FILE_DATA, FOR_WORKER, INTERRUPT = b"FDQI"
# To the host, in this order.
STDOUT, STDERR, MAIL, ENTRY, CONTENT, ABANDONED, LEFT_OUT, END = b"oemfdxlz"
# From the host, on the lane of a call: the function is taking a while.
WAITING = ord("w")


class Lifetime:
    """How long the worker and the container last."""

    def __init__(self, *, keeps_worker: bool, is_step: bool, is_wiped: bool) -> None:
        # The worker says that it is done, and goes on to the next request.
        self.keeps_worker = keeps_worker
        # At its deadline the code is interrupted before it is killed, and the worker is replaced.
        self.is_step = is_step
        # The worker really exits, and then the container is made fit for another.
        self.is_wiped = is_wiped


REHEARSAL = Lifetime(keeps_worker=True, is_step=False, is_wiped=False)
# A test of the judge. It lists no files, and an interrupt kills it.
TEST = Lifetime(keeps_worker=False, is_step=False, is_wiped=True)
LIFETIMES = {
    "once": Lifetime(keeps_worker=False, is_step=False, is_wiped=False),
    "step": Lifetime(keeps_worker=True, is_step=True, is_wiped=False),
    "reuse": Lifetime(keeps_worker=False, is_step=False, is_wiped=True),
    "test": TEST,
    "rehearsal": REHEARSAL,
}


class Order:
    """The supervisor's part of a run. The code and its input go to the worker unread."""

    def __init__(self, header: dict[str, Any]) -> None:
        self.lifetime = LIFETIMES[header["lifetime"]]
        self.program: bytes = header["program"].encode()
        self.imports: list[str] = header["imports"]
        self.timeout: float = header["timeout_ms"] / 1000
        # Up to this much wall time, waiting for a CPU does not count towards the timeout.
        self.longest: float = header["longest_ms"] / 1000
        self.cpu_limit_us: int | None = header["cpu_limit_us"]
        self.load_time: float = header["load_ms"] / 1000
        # How long a step has to stop, after its last interrupt.
        self.grace: float = header["grace_ms"] / 1000
        self.keep_bytes: int = header["keep_bytes"]
        self.streams_stdout: bool = header["streams_stdout"]
        self.worker_bytes: int = header["worker_bytes"]
        self.files: int = header["files"]
        self.file_bytes: int = header["file_bytes"]
        self.with_contents: bool = header["with_contents"]
        # The fields of `Services` in `python/order.rs`, if the code may reach the host at all.
        self.services: dict[str, Any] | None = header["services"]
        # Up to this much waiting for the host's functions does not count towards the timeout.
        self.max_wait: float = self.services["max_wait_ms"] / 1000 if self.services else 0.0
