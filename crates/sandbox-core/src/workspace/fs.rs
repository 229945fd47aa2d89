//! A workspace's files.

use std::{
    fmt, io,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio_util::io::StreamReader;

use super::{
    client::{Call, Client, OUT_OF_ORDER, REPLY, TOO_MUCH},
    command::check_path,
    entry::Entry,
    order::Order,
};
use crate::{
    Error, ErrorKind,
    api::limits::{MB, megabytes},
    link::{frame::MAX_PAYLOAD, lane::BYTES},
    patience::Patience,
};

/// The kernel's tables say that their size is 0. None is longer than this.
const MAX_TABLE_BYTES: u64 = 16 * MB;

/// The files of a workspace. Made by [`Workspace::fs`](super::Workspace::fs).
///
/// A relative path starts at `/workspace`. No call needs a process, so they work while a fork bomb
/// has taken all of those. A FIFO or a device is refused, and never waited for.
#[derive(Clone, Copy)]
pub struct Fs<'a>(pub(super) &'a Client);

impl Fs<'_> {
    /// Opens a file to read as a stream, up to the size that it has now.
    pub async fn open(self, path: &str) -> Result<FileReader, Error> {
        let reading = self.begin_reading(path).await?;
        let size = reading.size;
        let pieces = stream::try_unfold(reading, |mut reading| async {
            Ok(reading.next().await.map_err(io::Error::other)?.map(|piece| (piece, reading)))
        });
        Ok(FileReader { size, pieces: StreamReader::new(pieces.fuse().boxed()) })
    }

    /// Reads a whole file. One that is larger than the scratch limit is refused: `open` it.
    pub async fn read(self, path: &str) -> Result<Vec<u8>, Error> {
        let mut reading = self.begin_reading(path).await?;
        if reading.size > self.0.limits.bytes_out() {
            let message = format!(
                "cannot {}: it is {}, more than a folder holds; read it as a stream",
                Order::Read { path }.aim(),
                megabytes(reading.size)
            );
            return Err(Error::new(ErrorKind::InputTooLarge, message));
        }
        let mut contents = Vec::new();
        while let Some(piece) = reading.next().await? {
            contents.extend_from_slice(&piece);
        }
        Ok(contents)
    }

    /// Gives up to `most` bytes from a file's start, or none if it cannot be read.
    pub(super) async fn head(self, path: &str, most: u64) -> Result<Vec<u8>, Error> {
        let mut head = Vec::new();
        match self.open(path).await {
            // If the workspace is lost meanwhile, the next call says so.
            Ok(file) => drop(file.take(most).read_to_end(&mut head).await),
            Err(error) if error.errno().is_some() => {}
            Err(error) => return Err(error),
        }
        Ok(head)
    }

    pub(super) async fn begin_reading(self, path: &str) -> Result<Reading, Error> {
        #[derive(Deserialize)]
        struct Opened {
            size: u64,
        }
        check_path(path)?;
        let mut call = self.0.begin(&Order::Read { path }).await?;
        let Opened { size } = call.reply().await?;
        let left = if size == 0 { MAX_TABLE_BYTES } else { size };
        Ok(Reading { call, size, left, patience: Patience::new(self.0.patience()) })
    }

    /// Writes a file, and makes the folders on its way. One that exists keeps its mode, and is
    /// replaced only once all of the new one has come: a failure or a cancelled call leaves it.
    pub async fn write(self, path: &str, contents: impl AsRef<[u8]>) -> Result<Entry, Error> {
        self.write_from(path, contents.as_ref()).await
    }

    /// As [`write`](Self::write), from a stream.
    pub async fn write_from(
        self,
        path: &str,
        source: impl AsyncRead + Unpin,
    ) -> Result<Entry, Error> {
        self.write_as(path, None, None, source).await
    }

    pub(super) async fn write_as(
        self,
        path: &str,
        mode: Option<u32>,
        modified_ns: Option<u128>,
        mut source: impl AsyncRead + Unpin,
    ) -> Result<Entry, Error> {
        check_path(path)?;
        let order = Order::Write { path, mode, modified_ns };
        let mut call = self.0.begin(&order).await?;
        let unreadable = |error: io::Error| {
            let message = format!("cannot {}: its source failed: {error}", order.aim());
            Error::new(ErrorKind::Io, message).with_source(error)
        };
        let mut piece = Vec::with_capacity(MAX_PAYLOAD);
        while (&mut source)
            .take(MAX_PAYLOAD as u64)
            .read_buf(&mut piece)
            .await
            .map_err(unreadable)?
            > 0
        {
            call.send(&piece).await?;
            piece.clear();
        }
        call.lane.finish();
        call.reply().await.map(Entry)
    }

    /// Lists a folder, by name.
    pub async fn list(self, path: &str) -> Result<Vec<Entry>, Error> {
        check_path(path)?;
        let listed = self.0.list(&Order::List { path }).await?;
        let mut entries: Vec<_> = listed.into_iter().map(Entry).collect();
        entries.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(entries)
    }

    /// Examines what has this name. A link is not followed.
    pub async fn stat(self, path: &str) -> Result<Entry, Error> {
        check_path(path)?;
        self.0.ask(&Order::Stat { path }).await.map(Entry)
    }

    /// Makes a folder and those on its way, unless they exist.
    pub async fn make_dir(self, path: &str) -> Result<(), Error> {
        check_path(path)?;
        self.0.tell(&Order::MakeDir { path }).await
    }

    pub(super) async fn symlink(self, path: &str, target: &str) -> Result<Entry, Error> {
        check_path(path)?;
        self.0.ask(&Order::Symlink { path, target }).await.map(Entry)
    }

    /// Moves a file or a folder to a new name, and makes the folders on its way. It replaces a
    /// file of that name.
    pub async fn rename(self, path: &str, to: &str) -> Result<(), Error> {
        check_path(path).and(check_path(to))?;
        self.0.tell(&Order::Rename { path, to }).await
    }

    /// Removes a file, a link or an empty folder.
    pub async fn remove(self, path: &str) -> Result<(), Error> {
        check_path(path)?;
        self.0.tell(&Order::Remove { path, with_contents: false }).await
    }

    /// Removes a file, a link, or a folder with all that is in it. No link is followed.
    pub async fn remove_all(self, path: &str) -> Result<(), Error> {
        check_path(path)?;
        self.0.tell(&Order::Remove { path, with_contents: true }).await
    }
}

