"""A server that belongs to this process, on a private socket.

It ends when its stdin closes, which happens however this process ends.
"""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from ._binary import find_binary
from ._errors import InvalidRequestError, SandboxError, UnavailableError
from ._waiting import Waiter

FLAGS = {
    "image": "--image",
    "timeout_s": "--timeout",
    "cpu_limit_s": "--cpu-limit",
    "mem_mb": "--memory",
    "scratch_mb": "--scratch",
    "max_output_chars": "--max-output",
    "env": "--env",
    "allow": "--allow",
    "concurrency": "--jobs",
    "reuse": "--reuse",
    "warm": "--warm",
    "images": "--images",
    "cpus": "--cpus",
    "pids": "--pids",
    "secrets": "--secret",
    "max_transfer_mb": "--max-transfer",
    "runtime": "--runtime",
    "backend": "--backend",
    "namespace": "--namespace",
    "registry": "--registry",
}
_OUR_IMAGES = ["python", "data", "dev", "analysis"]
# Ceilings and expiry protect an operator from callers. Here the two are one.
_UNRESTRICTED = [
    "--ceiling-timeout=86400",
    "--ceiling-memory=1048576",
    "--ceiling-scratch=65536",
    "--ceiling-output=1099511627776",
    "--ceiling-body=4096",
    "--max-queued=100000",
    "--max-sessions=1024",
    "--max-workspaces=1024",
    "--session-idle=31536000",
]
_BAD_INPUT = 2
_STOP_S = 60


def _arguments(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = FLAGS[name]
        if name == "reuse":
            yield from [flag] if value else []
        elif name in ("allow", "images", "secrets"):
            usual = _OUR_IMAGES if name == "images" else []
            items = [value] if isinstance(value, str) else value
            yield from (f"{flag}={item}" for item in [*usual, *items])
        elif name != "env":
            yield f"{flag}={value}"


def _variables(env: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """As arguments, they would be there for every user of the machine to read."""
    for name, value in env.items():
        if not isinstance(value, str):
            raise InvalidRequestError(
                f"`env` has a {type(value).__name__} for {name}; give a string"
            )
        yield f"ATLAS_SANDBOX_ENV_{name}", value


def _in_our_names(message: str) -> str:
    """The command names a setting as `--flag`, `'--flag <VALUE>'` or `the setting (--flag)`."""
    names = {flag: f"`{name}`" for name, flag in FLAGS.items()}
    message = re.sub(r"'(--[a-z-]+) <[^>]*>'|^[\w ]+ \((--[a-z-]+)\)", r"\1\2", message)
    return re.sub(r"--[a-z-]+", lambda flag: names.get(flag[0], flag[0]), message)


def _socket_path() -> str:
    # A socket's path may have about 100 bytes.
    folder = tempfile.gettempdir()
    folder = folder if len(os.fsencode(folder)) <= 64 else "/tmp"
    return os.path.join(folder, f"atlas-sandbox-{secrets.token_hex(8)}")


def _relay(log: IO[bytes], failure: list[str]) -> None:
    """Shows an image's build and warnings. The error that ends the server is kept, to raise."""
    for line in log:
        text = line.decode(errors="replace")
        if failure or text.startswith("error: "):
            failure.append(text)
        else:
            # The pipe must be emptied even if stderr is closed.
            with suppress(AttributeError, OSError, ValueError):
                sys.stderr.write(text)


class OwnServer:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._socket = _socket_path()
        self.url, self.token = f"unix:{self._socket}", secrets.token_urlsafe(32)
        command = [find_binary(), "serve", "--for-python", f"--listen={self.url}", *_UNRESTRICTED]
        variables = dict(_variables(options.get("env") or {}))
        try:
            self._process = process = subprocess.Popen(
                [*command, *_arguments(options)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, **variables, "ATLAS_SANDBOX_TOKEN": self.token},
                # Ctrl-C in a terminal is for the call under way, and not for the server.
                start_new_session=True,
            )
        except ValueError as error:
            raise InvalidRequestError(f"a setting cannot be passed on: {error}") from None
        except OSError as error:
            raise UnavailableError(f"the server cannot start: {error}") from None
        assert process.stdin and process.stdout
        self._lifeline, self._announcement = process.stdin, process.stdout
        self._owner, self._is_ready = os.getpid(), False
        self._failure: list[str] = []
        self._relay = threading.Thread(
            target=_relay, args=(process.stderr, self._failure), name="atlas-sandbox", daemon=True
        )
        _SERVERS.add(self)
        self._relay.start()

    async def ready(self, waiter: Waiter) -> None:
        if self._is_ready:
            return
        # It is never read, so that any number of threads, tasks and children can wait for it.
        copy = os.dup(self._announcement.fileno())
        try:
            await waiter.ready(copy)
        finally:
            os.close(copy)
        if not os.path.exists(self._socket):
            raise await waiter.call(self._why_it_failed)
        self._is_ready = True

    def _why_it_failed(self) -> SandboxError:
        code = self._process.wait()
        self._relay.join()
        said = "".join(self._failure).removeprefix("error: ").split("\n\n")[0].strip()
        kind = InvalidRequestError if code == _BAD_INPUT else UnavailableError
        return kind(_in_our_names(said) or f"the server ended as it started, with status {code}")

    def stop(self) -> None:
        """Returns once its containers are gone. In a forked child it does nothing."""
        if self._owner != os.getpid():
            return
        self._lifeline.close()
        try:
            self._process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with suppress(FileNotFoundError):
            os.remove(self._socket)
        if self._relay is not threading.current_thread():
            self._relay.join()
            assert self._process.stderr
            self._process.stderr.close()
        self._announcement.close()


_SERVERS: weakref.WeakSet[OwnServer] = weakref.WeakSet()


def _let_go_in_child() -> None:
    for server in _SERVERS:
        server._lifeline.close()


os.register_at_fork(after_in_child=_let_go_in_child)
