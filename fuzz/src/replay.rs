//! A backend whose guest boots soundly, and then says the fuzzer's bytes.

use sandbox_core::{
    Backend, Error,
    backend::{Launch, Process},
};
use tokio::io::{AsyncWriteExt, duplex, sink};

use crate::wire::{Harmless, boot};

#[derive(Debug)]
pub struct Replay(pub Vec<u8>);

#[async_trait::async_trait]
impl Backend for Replay {
    async fn launch(&self, launch: &Launch) -> Result<Process, Error> {
        let ((mut say, stdout), boot, bytes) = (duplex(4096), boot(launch), self.0.clone());
        tokio::spawn(async move {
            say.write_all(&boot).await?;
            // The clock is paused, so this ends once the host has opened its lanes and is waiting.
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            say.write_all(&bytes).await
        });
        Ok(Process::new(sink(), stdout, Harmless))
    }

    fn cpus(&self) -> usize {
        1
    }
}
