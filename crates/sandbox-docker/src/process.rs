//! One container, from create to remove.
//!
//! Clean-up comes in layers. When the streams close, the process exits and the engine removes its
//! container, unless it is Podman. Dropping the handle removes it by force. A launch that is cut
//! short is undone by a [`CreateGuard`]. What survives all that, the sweep finds.

use std::{
    io,
    pin::pin,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use async_trait::async_trait;
use bollard::{container::LogOutput, models::ContainerCreateBody};
use futures_util::{StreamExt, future::ready};
use sandbox_core::{
    Message, Setting,
    backend::{Control, Ending, Launch, Process},
};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::io::StreamReader;

use crate::{client::Client, engine::Engine, error::Fault, guards, lock};

const STDERR_KEPT: usize = 4096;

pub(crate) async fn start(
    client: &Client,
    engine: &Engine,
    settings: ContainerCreateBody,
    launch: &Launch,
) -> Result<Process, Fault> {
    let config = settings.host_config.as_ref();
    let asked = config.and_then(|config| config.runtime.as_deref());
    let runtime_name = engine.runtime(asked).to_owned();
    let shares_kernel = guards::shares_kernel(&runtime_name);
    let removes_itself = config.is_some_and(|config| config.auto_remove == Some(true));
    if !shares_kernel {
        guards::take_its_word(engine)?;
    }
    // The name is ours before the container exists, so it can be removed whatever the reply.
    let name = format!("atlas-sandbox-{:016x}", fastrand::u64(..));
    let guard = CreateGuard::new(client.clone(), name.clone());
    let started = async {
        let warnings = client.create(&name, settings).await?;
        let discarded = warnings.iter().find_map(|warning| guards::disowned_by(warning));
        if let Some(guard) = discarded.filter(|_| !shares_kernel) {
            return Err(guards::unenforceable(engine, guard));
        }
        // Starting is most of a container's cost.
        if launch.is_withdrawn() {
            return Err(Fault::Withdrawn);
        }
        let streams = client.attach(&name).await?;
        client.start(&name).await.map(|()| streams)
    };
    let streams = match started.await {
        Ok(streams) => streams,
        Err(fault @ (Fault::Unreachable { .. } | Fault::Slow { .. })) => return Err(fault),
        Err(fault) => {
            if client.remove(&name).await.is_ok() {
                guard.dismiss();
            }
            return Err(explained(fault, engine, launch));
        }
    };
    guard.dismiss();
    tracing::debug!(name, image = %launch.image, "started a container");

    let stderr = Arc::new(Mutex::new(Vec::new()));
    let runtime = Handle::current();
    let control = Container {
        client: client.clone(),
        name,
        stderr: stderr.clone(),
        shares_kernel,
        removes_itself,
        runtime,
        removed: false,
    };
    let stdout = streams.output.filter_map(move |chunk| {
        ready(match chunk {
            Ok(LogOutput::StdOut { message }) => Some(Ok(message)),
            Ok(LogOutput::StdErr { message }) => {
                let mut tail = lock(&stderr);
                tail.extend_from_slice(&message);
                let excess = tail.len().saturating_sub(STDERR_KEPT);
                tail.drain(..excess);
                None
            }
            Ok(_) => None,
            Err(error) => Some(Err(io::Error::other(error))),
        })
    });
    let mut process = Process::new(streams.input, StreamReader::new(stdout), control);
    process.confinement = guards::confinement(engine, &runtime_name, process.confinement);
    Ok(process)
}

fn explained(fault: Fault, engine: &Engine, launch: &Launch) -> Fault {
    let Fault::Refused { message, .. } = &fault else { return fault };
    let says = |words| message.to_lowercase().contains(words);
    // crun puts the program's name between the two.
    if says("executable file") && says("not found") {
        Fault::NoProgram(launch.command.first().cloned().unwrap_or_default())
    } else if says("runtime specified") || says("invalid runtime name") {
        let advice = "; `docker info` lists the names that {} takes";
        Fault::invalid(Message::from(message.as_str()).advise(advice, [Setting::RUNTIME]))
    } else if let Some(guard) = guards::disowned_by(message) {
        guards::unenforceable(engine, guard)
    } else {
        fault
    }
}

/// Removes a container, through a passing fault. With `may_appear`, the engine may still be
/// working on the request that creates it.
async fn remove(client: &Client, name: &str, may_appear: bool) {
    for pause in [50, 100, 200, 400, 800, 1600] {
        match timeout(Duration::from_secs(10), client.remove(name)).await {
            Ok(Ok(found)) if found || !may_appear => return,
            Err(_) if pause > 50 => break,
            _ => sleep(Duration::from_millis(pause)).await,
        }
    }
    tracing::debug!(name, "the engine did not confirm that a container is gone");
}

/// Removes a container that was created and never started, which nothing else would end.
///
/// That happens most when `main` returns while a warm container is on its way. The runtime then
/// runs no more tasks, but it does wait for its blocking threads, so this is one of those.
struct CreateGuard(mpsc::Sender<()>);

impl CreateGuard {
    fn new(client: Client, name: String) -> Self {
        let (dismiss, dismissed) = mpsc::channel();
        tokio::task::spawn_blocking(move || {
            if dismissed.recv().is_err()
                && let Ok(own) = tokio::runtime::Builder::new_current_thread().enable_all().build()
            {
                own.block_on(remove(&client, &name, true));
            }
        });
        Self(dismiss)
    }

    fn dismiss(self) {
        let _ = self.0.send(());
    }
}

struct Container {
    client: Client,
    name: String,
    stderr: Arc<Mutex<Vec<u8>>>,
    shares_kernel: bool,
    removes_itself: bool,
    runtime: Handle,
    removed: bool,
}

#[async_trait]
impl Control for Container {
    async fn kill(&mut self) {
        // Killing a container that is exiting anyway costs the engine a run of its runtime.
        let exit = timeout(Duration::from_secs(1), self.client.until_removed(&self.name));
        if !(self.removes_itself && matches!(exit.await, Ok(Ok(())))) {
            remove(&self.client, &self.name, false).await;
        }
        tracing::debug!(name = self.name, "removed a container");
        self.removed = true;
    }

    /// Reads the engine's events, because the container may be removed before it can be inspected.
    async fn ending(&self) -> Ending {
        let mut ending = Ending::default();
        let (mut oom_at, mut died_at) = (None, None);
        let mut was_told_to_end = false;
        let deadline = Instant::now() + Duration::from_secs(2);
        let mut events = pin!(self.client.events(&self.name));
        while let Ok(Some(Ok(event))) = timeout_at(deadline, events.next()).await {
            match event.action.as_deref() {
                Some("oom") => oom_at = event.time,
                Some("die") => {
                    let attributes = event.actor.and_then(|actor| actor.attributes);
                    ending.exit_code = attributes.and_then(|all| all.get("exitCode")?.parse().ok());
                    died_at = event.time;
                    if !self.removes_itself {
                        // Podman has no `oom` event.
                        let was_short = self.client.was_short_of_memory(&self.name).await;
                        oom_at = died_at.filter(|_| was_short);
                        break;
                    }
                }
                // Whoever asked the engine to kill it, it was not the kernel.
                Some("kill") if died_at.is_none() => was_told_to_end = true,
                Some("destroy") => break,
                _ => {}
            }
        }
        // There is an `oom` event for a child too, and that may have been long before.
        ending.out_of_memory = ending.exit_code == Some(137)
            && !was_told_to_end
            && oom_at.zip(died_at).is_some_and(|(oom, died)| died - oom <= 2);
        ending.stderr = String::from_utf8_lossy(&lock(&self.stderr)).into_owned();
        ending
    }

    fn shares_kernel(&self) -> bool {
        self.shares_kernel
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if !self.removed {
            let (client, name) = (self.client.clone(), self.name.clone());
            self.runtime.spawn(async move { remove(&client, &name, false).await });
        }
    }
}
