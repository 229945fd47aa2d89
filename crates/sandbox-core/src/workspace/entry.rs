//! What a workspace says of one of its files.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;

/// What sort of thing an [`Entry`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A FIFO, a socket or a device.
    Other,
}

/// A file, a folder or a link. All of it comes from inside the workspace, and is untrusted.
#[derive(Debug, Clone)]
pub struct Entry(pub(super) Status);

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Status {
    name: String,
    mode: u32,
    #[serde(default)]
    uid: u32,
    #[serde(default)]
    gid: u32,
    size: u64,
    inode: u64,
    modified_ns: i128,
    changed_ns: i128,
    target: Option<String>,
}

/// Two that are equal are of the same file, with the same contents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    mode: u32,
    size: u64,
    inode: u64,
    modified_ns: i128,
    changed_ns: i128,
}

impl Entry {
    pub(super) fn stamp(&self) -> Stamp {
        self.stamp_as_sent(self.size())
    }

    /// With the size that the host knows it to have, and not the one that the workspace claims.
    pub(super) fn stamp_as_sent(&self, size: u64) -> Stamp {
        let Status { mode, inode, modified_ns, changed_ns, .. } = self.0;
        Stamp { mode, size, inode, modified_ns, changed_ns }
    }

    /// The last part of its path. Bytes that are not UTF-8 are replaced by U+FFFD.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What it is. A link is not followed.
    pub fn kind(&self) -> EntryKind {
        match self.0.mode & 0o170_000 {
            0o100_000 => EntryKind::File,
            0o040_000 => EntryKind::Folder,
            0o120_000 => EntryKind::Link,
            _ => EntryKind::Other,
        }
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// Its permissions, such as `0o644`.
    pub fn mode(&self) -> u32 {
        self.0.mode & 0o7777
    }

    /// The numbers of its user and its group.
    pub fn owner(&self) -> (u32, u32) {
        (self.0.uid, self.0.gid)
    }

    /// When it was last written to, if that was from 1970 to 2554. Otherwise it is the nearer end.
    pub fn modified(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.0.modified_ns.clamp(0, u64::MAX.into()) as u64)
    }

    /// Where a link leads.
    pub fn link_target(&self) -> Option<&str> {
        self.0.target.as_deref()
    }
}
