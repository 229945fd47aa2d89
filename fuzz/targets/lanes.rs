//! Any bytes from a guest go to lanes that are read, written, left unread and dropped. Every lane
//! must end, and none may give more than the guest said.
#![no_main]

mod replay;

use std::time::Duration;

use replay::{Replay, block_on};
use sandbox_core::{
    Image, Limits,
    workspace::{Lane, Relay},
};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    task::JoinSet,
    time::timeout,
};

/// Gives how much it read.
async fn use_lane(mut lane: Lane, way: usize) -> u64 {
    match way % 5 {
        0 => {
            let (mut reader, mut writer) = io::split(lane);
            return io::copy(&mut reader, &mut writer).await.unwrap_or(0);
        }
        1 => {
            let _ = lane.shutdown().await;
            return io::copy(&mut lane, &mut io::sink()).await.unwrap_or(0);
        }
        // More than a window, so this goes on only as the guest gives credit.
        2 => drop(io::copy(&mut io::repeat(0).take(300_000), &mut lane).await),
        3 => lane.hung_up().await,
        _ => {}
    }
    0
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    block_on(async {
        let backend = Replay(bytes.into());
        let relay = Relay::start(&backend, Image::named("none"), Limits::default(), &[]);
        let mut relay = relay.await.unwrap();
        let mut users = JoinSet::new();
        for way in 0..2 {
            users.spawn(use_lane(relay.spawn(&["any"]), way));
        }
        let all = async {
            while let Ok(lane) = relay.accept().await {
                users.spawn(use_lane(lane, users.len()));
            }
            users.join_all().await
        };
        let read = timeout(Duration::from_secs(60), all).await.expect("a lane hangs");
        assert!(read.iter().sum::<u64>() <= bytes.len() as u64);
        relay.close().await;
    });
});
