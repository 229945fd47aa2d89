//! The state of every lane of one link, and its rules. No I/O.
//!
//! Whatever the guest sends, this holds at most a window for each lane, and a bounded number of
//! lanes.

use std::{
    collections::{HashMap, VecDeque},
    task::{Context, Poll, Waker},
};

use bytes::{Bytes, BytesMut};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{
    cause::{Cause, Violation},
    frame::{self, Frame, HEADER, Kind, MAX_PAYLOAD},
};

/// Senders wait while this much is unwritten.
const OUTGOING_FULL: usize = 2 * MAX_PAYLOAD;
/// Only answers to a guest that does not read can come to this much.
const OUTGOING_FLOODED: usize = 16 * MAX_PAYLOAD;

/// The window of a lane that the guest opens. It is small, since the code decides how many there are.
pub(super) const GUEST_WINDOW: usize = 4 * MAX_PAYLOAD;

/// The header of a lane that the guest opens.
#[derive(Deserialize)]
struct Arrival {
    listener: u64,
}

/// The lanes that the guest opens to one listener of ours.
#[derive(Debug)]
struct Listener {
    /// How many more may be open.
    room: usize,
    arrivals: VecDeque<u32>,
    acceptor: Option<Waker>,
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
    /// The credit that each side started with.
    window: usize,
    /// There is none for a lane that we opened.
    listener: Option<u64>,
    far: Far,
    is_finished: bool,
    hung_up: CancellationToken,
    closed: CancellationToken,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

#[derive(Debug)]
pub(super) struct Table {
    /// The window of a lane that we open. It is at least two full frames.
    window: usize,
    lanes: HashMap<u32, Entry>,
    /// Our lanes have odd numbers, and the guest's even ones. Both rise.
    next_own: u32,
    last_of_guest: u32,
    /// No number is used twice, so a lane that comes late for one listener never reaches the next.
    listeners: HashMap<u64, Listener>,
    last_listener: u64,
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
    pub(super) fn new(window: usize, first: BytesMut) -> Self {
        Self {
            window,
            lanes: HashMap::new(),
            next_own: 1,
            last_of_guest: 0,
            listeners: HashMap::new(),
            last_listener: 0,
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
        self.listeners.values_mut().for_each(|listener| wake(&mut listener.acceptor));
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

    fn add(&mut self, lane: u32, listener: Option<u64>) {
        let window = if listener.is_some() { GUEST_WINDOW } else { self.window };
        let entry = Entry {
            inbox: BytesMut::new(),
            owed: 0,
            credit: window,
            window,
            listener,
            far: Far::Open,
            is_finished: false,
            hung_up: CancellationToken::new(),
            closed: self.on_end.child_token(),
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
        self.add(lane, None);
        self.put(Kind::Open, lane, header);
        lane
    }

    /// Gives the number of a new listener, to which the guest may have `most` lanes open.
    pub(super) fn listen(&mut self, most: usize) -> u64 {
        self.last_listener += 1;
        let listener = Listener { room: most, arrivals: VecDeque::new(), acceptor: None };
        self.listeners.insert(self.last_listener, listener);
        self.last_listener
    }

    /// Lanes that have arrived, and that nobody has accepted, are closed.
    pub(super) fn stop_listening(&mut self, number: u64) {
        for lane in self.listeners.remove(&number).into_iter().flat_map(|gone| gone.arrivals) {
            self.close(lane);
        }
    }

    /// Gives the next lane that the guest has opened to a listener.
    pub(super) fn poll_accept(
        &mut self,
        number: u64,
        context: &Context<'_>,
    ) -> Poll<Result<u32, Cause>> {
        let (None, Some(listener)) = (self.ended, self.listeners.get_mut(&number)) else {
            return Poll::Ready(Err(self.ended.unwrap_or(Cause::ShutDown)));
        };
        match listener.arrivals.pop_front() {
            Some(lane) => Poll::Ready(Ok(lane)),
            None => pending(&mut listener.acceptor, context),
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
        match (kind, self.lanes.get_mut(&lane)) {
            (Kind::Open, _) => return self.admit(lane, &payload),
            // We have closed the lane, and the guest has yet to hear.
            (_, None) => {}
            (Kind::Credit, Some(entry)) => {
                let amount = payload[..].try_into().map(u32::from_be_bytes);
                match amount {
                    Ok(amount) if amount as usize <= entry.window - entry.credit => {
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
                if entry.owed + entry.inbox.len() + HEADER + payload.len() > entry.window {
                    return Err(Violation("too much data for its credit"));
                }
                frame::put(&mut entry.inbox, kind, lane, &payload);
                wake(&mut entry.reader);
            }
            (Kind::Finish | Kind::Close, Some(entry)) => {
                let is_closed = kind == Kind::Close || entry.far == Far::Closed;
                entry.far = if is_closed { Far::Closed } else { Far::Finished };
                entry.hung_up.cancel();
                if is_closed {
                    entry.closed.cancel();
                }
                wake(&mut entry.reader);
                wake(&mut entry.writer);
            }
        }
        Ok(())
    }

    fn admit(&mut self, lane: u32, header: &[u8]) -> Result<(), Violation> {
        if lane <= self.last_of_guest || !lane.is_multiple_of(2) {
            return Err(Violation("a lane out of order"));
        }
        self.last_of_guest = lane;
        let number = serde_json::from_slice(header).ok().map(|Arrival { listener }| listener);
        match number.and_then(|number| self.listeners.get_mut(&number)) {
            Some(listener) if listener.room > 0 => {
                listener.room -= 1;
                listener.arrivals.push_back(lane);
                wake(&mut listener.acceptor);
                self.add(lane, number);
            }
            _ => self.put(Kind::Close, lane, &[]),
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
        if entry.owed >= entry.window / 4 && entry.far == Far::Open {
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

    pub(super) fn closed(&self, lane: u32) -> CancellationToken {
        self.lanes.get(&lane).map(|entry| entry.closed.clone()).unwrap_or_default()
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
        if let Some(listener) = entry.listener.and_then(|number| self.listeners.get_mut(&number)) {
            listener.room += 1;
        }
        if entry.far != Far::Closed {
            self.put(Kind::Close, lane, &[]);
        }
    }
}
