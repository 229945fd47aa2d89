//! Keeps the contents of many files in one temporary file, so that none is held in memory.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::fs::FileExt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, ReadBuf};

use crate::{Error, ErrorKind};

pub(super) struct Spool {
    file: Arc<File>,
    /// Where the blob that is being written starts.
    start: u64,
}

impl Spool {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { file: Arc::new(tempfile::tempfile()?), start: 0 })
    }

    /// Gives all that has been written since the last call.
    pub(super) fn cut(&mut self) -> io::Result<Blob> {
        let end = self.file.stream_position()?;
        Ok(Blob { file: self.file.clone(), start: std::mem::replace(&mut self.start, end), end })
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn failed(error: io::Error) -> Error {
    let message = format!(
        "cannot keep a copy in the temporary folder: {error}; free some space, or set TMPDIR"
    );
    Error::new(ErrorKind::Io, message).with_source(error)
}

/// One file's contents. Reading uses it up, so read a clone.
#[derive(Debug, Clone)]
pub(super) struct Blob {
    file: Arc<File>,
    start: u64,
    end: u64,
}

impl Blob {
    pub(super) fn len(&self) -> u64 {
        self.end - self.start
    }
}

impl Read for Blob {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.len().min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..size], self.start)?;
        self.start += count as u64;
        Ok(count)
    }
}

/// It has only just been written, so the kernel has it in memory.
impl AsyncRead for Blob {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let size = self.len().min(buffer.remaining() as u64) as usize;
        let count = self.read(buffer.initialize_unfilled_to(size))?;
        buffer.advance(count);
        Poll::Ready(Ok(()))
    }
}
