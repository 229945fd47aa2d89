//! Reads a command's output to its end, which a process that it left behind may put off for ever.

use std::{future::pending, time::Duration};

use sandbox_core::workspace::{Child, ChildOutput};
use tokio::{io::AsyncReadExt, time::sleep};

/// Such a process is followed until it has been silent for this long.
const LINGER: Duration = Duration::from_secs(1);
pub(super) const PIECE: usize = 64 << 10;

/// Gives 0 at the end. `stream` is 0 for stdout, and 1 for stderr.
pub(super) async fn read(
    child: &Child,
    stream: usize,
    output: &mut ChildOutput,
    buffer: &mut [u8],
) -> usize {
    let position = output.position();
    let given_up = async {
        match child.wait().await {
            Ok(exit) if position < exit.printed()[stream] => pending().await,
            _ => sleep(LINGER).await,
        }
    };
    // If the workspace is lost, the exit says so.
    tokio::select! {
        biased;
        read = output.read(buffer) => read.unwrap_or(0),
        () = given_up => 0,
    }
}
