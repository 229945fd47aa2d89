//! The rules of lanes, against a guest that is a few bytes.

use std::{io::Cursor, time::Duration};

use bytes::BytesMut;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    cause::Cause,
    connection::Link,
    frame::{self, GREETING, HEADER, Kind, MAX_PAYLOAD},
};

const WINDOW: usize = 4 * MAX_PAYLOAD;

fn frame(kind: Kind, lane: u32, payload: &[u8]) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    frame::put(&mut bytes, kind, lane, payload);
    bytes.into()
}

fn open(lane: u32) -> Vec<u8> {
    open_to(1, lane)
}

fn open_to(listener: u64, lane: u32) -> Vec<u8> {
    frame(Kind::Open, lane, format!(r#"{{"listener": {listener}}}"#).as_bytes())
}

fn data(lane: u32) -> Vec<u8> {
    frame(Kind::Part(b'b'), lane, &[0; MAX_PAYLOAD])
}

/// Feeds frames to a host that has lane 1 open and reads no lane, and gives its complaint.
async fn complaint(frames: impl IntoIterator<Item = Vec<u8>>) -> String {
    let said: Vec<_> = GREETING.iter().copied().chain(frames.into_iter().flatten()).collect();
    let (to_guest, _unread) = duplex(1);
    let link =
        Link::new(Cursor::new(said), to_guest, BytesMut::new(), WINDOW, CancellationToken::new());
    let (mut held, mut acceptor) = (vec![link.open(&())], link.lanes.listen(1));
    loop {
        match acceptor.accept().await {
            Ok(lane) => held.push(lane),
            Err(cause) => return cause.to_string(),
        }
    }
}

#[tokio::test]
async fn a_guest_that_breaks_the_rules_is_cut_off() {
    assert!(complaint([b"b\0\0\0\x01\xff\xff\xff\xff".to_vec()]).await.contains("oversized"));
    assert!(complaint(vec![data(1); 20]).await.contains("credit"));
    assert!(complaint([open(2)].into_iter().chain(vec![data(2); 20])).await.contains("credit"));
    assert!(complaint(vec![frame(Kind::Part(b'b'), 1, &[]); 30_000]).await.contains("credit"));
    assert!(complaint([open(2), open(2)]).await.contains("out of order"));
    assert!(complaint([open(3)]).await.contains("out of order"));
    assert!(complaint([frame(Kind::Finish, 1, &[]), data(1)]).await.contains("out of order"));
    assert!(complaint([frame(Kind::Credit, 1, &[0, 0, 0, 1])]).await.contains("malformed"));
    assert!(complaint([vec![9; HEADER]]).await.contains("malformed"));
    assert!(complaint((1..200_000).map(|n| open(2 * n))).await.contains("flood"));
    // Past the cap a lane is not opened, so what is sent on it is not kept.
    let over = [2, 4, 6].map(open).into_iter().chain(vec![data(6); 20]);
    assert!(complaint(over).await.contains("connection dropped"));
}

async fn connected() -> (Link, DuplexStream) {
    let (near, mut guest) = duplex(100 * MAX_PAYLOAD);
    let (from_guest, to_guest) = tokio::io::split(near);
    guest.write_all(GREETING).await.unwrap();
    (Link::new(from_guest, to_guest, BytesMut::new(), WINDOW, CancellationToken::new()), guest)
}

#[tokio::test(start_paused = true)]
async fn a_lane_without_credit_waits_and_holds_up_no_other() {
    let (link, mut guest) = connected().await;
    let (mut stuck, mut free) = (link.open(&()), link.open(&()));
    let (full, minute) = ([0; MAX_PAYLOAD], Duration::from_secs(60));
    for _ in 0..3 {
        stuck.send(b'b', &full).await.unwrap();
    }
    assert!(timeout(minute, stuck.send(b'b', &full)).await.is_err());
    free.send(b'b', &full).await.unwrap();
    guest.write_all(&frame(Kind::Credit, 1, &[0, 1, 0, 0])).await.unwrap();
    timeout(minute, stuck.send(b'b', &full)).await.unwrap().unwrap();
}

#[tokio::test]
async fn each_direction_ends_by_itself_and_what_arrived_outlives_the_link() {
    let (link, mut guest) = connected().await;
    let (mut first, mut second) = (link.open(&1), link.open(&2));
    first.shutdown().await.unwrap();
    let expected =
        [frame(Kind::Open, 1, b"1"), frame(Kind::Open, 3, b"2"), frame(Kind::Finish, 1, &[])];
    let mut heard = vec![0; expected.concat().len()];
    guest.read_exact(&mut heard).await.unwrap();
    assert_eq!(heard, expected.concat());

    let part = |lane| frame(Kind::Part(b'b'), lane, b"late");
    guest.write_all(&[part(1), frame(Kind::Finish, 1, &[]), part(3)].concat()).await.unwrap();
    drop(guest);
    assert_eq!(link.lanes.listen(1).accept().await.unwrap_err(), Cause::Disconnected);
    let mut text = String::new();
    first.read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "late");
    assert_eq!(second.receive().await, Ok(Some((b'b', "late".into()))));
    assert_eq!(second.receive().await, Err(Cause::Disconnected));
}

#[tokio::test]
async fn a_lane_reaches_only_its_own_listener_and_only_while_that_lasts() {
    let (link, mut guest) = connected().await;
    let [gone, mut second, mut third] = [1; 3].map(|most| link.lanes.listen(most));
    drop(gone);
    let opened = [open_to(1, 2), open_to(3, 4), open_to(3, 6), open_to(3, 8)];
    let late = [frame(Kind::Open, 10, b"2"), open_to(2, 12)];
    guest.write_all(&[opened.concat(), late.concat()].concat()).await.unwrap();
    let accepted = (second.accept().await.unwrap(), third.accept().await.unwrap());
    assert_eq!((accepted.0.number(), accepted.1.number()), (12, 4));
    let refused = [2, 8, 10].map(|lane| frame(Kind::Close, lane, &[])).concat();
    let mut heard = vec![0; refused.len()];
    guest.read_exact(&mut heard).await.unwrap();
    assert_eq!(heard, refused);
}
