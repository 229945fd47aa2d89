//! Our end of one lane.

use std::{
    fmt,
    future::poll_fn,
    io,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{cause::Cause, frame::MAX_PAYLOAD, table::Table};
use crate::lock;

/// The letter of every part of a lane that is only a stream of bytes.
pub(crate) const BYTES: u8 = b'b';

/// A stream of bytes to and from a container. It can be half closed, and dropping it closes it.
pub struct Lane {
    table: Arc<Mutex<Table>>,
    number: u32,
    /// The rest of a part that was larger than a read.
    unread: Bytes,
}

impl Lane {
    pub(super) fn new(table: Arc<Mutex<Table>>, number: u32) -> Self {
        Self { table, number, unread: Bytes::new() }
    }

    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    /// Completes once the other end will send no more.
    pub fn hung_up(&self) -> impl Future<Output = ()> + Send + use<> {
        lock(&self.table).hung_up(self.number).cancelled_owned()
    }

    /// Completes once the other end will also read no more.
    pub(crate) fn closed(&self) -> impl Future<Output = ()> + Send + use<> {
        lock(&self.table).closed(self.number).cancelled_owned()
    }

    /// Sends one part, of up to [`MAX_PAYLOAD`] bytes. If cancelled, it sends nothing.
    pub(crate) async fn send(&mut self, letter: u8, payload: &[u8]) -> Result<(), Cause> {
        poll_fn(|context| lock(&self.table).poll_send(self.number, letter, payload, context)).await
    }

    /// Says that we will send no more.
    pub(crate) fn finish(&mut self) {
        lock(&self.table).finish(self.number);
    }

    /// Gives the next part, or `None` once the guest has finished. Cancelling it loses nothing.
    pub(crate) async fn receive(&mut self) -> Result<Option<(u8, Bytes)>, Cause> {
        poll_fn(|context| lock(&self.table).poll_receive(self.number, context)).await
    }
}

impl AsyncRead for Lane {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            let part = ready!(lock(&self.table).poll_receive(self.number, context))?;
            let Some((_, payload)) = part else { break };
            self.unread = payload;
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Lane {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let part = &bytes[..bytes.len().min(MAX_PAYLOAD)];
        ready!(lock(&self.table).poll_send(self.number, BYTES, part, context))?;
        Poll::Ready(Ok(part.len()))
    }

    /// What is queued is written without being asked for.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.finish();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        lock(&self.table).close(self.number);
    }
}

impl fmt::Debug for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lane").field("number", &self.number).finish_non_exhaustive()
    }
}
