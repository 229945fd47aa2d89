//! A second process that outlives this one.
//!
//! A running container ends when its owner's connection drops. One that was created and not yet
//! started has no such tie, so the janitor waits on a pipe from us, and sweeps when that closes,
//! however we ended. The engine may finish creating one long after that, so we also tell the
//! janitor of each launch, and it keeps sweeping if any was left unfinished.
//!
//! A pod ends by itself, but holds its quota for a moment and stays listed, so it is swept too.

use std::{
    env,
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    process::{ChildStdin, Command, ExitCode, Stdio},
    sync::Arc,
    time::Duration,
};

use sandbox_core::{Error, ErrorKind};
use sandbox_docker::Docker;
use sandbox_kubernetes::Kubernetes;

const ARGUMENT: &str = "--janitor";
const OF_A_CLUSTER: &str = "kubernetes";
const PAUSES_MS: [u64; 3] = [20, 400, 1200];
const LAUNCH_BEGUN: u8 = b'+';
const LAUNCH_ENDED: u8 = b'-';
const DISMISSED: u8 = b'\n';
/// For how many seconds a container may still appear. After that, a later command's sweep finds it.
const SLOWEST_CREATE_S: usize = 120;

/// Without a process behind it, the next command's sweep does the job.
#[derive(Debug, Clone)]
pub(crate) struct Janitor(Arc<Option<ChildStdin>>);

impl Janitor {
    pub(crate) fn for_docker() -> Self {
        Self::hire([])
    }

    pub(crate) fn for_cluster(namespace: Option<&str>) -> Self {
        Self::hire([OF_A_CLUSTER].into_iter().chain(namespace))
    }

    fn hire<'a>(place: impl IntoIterator<Item = &'a str>) -> Self {
        let spawn = |program| {
            let mut command = Command::new(program);
            command.arg(ARGUMENT).args(place);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            // In a group of its own, it is spared by a signal that is sent to ours.
            command.process_group(0).spawn().ok()?.stdin
        };
        Self(Arc::new(env::current_exe().ok().and_then(spawn)))
    }

    pub(crate) fn dismiss(&self) {
        self.tell(DISMISSED);
    }

    pub(crate) async fn attend<T>(
        &self,
        launch: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.tell(LAUNCH_BEGUN);
        let launched = launch.await;
        // An engine that did not answer may still be at work.
        if !launched.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable) {
            self.tell(LAUNCH_ENDED);
        }
        launched
    }

    fn tell(&self, news: u8) {
        if let Some(mut pipe) = Option::as_ref(&self.0) {
            let _ = pipe.write_all(&[news]);
        }
    }
}

pub(crate) fn is_this_process() -> bool {
    env::args_os().nth(1).is_some_and(|argument| argument == ARGUMENT)
}

pub(crate) fn serve() -> ExitCode {
    let mut unfinished = 0_i64;
    for news in io::stdin().lock().bytes().map_while(Result::ok) {
        match news {
            LAUNCH_BEGUN => unfinished += 1,
            LAUNCH_ENDED => unfinished -= 1,
            _ => return ExitCode::SUCCESS,
        }
    }
    let sweep = async {
        let mut place = env::args().skip(2);
        match place.next() {
            Some(_) => sweep_cluster(place.next()).await,
            None => sweep_docker(unfinished > 0).await,
        }
    };
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) if runtime.block_on(sweep).is_ok() => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

async fn sweep_docker(lingers: bool) -> Result<(), Error> {
    let docker = Docker::connect().await?;
    let lingering = std::iter::repeat_n(1000, if lingers { SLOWEST_CREATE_S } else { 0 });
    for pause in PAUSES_MS.into_iter().chain(lingering) {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let _ = docker.sweep().await;
    }
    Ok(())
}

async fn sweep_cluster(namespace: Option<String>) -> Result<(), Error> {
    let mut builder = Kubernetes::builder();
    if let Some(namespace) = namespace {
        builder = builder.namespace(namespace);
    }
    let cluster = builder.connect().await?;
    for pause in PAUSES_MS {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let _ = cluster.sweep().await;
    }
    Ok(())
}
