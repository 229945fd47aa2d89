//! Any bytes from a workspace go to its calls, and to lanes that are read, written, left unread and
//! dropped. Each must end, and none may give more than the guest said.

use std::time::Duration;

use sandbox_core::workspace::{Command, Lane, Workspace};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    task::JoinSet,
    time::timeout,
};

use crate::{block_on, replay::Replay};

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

/// Uses each kind of call once. The guest's bytes come when all of them are waiting.
async fn call_everything(workspace: Workspace) -> u64 {
    let fs = workspace.fs();
    let command = Command::new(["any"]).timeout(Duration::from_secs(1));
    let (output, file, ..) =
        tokio::join!(workspace.exec(command), fs.read("a"), fs.list("."), workspace.commands());
    let printed = output.map_or(0, |output| output.stdout().len() + output.stderr().len());
    (printed + file.map_or(0, |file| file.len())) as u64
}

pub fn check(bytes: &[u8]) {
    block_on(async {
        let workspace = Workspace::builder().start(&Replay(bytes.into())).await.unwrap();
        let mut users = JoinSet::new();
        users.spawn(call_everything(workspace.clone()));
        let all = async {
            if let Ok(mut listener) = workspace.listen(1).await {
                while let Ok(lane) = listener.accept().await {
                    users.spawn(use_lane(lane, users.len()));
                }
            }
            users.join_all().await
        };
        let read = timeout(Duration::from_secs(200), all).await.expect("a call hangs");
        assert!(read.iter().sum::<u64>() <= bytes.len() as u64);
        workspace.close().await;
    });
}
