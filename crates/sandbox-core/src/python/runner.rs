//! Sets a container up as a runner: the PID 1 that runs one Python program at a time.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use serde_json::json;

use super::{
    bounds, exchange, preload,
    program::{Lifetime, Program},
};
use crate::{
    Error, ErrorKind, Limits, Request,
    api::{environment::Environment, limits::MB},
    backend::Scratch,
    link::container::{Hello, Role},
    schedule::{guest::Guest, launcher::Purpose},
};

/// A runner reads what it is sent as it comes, so a wide window costs it nothing.
const WINDOW: usize = 4 << 20;
const REHEARSAL: &str = "\
def f(x):
    return [y for y in x if y]
print(6 * 7)
{'a': f(INPUT['a'])}";

const VARIABLES: [(&str, &str); 9] = [
    ("HOME", "/tmp"),
    ("TMPDIR", "/tmp"),
    ("LANG", "C.UTF-8"),
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // Paths that an image may have set, which would break Python or slow it.
    ("PYTHONHOME", ""),
    ("PYTHONPYCACHEPREFIX", ""),
    ("MPLBACKEND", "Agg"),
    ("MPLCONFIGDIR", "/tmp/.cache/matplotlib"),
];
/// BLAS would size its pool by the host's cores, which may be more than the process limit.
const THREAD_VARIABLES: [&str; 3] = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"];

/// The value that every runner starts with.
pub(super) fn fixed_variable(name: &str) -> Option<&'static str> {
    VARIABLES.into_iter().find(|&(fixed, _)| fixed == name).map(|(_, value)| value)
}

fn threads(limits: &Limits) -> u64 {
    limits.cpus().ceil() as u64
}

/// What the engine is told to start Python with.
pub(crate) fn variables(limits: &Limits) -> Vec<(String, String)> {
    let fixed = VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let threads = THREAD_VARIABLES.map(|name| (name.to_owned(), threads(limits).to_string()));
    fixed.into_iter().chain(threads).collect()
}

#[derive(Debug)]
pub(crate) struct Runner {
    pub(crate) role: Role,
    /// The caller's variables, which the engine is not told.
    pub(crate) environment: Environment,
    pub(crate) reuse: bool,
    /// With a pool, every guest imports the image's own packages. They take long enough that a
    /// verdict would otherwise depend on which container a request was given.
    pub(crate) pooled: bool,
    /// The latest request was a submission. A rehearsal would help only the first of its tests, and
    /// the common imports would slow them all.
    pub(crate) is_judging: Arc<AtomicBool>,
    /// After this long without a word a guest exits, in case its host vanished silently.
    pub(crate) idle_limit: Duration,
}

impl Runner {
    fn expects_one_program(&self) -> bool {
        !self.reuse && !self.is_judging.load(Relaxed)
    }
}

#[async_trait]
impl Purpose for Runner {
    fn environment(&self, limits: &Limits) -> Vec<(String, String)> {
        variables(limits)
    }

    fn scratch(&self) -> Scratch {
        Scratch::NoExec
    }

    fn hello(&self, limits: &Limits, has_time: bool) -> Hello {
        // When containers are short, imports that code may not need would only make them shorter.
        let imports =
            if has_time && self.expects_one_program() { &preload::COMMON[..] } else { &[] };
        let settings = json!({
            "imports": imports,
            "import_own": self.pooled,
            "memory_bytes": limits.memory_mb() * MB,
            "cpus": limits.cpus(),
            "threads": threads(limits),
            "may_buffer": self.environment.get("PYTHONUNBUFFERED").is_none(),
            "bytes_out": limits.bytes_out(),
            "idle_s": self.idle_limit.as_secs(),
            "bounds": bounds::for_guest(),
        });
        Hello { role: self.role, window: WINDOW, environment: self.environment.clone(), settings }
    }

    /// Goes through a run of our own. After a fork, the first write to each page is a fault.
    async fn prepare(&self, guest: &mut Guest, has_time: bool) -> Result<(), Error> {
        if !has_time || !self.expects_one_program() {
            return Ok(());
        }
        let request = Request::new(REHEARSAL)
            .input(json!({"a": [1, 2.5, "b"]}))
            .timeout(Duration::from_secs(60))
            .cpu_limit(Duration::from_secs(60))
            .max_output_chars(1000);
        let program = Program::build(request, guest.limits, Lifetime::Rehearsal)?;
        let (result, _) = exchange::run(guest, &program, pending()).await;
        match result.error() {
            None => Ok(()),
            Some(error) => {
                let message = format!("a new container failed its first run ({error}); try again");
                Err(Error::new(ErrorKind::Unavailable, message))
            }
        }
    }
}
