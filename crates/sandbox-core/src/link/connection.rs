//! The task that carries a link's frames, and the handle that opens its lanes.

use std::{
    future::{pending, poll_fn},
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::BytesMut;
use futures_util::StreamExt;
use serde::Serialize;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::{codec::FramedRead, sync::CancellationToken, task::AbortOnDropHandle};

pub(crate) use super::table::Capacity;
use super::{cause::Cause, frame::FrameDecoder, lane::Lane, table::Table};
use crate::{lock, patience::patiently};

/// Dropping it closes both streams, and ends every lane.
pub(crate) struct Link {
    pub(crate) lanes: Lanes,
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
        Self { lanes: Lanes(table), _carrier: AbortOnDropHandle::new(carrier) }
    }

    pub(crate) fn open(&self, header: &impl Serialize) -> Lane {
        self.lanes.open(header)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.lanes.ended().is_some()
    }
}

/// Opens and accepts the lanes of a link, without keeping it alive.
#[derive(Clone)]
pub(crate) struct Lanes(Arc<Mutex<Table>>);

impl Lanes {
    /// The guest's answer, or the link's failure, is met when the lane is used.
    pub(crate) fn open(&self, header: &impl Serialize) -> Lane {
        let header = to_json(header);
        let number = lock(&self.0).open(&header);
        Lane::new(self.0.clone(), number)
    }

    /// Sets how many lanes of its own the guest may have open.
    pub(crate) fn admit(&self, most: usize) {
        lock(&self.0).set_guest_lanes(most);
    }

    /// Waits for the guest to open a lane. Only one caller may wait at a time.
    pub(crate) async fn accept(&self) -> Result<Lane, Cause> {
        let number = poll_fn(|context| lock(&self.0).poll_accept(context)).await?;
        Ok(Lane::new(self.0.clone(), number))
    }

    /// Tells whether the guest closed a lane that asks for nothing, in time.
    pub(crate) async fn ping(&self, allowed: Duration) -> bool {
        let mut lane = self.open(&json!({"type": "ping"}));
        patiently(allowed, lane.receive()).await == Some(Ok(None))
    }

    /// Fails every lane. The first cause stands.
    pub(crate) fn end(&self, cause: Cause) {
        lock(&self.0).end(cause);
    }

    pub(crate) fn ended(&self) -> Option<Cause> {
        lock(&self.0).ended()
    }

    pub(crate) fn until_ended(&self) -> impl Future<Output = ()> + Send + use<> {
        lock(&self.0).on_end.clone().cancelled_owned()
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