impl fmt::Debug for Fs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fs").finish_non_exhaustive()
    }
}

/// A file that is coming.
pub(super) struct Reading {
    call: Call,
    pub(super) size: u64,
    left: u64,
    patience: Patience,
}

impl Reading {
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let violation = match self.call.next(Some(&mut self.patience)).await? {
            (REPLY, _) => return Ok(None),
            (BYTES, piece) if piece.len() as u64 > self.left => TOO_MUCH,
            (BYTES, piece) if !piece.is_empty() => {
                self.left -= piece.len() as u64;
                // A slow link earns ten seconds for each megabyte, and a trickle next to nothing.
                self.patience.extend(std::time::Duration::from_micros(10 * piece.len() as u64));
                self.patience.cut_to(self.call.client.patience());
                return Ok(Some(piece));
            }
            _ => OUT_OF_ORDER,
        };
        Err(self.call.client.lost(violation.into()).await)
    }
}

/// A file of a workspace, as a stream. An error of its reads wraps an [`Error`].
pub struct FileReader {
    size: u64,
    pieces: StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes>,
}

impl FileReader {
    /// The file's size when it was opened. A sparse one can be far larger than the workspace.
    pub fn size(&self) -> u64 {
        self.size
    }
}

impl AsyncRead for FileReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pieces).poll_read(context, buffer)
    }
}

impl fmt::Debug for FileReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileReader").field("size", &self.size).finish_non_exhaustive()
    }
}
