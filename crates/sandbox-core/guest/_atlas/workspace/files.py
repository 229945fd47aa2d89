"""Calls on files, which need no process. Commands may be changing the same files meanwhile."""

from __future__ import annotations

import errno
import os
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from _atlas import kernel
from _atlas.workspace import loop
from _atlas.workspace.channel import ENTRY, Channel, Closed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _atlas.workspace.resources import Resources

# A FIFO, or a file with a lease on it, would otherwise keep `open` waiting.
AT_ONCE = os.O_NONBLOCK | os.O_NOCTTY
REMOVALS_A_TURN = 256
# As many as Linux follows, and the file at their end.
MAX_LINKS = 41


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def check_regular(status: os.stat_result) -> None:
    if not S_ISREG(status.st_mode):
        raise failure(errno.EISDIR if S_ISDIR(status.st_mode) else errno.ENXIO)


def open_regular(path: str, flags: int) -> int:
    # Merely opening a FIFO would wake whoever is waiting at its other end.
    check_regular(os.stat(path))
    fd = os.open(path, flags | AT_ONCE)
    try:
        check_regular(os.fstat(fd))
    except OSError:
        os.close(fd)
        raise
    return fd


def make_folders(path: str) -> None:
    try:
        os.makedirs(path or ".", exist_ok=True)
    except RecursionError:
        raise failure(errno.ENAMETOOLONG) from None


def make_parents(path: str) -> None:
    try:
        make_folders(os.path.dirname(path))
    except FileExistsError:
        raise failure(errno.ENOTDIR) from None


def follow_links(path: str) -> str:
    """Gives the name that `open` would make. `realpath` takes links that lead nowhere as text."""
    for _ in range(MAX_LINKS):
        if not os.path.basename(path):
            raise failure(errno.EISDIR)
        if not os.path.islink(path):
            return path
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    raise failure(errno.ELOOP)


def partial_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".partial-{os.urandom(8).hex()}")


def without_last_slash(path: str) -> str:
    """With a slash after it, a link would stand for the folder that it leads to."""
    return path.rstrip("/") or "/"


