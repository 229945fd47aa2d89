//! Many byte streams over one. `guest/relay.py` is the twin, and is not trusted.
//!
//! A frame is a kind, a lane and a value, which for data is the length of what follows. A side may
//! have a window's worth unacknowledged on each lane, so the reader here never has to wait for a
//! slow lane, and what it holds is bounded.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
};

use bytes::{BufMut, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream},
    sync::{Notify, Semaphore, mpsc},
    task::JoinSet,
};

use crate::lock;

const OPEN: u8 = 0;
const DATA: u8 = 1;
const CREDIT: u8 = 2;
const CLOSE: u8 = 3;
const WINDOW: usize = 256 * 1024;
const CHUNK: usize = 32 * 1024;
const DRIVER: u32 = 0;
const MAX_LANES: usize = 256;

#[derive(Default)]
struct Inbox {
    bytes: BytesMut,
    is_closed: bool,
}

struct Lane {
    inbox: Mutex<Inbox>,
    arrived: Notify,
    credit: Semaphore,
}

fn frame(kind: u8, lane: u32, value: usize, data: &[u8]) -> Vec<u8> {
    [&[kind], &lane.to_be_bytes()[..], &(value as u32).to_be_bytes(), data].concat()
}

fn violation(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("its container sent {what}"))
}

/// Carries the driver's lane to `driver`, and has `serve` handle each lane that the guest opens.
/// Returns when the driver or the container has ended, or the guest breaks the rules.
pub(crate) async fn carry<F: Future<Output = ()> + Send + 'static>(
    from_guest: impl AsyncRead + Unpin,
    mut to_guest: impl AsyncWrite + Unpin,
    driver: DuplexStream,
    serve: impl Fn(DuplexStream) -> F,
) -> io::Result<()> {
    let (frames, mut to_write) = mpsc::channel::<Vec<u8>>(16);
    let write = async {
        while let Some(frame) = to_write.recv().await {
            to_guest.write_all(&frame).await?;
            to_guest.flush().await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = write => ended,
        ended = read(BufReader::new(from_guest), frames, driver, serve) => ended,
    }
}

async fn read<F: Future<Output = ()> + Send + 'static>(
    mut guest: impl AsyncRead + Unpin,
    frames: mpsc::Sender<Vec<u8>>,
    driver: DuplexStream,
    serve: impl Fn(DuplexStream) -> F,
) -> io::Result<()> {
    let mut tasks = JoinSet::new();
    let mut lanes = HashMap::from([(DRIVER, Lane::new())]);
    tasks.spawn(lanes[&DRIVER].clone().run(DRIVER, driver, frames.clone(), async {}));
    let (mut last_opened, mut data) = (DRIVER, vec![0; CHUNK]);
    loop {
        let (kind, number, value) =
            (guest.read_u8().await?, guest.read_u32().await?, guest.read_u32().await? as usize);
        while let Some(ended) = tasks.try_join_next() {
            lanes.remove(&ended?);
        }
        if kind == DATA {
            guest
                .read_exact(data.get_mut(..value).ok_or_else(|| violation("an oversized frame"))?)
                .await?;
        }
        match (kind, lanes.get(&number)) {
            (OPEN, _) if number <= last_opened => return Err(violation("a lane out of order")),
            (OPEN, _) if lanes.len() >= MAX_LANES => {
                // Waiting here could stall both directions. A guest that reads nothing learns nothing.
                let _ = frames.try_send(frame(CLOSE, number, 0, &[]));
            }
            (OPEN, _) => {
                let (lane, (near, far)) = (Lane::new(), tokio::io::duplex(CHUNK));
                tasks.spawn(lane.clone().run(number, near, frames.clone(), serve(far)));
                lanes.insert(number, lane);
                last_opened = number;
            }
            (CLOSE, _) if number == DRIVER => return Err(io::Error::other("its driver ended")),
            // We have closed the lane, and the guest has yet to hear.
            (DATA | CREDIT | CLOSE, None) => {}
            (DATA | CLOSE, Some(lane)) => {
                let mut inbox = lock(&lane.inbox);
                inbox.is_closed |= kind == CLOSE;
                inbox.bytes.put_slice(if kind == DATA { &data[..value] } else { &[] });
                if inbox.bytes.len() > WINDOW {
                    return Err(violation("more than it had credit for"));
                }
                lane.arrived.notify_one();
            }
            (CREDIT, Some(lane)) if value <= WINDOW - lane.credit.available_permits() => {
                lane.credit.add_permits(value)
            }
            _ => return Err(violation("a malformed frame")),
        }
    }
}

