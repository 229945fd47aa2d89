//! The state of every lane of one link, and its rules. No I/O.
//!
//! Whatever the guest sends, this holds at most a window for each lane, and a bounded number of
//! lanes.

use std::{
    collections::{HashMap, VecDeque},
    task::{Context, Poll, Waker},
};

use bytes::{Bytes, BytesMut};
use tokio_util::sync::CancellationToken;

use super::{
    cause::{Cause, Violation},
    frame::{self, Frame, HEADER, Kind, MAX_PAYLOAD},
};

/// Senders wait while this much is unwritten.
const OUTGOING_FULL: usize = 2 * MAX_PAYLOAD;
/// Only answers to a guest that does not read can come to this much.
const OUTGOING_FLOODED: usize = 16 * MAX_PAYLOAD;

/// How much a link may hold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Capacity {
    /// The credit that each side of a lane starts with. It is at least two full frames.
    pub(crate) window: usize,
    /// How many lanes that the guest opened may be open at once.
    pub(crate) guest_lanes: usize,
}

/// How far the guest is with a lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Far {
    Open,
    Finished,
    Closed,
}

#[derive(Debug)]
struct Entry {
    /// Parts that have not been read, as frames. They are copied here, since a slice of the
    /// connection's buffer would keep the whole of that alive.
    inbox: BytesMut,
    /// What has been read and not yet given back as credit.
    owed: usize,
    credit: usize,
    far: Far,
    is_finished: bool,
    hung_up: CancellationToken,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

#[derive(Debug)]
pub(super) struct Table {
    capacity: Capacity,
    lanes: HashMap<u32, Entry>,
    /// Our lanes have odd numbers, and the guest's even ones. Both rise.
    next_own: u32,
    last_of_guest: u32,
    open_of_guest: usize,
    arrivals: VecDeque<u32>,
    acceptor: Option<Waker>,
    outgoing: BytesMut,
    carrier: Option<Waker>,
    /// Set once nothing more can be written. What the guest sent before may still be read.
    write_failure: Option<Cause>,
    ended: Option<Cause>,
    pub(super) on_end: CancellationToken,
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

fn pending<T>(waker: &mut Option<Waker>, context: &Context<'_>) -> Poll<T> {
    *waker = Some(context.waker().clone());
    Poll::Pending
}

impl Table {
    /// `first` goes out before any frame.
    pub(super) fn new(capacity: Capacity, first: BytesMut) -> Self {
        Self {
            capacity,
            lanes: HashMap::new(),
            next_own: 1,
            last_of_guest: 0,
            open_of_guest: 0,
            arrivals: VecDeque::new(),
            acceptor: None,
            outgoing: first,
            carrier: None,
            write_failure: None,
            ended: None,
            on_end: CancellationToken::new(),
        }
    }

    pub(super) fn ended(&self) -> Option<Cause> {
        self.ended
    }

    pub(super) fn end(&mut self, cause: Cause) {
        self.ended.get_or_insert(cause);
        self.on_end.cancel();
        self.fail_writes(cause);
        wake(&mut self.acceptor);
        for entry in self.lanes.values_mut() {
            entry.hung_up.cancel();
            wake(&mut entry.reader);
        }
    }

    pub(super) fn fail_writes(&mut self, cause: Cause) {
        self.write_failure.get_or_insert(cause);
        self.outgoing = BytesMut::new();
        self.lanes.values_mut().for_each(|entry| wake(&mut entry.writer));
    }

    fn put(&mut self, kind: Kind, lane: u32, payload: &[u8]) {
        if self.write_failure.is_none() {
            frame::put(&mut self.outgoing, kind, lane, payload);
            wake(&mut self.carrier);
        }
    }

    /// Gives what is to be written next.
    pub(super) fn poll_outgoing(&mut self, context: &Context<'_>) -> Poll<BytesMut> {
        if self.outgoing.is_empty() {
            return pending(&mut self.carrier, context);
        }
        if self.outgoing.len() >= OUTGOING_FULL {
            self.lanes.values_mut().for_each(|entry| wake(&mut entry.writer));
        }
        Poll::Ready(self.outgoing.split())
    }

    fn add(&mut self, lane: u32) {
        let entry = Entry {
            inbox: BytesMut::new(),
            owed: 0,
            credit: self.capacity.window,
            far: Far::Open,
            is_finished: false,
            hung_up: CancellationToken::new(),
            reader: None,
            writer: None,
        };
        if self.ended.is_some() {
            entry.hung_up.cancel();
        }
        self.lanes.insert(lane, entry);
    }

    pub(super) fn open(&mut self, header: &[u8]) -> u32 {
        let lane = self.next_own;
        self.next_own = lane.wrapping_add(2);
        self.add(lane);
        self.put(Kind::Open, lane, header);
        lane
    }

    /// Lanes that have arrived, and that nobody has accepted, are closed.
    pub(super) fn set_guest_lanes(&mut self, most: usize) {
        self.capacity.guest_lanes = most;
        while let Some(lane) = self.arrivals.pop_front() {
            self.close(lane);
        }
    }

