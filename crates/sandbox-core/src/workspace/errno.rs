//! Words for Linux's error numbers. The host may have other numbers, and the guest's words could be
//! anything.

use crate::{Error, Limits, Message, Setting, backend::Scratch};

pub(super) const ENOENT: i32 = 2;

pub(super) fn error(aim: &str, errno: i32, limits: &Limits) -> Error {
    let (memory, scratch, pids) = (limits.memory_mb(), limits.scratch_mb(), limits.pids());
    let (name, cause) = match errno {
        1 => ("EPERM", "it is not permitted".into()),
        ENOENT => ("ENOENT", "there is no such file or folder".into()),
        3 => ("ESRCH", "there is no such command, or it ended and has been forgotten".into()),
        6 => ("ENXIO", "it is a FIFO, a socket or a device; use a command for that".into()),
        11 => {
            ("EAGAIN", format!("the limit of {pids} processes and threads is reached; kill some"))
        }
        12 => {
            ("ENOMEM", format!("files and processes fill the {memory} MB of memory; remove some"))
        }
        13 => ("EACCES", "permission is denied".into()),
        16 => ("EBUSY", "that folder has to stay; name what is in it".into()),
        17 => ("EEXIST", "something else has that name".into()),
        20 => ("ENOTDIR", "a part of the path is not a folder".into()),
        21 => ("EISDIR", "it is a folder".into()),
        22 => ("EINVAL", "that is not a valid use of it".into()),
        24 => ("EMFILE", "too many commands, files and connections are open; end some".into()),
        25 => ("ENOTTY", "it has none".into()),
        26 => ("ETXTBSY", "it is a program that is running; remove it first".into()),
        28 => ("ENOSPC", format!("the folder is full at {scratch} MB; remove some files")),
        30 => {
            ("EROFS", format!("it is read-only; use {}", Scratch::Executable.folders().join(", ")))
        }
        36 => ("ENAMETOOLONG", "the name is too long".into()),
        39 => ("ENOTEMPTY", "the folder is not empty".into()),
        40 => ("ELOOP", "its links lead in a circle".into()),
        98 => ("EADDRINUSE", "the port is taken; choose another".into()),
        111 => ("ECONNREFUSED", "nothing in the workspace listens there".into()),
        _ => return Error::os(errno, format!("cannot {aim}: Linux gave error {errno}").into()),
    };
    let message = Message::from(format!("cannot {aim} ({name}): {cause}"));
    let limit = match name {
        "EAGAIN" => Setting::PIDS,
        "ENOMEM" => Setting::MEMORY,
        "ENOSPC" => Setting::SCRATCH,
        _ => return Error::os(errno, message),
    };
    Error::os(errno, message.advise(", or raise {}", [limit]))
}