impl Lane {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            inbox: Mutex::default(),
            arrived: Notify::new(),
            credit: Semaphore::new(WINDOW),
        })
    }

    /// `user` holds the other end of `near`, and lives no longer than the lane.
    async fn run(
        self: Arc<Self>,
        number: u32,
        near: DuplexStream,
        frames: mpsc::Sender<Vec<u8>>,
        user: impl Future<Output = ()>,
    ) -> u32 {
        let (mut reader, mut writer) = tokio::io::split(near);
        let inward = async {
            loop {
                let (bytes, is_closed) = {
                    let mut inbox = lock(&self.inbox);
                    (inbox.bytes.split(), inbox.is_closed)
                };
                // A user that has stopped reading may still have its last words to send.
                let is_taken = writer.write_all(&bytes).await.is_ok();
                if is_closed {
                    return;
                }
                if is_taken && !bytes.is_empty() {
                    let _ = frames.send(frame(CREDIT, number, bytes.len(), &[])).await;
                }
                self.arrived.notified().await;
            }
        };
        let outward = async {
            let mut buffer = vec![0; CHUNK];
            while let Ok(count @ 1..) = reader.read(&mut buffer).await
                && let Ok(credit) = self.credit.acquire_many(count as u32).await
            {
                credit.forget();
                let _ = frames.send(frame(DATA, number, count, &buffer[..count])).await;
            }
        };
        let user = async {
            user.await;
            std::future::pending().await
        };
        tokio::select! {
            () = inward => {}
            () = outward => {}
            () = user => {}
        }
        let _ = frames.send(frame(CLOSE, number, 0, &[])).await;
        number
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    /// Feeds bytes to a host whose lanes are never read, and gives its complaint.
    async fn complaint(frames: impl IntoIterator<Item = Vec<u8>>) -> String {
        let bytes = frames.into_iter().flatten().collect::<Vec<_>>();
        let (driver, _unread) = tokio::io::duplex(1);
        let hold = |lane| async move {
            let _lane = lane;
            pending().await
        };
        carry(bytes.as_slice(), tokio::io::sink(), driver, hold).await.unwrap_err().to_string()
    }

    #[tokio::test]
    async fn a_guest_that_breaks_the_rules_is_cut_off() {
        let data = |lane| frame(DATA, lane, CHUNK, &[0; CHUNK]);
        let open = |lane| frame(OPEN, lane, 0, &[]);
        assert!(complaint([frame(DATA, 0, u32::MAX as usize, &[])]).await.contains("oversized"));
        assert!(complaint(vec![data(0); 20]).await.contains("credit"));
        assert!(complaint([open(1)].into_iter().chain(vec![data(1); 20])).await.contains("credit"));
        assert!(complaint([open(2), open(2)]).await.contains("out of order"));
        assert!(complaint([frame(CREDIT, 0, 1, &[])]).await.contains("malformed"));
        assert!(complaint([frame(9, 0, 0, &[])]).await.contains("malformed"));
        // Past the cap a lane is not opened, so what is sent on it is not kept.
        let flood = (1..=MAX_LANES as u32).map(open).chain(vec![data(MAX_LANES as u32); 20]);
        assert!(complaint(flood).await.contains("end of file"));
    }
}