    /// Gives the next lane that the guest has opened.
    pub(super) fn poll_accept(&mut self, context: &Context<'_>) -> Poll<Result<u32, Cause>> {
        match (self.ended, self.arrivals.pop_front()) {
            (Some(cause), _) => Poll::Ready(Err(cause)),
            (None, Some(lane)) => Poll::Ready(Ok(lane)),
            (None, None) => pending(&mut self.acceptor, context),
        }
    }

    /// Takes one frame from the guest.
    pub(super) fn receive(
        &mut self,
        Frame { kind, lane, payload }: Frame,
    ) -> Result<(), Violation> {
        if self.outgoing.len() > OUTGOING_FLOODED {
            return Err(Violation("a flood of frames"));
        }
        let window = self.capacity.window;
        match (kind, self.lanes.get_mut(&lane)) {
            (Kind::Open, _) => return self.admit(lane),
            // We have closed the lane, and the guest has yet to hear.
            (_, None) => {}
            (Kind::Credit, Some(entry)) => {
                let amount = payload[..].try_into().map(u32::from_be_bytes);
                match amount {
                    Ok(amount) if amount as usize <= window - entry.credit => {
                        entry.credit += amount as usize;
                        wake(&mut entry.writer);
                    }
                    _ => return Err(Violation("a malformed frame")),
                }
            }
            (Kind::Part(_), Some(entry)) => {
                if entry.far != Far::Open {
                    return Err(Violation("a frame out of order"));
                }
                if entry.owed + entry.inbox.len() + HEADER + payload.len() > window {
                    return Err(Violation("too much data for its credit"));
                }
                frame::put(&mut entry.inbox, kind, lane, &payload);
                wake(&mut entry.reader);
            }
            (Kind::Finish | Kind::Close, Some(entry)) => {
                let is_closed = kind == Kind::Close || entry.far == Far::Closed;
                entry.far = if is_closed { Far::Closed } else { Far::Finished };
                entry.hung_up.cancel();
                wake(&mut entry.reader);
                wake(&mut entry.writer);
            }
        }
        Ok(())
    }

    fn admit(&mut self, lane: u32) -> Result<(), Violation> {
        if lane <= self.last_of_guest || !lane.is_multiple_of(2) {
            return Err(Violation("a lane out of order"));
        }
        self.last_of_guest = lane;
        if self.open_of_guest >= self.capacity.guest_lanes {
            self.put(Kind::Close, lane, &[]);
        } else {
            self.open_of_guest += 1;
            self.add(lane);
            self.arrivals.push_back(lane);
            wake(&mut self.acceptor);
        }
        Ok(())
    }

    /// Gives the next part's letter and bytes, or `None` once the guest has finished. What has
    /// arrived is given even if the link has since ended.
    pub(super) fn poll_receive(
        &mut self,
        lane: u32,
        context: &Context<'_>,
    ) -> Poll<Result<Option<(u8, Bytes)>, Cause>> {
        let Some(entry) = self.lanes.get_mut(&lane) else { return Poll::Ready(Ok(None)) };
        let Ok(Some(Frame { kind: Kind::Part(letter), payload, .. })) =
            frame::take(&mut entry.inbox)
        else {
            return match (entry.far, self.ended) {
                (Far::Open, None) => pending(&mut entry.reader, context),
                (Far::Open, Some(cause)) => Poll::Ready(Err(cause)),
                _ => Poll::Ready(Ok(None)),
            };
        };
        entry.owed += HEADER + payload.len();
        if entry.owed >= self.capacity.window / 4 && entry.far == Far::Open {
            let amount = std::mem::take(&mut entry.owed) as u32;
            self.put(Kind::Credit, lane, &amount.to_be_bytes());
        }
        Poll::Ready(Ok(Some((letter, payload))))
    }

    /// Queues one part, once there is credit and room for all of it.
    pub(super) fn poll_send(
        &mut self,
        lane: u32,
        letter: u8,
        payload: &[u8],
        context: &Context<'_>,
    ) -> Poll<Result<(), Cause>> {
        if let Some(cause) = self.write_failure {
            return Poll::Ready(Err(cause));
        }
        let is_open = |entry: &&mut Entry| entry.far != Far::Closed && !entry.is_finished;
        let Some(entry) = self.lanes.get_mut(&lane).filter(is_open) else {
            return Poll::Ready(Err(Cause::Disconnected));
        };
        let cost = HEADER + payload.len();
        if entry.credit < cost || self.outgoing.len() >= OUTGOING_FULL {
            return pending(&mut entry.writer, context);
        }
        entry.credit -= cost;
        self.put(Kind::Part(letter), lane, payload);
        Poll::Ready(Ok(()))
    }

    pub(super) fn hung_up(&self, lane: u32) -> CancellationToken {
        self.lanes.get(&lane).map(|entry| entry.hung_up.clone()).unwrap_or_default()
    }

    pub(super) fn finish(&mut self, lane: u32) {
        if let Some(entry) = self.lanes.get_mut(&lane).filter(|entry| !entry.is_finished) {
            entry.is_finished = true;
            self.put(Kind::Finish, lane, &[]);
        }
    }

    pub(super) fn close(&mut self, lane: u32) {
        let Some(entry) = self.lanes.remove(&lane) else { return };
        entry.hung_up.cancel();
        self.open_of_guest -= usize::from(lane.is_multiple_of(2));
        if entry.far != Far::Closed {
            self.put(Kind::Close, lane, &[]);
        }
    }
}
