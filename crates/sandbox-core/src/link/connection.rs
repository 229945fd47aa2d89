//! The task that carries a link's frames, and the handle that opens its lanes.

use std::{
    future::{pending, poll_fn},
    io,
    sync::{Arc, Mutex},
};

use bytes::BytesMut;
use futures_util::StreamExt;
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::{codec::FramedRead, sync::CancellationToken, task::AbortOnDropHandle};

pub(crate) use super::table::Capacity;
use super::{cause::Cause, frame::FrameDecoder, lane::Lane, table::Table};
use crate::lock;

/// Dropping it closes both streams, and ends every lane.
pub(crate) struct Link {
    table: Arc<Mutex<Table>>,
    _carrier: AbortOnDropHandle<()>,
}

impl Link {
    /// Writes `first`, and then carries frames until a stream ends or `shutdown` is cancelled.
    pub(super) fn new(
        from_guest: impl AsyncRead + Unpin + Send + 'static,
        to_guest: impl AsyncWrite + Unpin + Send + 'static,
        first: BytesMut,
        capacity: Capacity,
        shutdown: CancellationToken,
    ) -> Self {
        let table = Arc::new(Mutex::new(Table::new(capacity, first)));
        let ending = EndOnDrop(table.clone());
        let carrier = tokio::spawn(async move {
            let table = &*ending.0;
            let write = async {
                let _failure = write(to_guest, table).await;
                // A verdict may be among what the guest has sent, so reading goes on.
                lock(table).fail_writes(Cause::Disconnected);
                pending().await
            };
            let cause = tokio::select! {
                biased;
                () = shutdown.cancelled() => Cause::ShutDown,
                cause = write => cause,
                cause = read(from_guest, table) => cause,
            };
            tracing::trace!(%cause, "a link ended");
            lock(table).end(cause);
            drop(ending);
        });
        Self { table, _carrier: AbortOnDropHandle::new(carrier) }
    }

    /// The guest's answer, or the link's failure, is met when the lane is used.
    pub(crate) fn open(&self, header: &impl Serialize) -> Lane {
        let header = to_json(header);
        let number = lock(&self.table).open(&header);
        Lane::new(self.table.clone(), number)
    }

    /// Waits for the guest to open a lane. Only one caller may wait at a time.
    pub(crate) async fn accept(&self) -> Result<Lane, Cause> {
        let number = poll_fn(|context| lock(&self.table).poll_accept(context)).await?;
        Ok(Lane::new(self.table.clone(), number))
    }

    pub(crate) fn has_ended(&self) -> bool {
        lock(&self.table).ended().is_some()
    }
}

/// Headers are plain structs, which always have a JSON form.
pub(crate) fn to_json(header: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(header).unwrap_or_default()
}

/// The carrier may be aborted, or dropped with its runtime.
struct EndOnDrop(Arc<Mutex<Table>>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        lock(&self.0).end(Cause::Disconnected);
    }
}

async fn read(from_guest: impl AsyncRead + Unpin, table: &Mutex<Table>) -> Cause {
    let mut frames = FramedRead::new(from_guest, FrameDecoder::default());
    while let Some(frame) = frames.next().await {
        if let Err(cause) = frame.and_then(|frame| Ok(lock(table).receive(frame)?)) {
            return cause;
        }
    }
    Cause::Disconnected
}

async fn write(mut to_guest: impl AsyncWrite + Unpin, table: &Mutex<Table>) -> io::Result<()> {
    loop {
        let bytes = poll_fn(|context| lock(table).poll_outgoing(context)).await;
        to_guest.write_all(&bytes).await?;
        to_guest.flush().await?;
    }
}
