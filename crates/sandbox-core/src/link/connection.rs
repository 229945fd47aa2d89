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
        window: usize,
        shutdown: CancellationToken,
    ) -> Self {
        let table = Arc::new(Mutex::new(Table::new(window, first)));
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

    /// Lets the guest open lanes, if it is told to keep to `most` at once. Twice as many are taken,
    /// since it opens the next as soon as it has closed one, which is before we have let go of that.
    pub(crate) fn listen(&self, most: usize) -> Acceptor {
        Acceptor { table: self.0.clone(), number: lock(&self.0).listen(2 * most) }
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

/// Takes the lanes that the guest opens to one number. Once it is dropped, they are refused.
pub(crate) struct Acceptor {
    table: Arc<Mutex<Table>>,
    /// What the guest is to put in their headers, as `listener`.
    pub(crate) number: u64,
}

impl Acceptor {
    pub(crate) async fn accept(&mut self) -> Result<Lane, Cause> {
        let lane = poll_fn(|context| lock(&self.table).poll_accept(self.number, context)).await?;
        Ok(Lane::new(self.table.clone(), lane))
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        lock(&self.table).stop_listening(self.number);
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