def readable_name(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def describe(path: str) -> dict[str, object]:
    """The fields of `Status` in `workspace/entry.rs`."""
    status = os.lstat(path)
    return {
        "name": readable_name(os.path.basename(path.rstrip("/"))),
        "mode": status.st_mode,
        "uid": status.st_uid,
        "gid": status.st_gid,
        "size": status.st_size,
        "inode": status.st_ino,
        "modified_ns": status.st_mtime_ns,
        "changed_ns": status.st_ctime_ns,
        "target": readable_name(os.readlink(path)) if S_ISLNK(status.st_mode) else None,
    }


class Files:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    async def read(self, channel: Channel, path: str) -> None:
        fd = open_regular(path, os.O_RDONLY)
        try:
            size = os.fstat(fd).st_size
            await channel.reply(size=size)
            # A log that is growing must still end. The kernel's own tables have a size of 0.
            await channel.copy_from(fd, size or float("inf"))
            await channel.reply()
        finally:
            os.close(fd)

    async def write(
        self, channel: Channel, path: str, mode: int | None, modified_ns: int | None
    ) -> None:
        """The file takes its name only once it is whole, so a failure leaves the old one."""
        if not os.path.basename(path):
            raise failure(errno.EISDIR)
        make_parents(path)
        try:
            old = open_regular(path, os.O_WRONLY)
        except FileNotFoundError:
            pass
        else:
            mode = S_IMODE(os.fstat(old).st_mode) if mode is None else mode
            os.close(old)
        path = follow_links(path)
        partial = partial_beside(path)
        fd = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            await self._fill(fd, channel)
            if mode is not None:
                os.fchmod(fd, mode)
            if modified_ns is not None:
                os.utime(fd, ns=(modified_ns, modified_ns))
            os.rename(partial, path)
        except (OSError, Closed):
            os.unlink(partial)
            raise
        finally:
            os.close(fd)
        await channel.reply(**describe(path))

    async def _fill(self, fd: int, channel: Channel) -> None:
        while (part := await channel.receive()) is not None:
            if not self.resources.has_room_for_files():
                raise failure(errno.ENOMEM)
            kernel.write_all(fd, part)
        if not channel.is_finished:
            raise Closed

    async def list(self, channel: Channel, path: str) -> None:
        with os.scandir(path) as entries:
            for entry in entries:
                try:
                    fields = describe(entry.path)
                except FileNotFoundError:
                    continue
                await channel.send(ENTRY, fields)
        await channel.reply()

    async def stat(self, channel: Channel, path: str) -> None:
        await channel.reply(**describe(path))

    async def make_dir(self, channel: Channel, path: str) -> None:
        make_folders(path)
        await channel.reply()

    async def symlink(self, channel: Channel, path: str, target: str) -> None:
        make_parents(path)
        os.symlink(target, path)
        await channel.reply(**describe(path))

    async def rename(self, channel: Channel, path: str, to: str) -> None:
        names_a_folder = path.endswith("/") or to.endswith("/")
        path, to = without_last_slash(path), without_last_slash(to)
        if not S_ISDIR(os.lstat(path).st_mode) and names_a_folder:
            raise failure(errno.ENOTDIR)
        make_parents(to)
        try:
            os.rename(path, to)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            await self._move_across(path, to)
        await channel.reply()

    async def _move_across(self, path: str, to: str) -> None:
        """Each writable folder is a file system of its own, so this copies and then removes."""
        check_removable(path)
        partial = partial_beside(to)
        try:
            pending = [(path, partial)]
            while pending:
                pending += await self._copy(*pending.pop())
            os.rename(partial, to)
        except OSError:
            if os.path.lexists(partial):
                await remove_tree(partial)
            raise
        await remove_tree(path)

    async def _copy(self, path: str, to: str) -> tuple[tuple[str, str], ...]:
        """Copies one entry, and returns those inside it."""
        await loop.NEXT_TURN
        status = os.lstat(path)
        if S_ISDIR(status.st_mode):
            os.mkdir(to, S_IMODE(status.st_mode) | 0o700)
            return tuple((f"{path}/{name}", f"{to}/{name}") for name in os.listdir(path))
        if S_ISLNK(status.st_mode):
            os.symlink(os.readlink(path), to)
            return ()
        with (
            open(open_regular(path, os.O_RDONLY), "rb") as source,
            open(to, "xb") as copy,
        ):
            while data := source.read(1 << 18):
                if not self.resources.has_room_for_files():
                    raise failure(errno.ENOMEM)
                copy.write(data)
                await loop.NEXT_TURN
        os.chmod(to, S_IMODE(status.st_mode))
        os.utime(to, ns=(status.st_atime_ns, status.st_mtime_ns))
        return ()

    async def remove(self, channel: Channel, path: str, with_contents: bool) -> None:
        path = without_last_slash(path)
        if with_contents:
            await remove_tree(path)
        elif S_ISDIR(os.lstat(path).st_mode):
            os.rmdir(path)
        else:
            os.unlink(path)
        await channel.reply()


def check_removable(top: str) -> None:
    """What could not be removed in the end must not be emptied or copied first."""
    if os.path.basename(top) in (".", "..") or (os.path.isdir(top) and os.path.ismount(top)):
        raise failure(errno.EBUSY)


async def remove_tree(top: str) -> None:
    check_removable(top)
    pending, count = [(top, False)], 0
    while pending:
        path, is_emptied = pending.pop()
        if is_emptied:
            os.rmdir(path)
        elif S_ISDIR(os.lstat(path).st_mode):
            pending += [(path, True), *((f"{path}/{name}", False) for name in os.listdir(path))]
        else:
            os.unlink(path)
        count += 1
        if count % REMOVALS_A_TURN == 0:
            await loop.NEXT_TURN
