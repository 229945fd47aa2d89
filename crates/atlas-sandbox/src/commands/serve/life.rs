//! How long the server lasts: until a signal, or as long as its command or its owner.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    future::pending,
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitCode, ExitStatus},
    time::Duration,
};

use rustix::{
    process::{Pid, Resource, Signal, getpgrp, getrlimit, kill_process, setrlimit},
    termios::tcgetpgrp,
};
use sandbox_server::Server;
use tokio::{
    process::{Child, Command},
    signal::unix::{self, SignalKind},
    sync::Notify,
};

use crate::failure::{Failure, Outcome};

pub(super) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        let interrupt = unix::signal(SignalKind::interrupt())?;
        Ok(Self { interrupt, terminate: unix::signal(SignalKind::terminate())? })
    }

    pub(super) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
        }
    }
}

/// An owner holds the other end of our stdin, which closes however it ends.
pub(super) async fn owner_has_gone(has_owner: bool) {
    if !has_owner {
        return pending().await;
    }
    let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await;
}

/// Each caller takes a descriptor, and the usual limit is 1,024.
fn allow_many_connections() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum.or(limit.current);
    let _ = setrlimit(Resource::Nofile, limit);
}

/// The first signal begins the drain, and a second cuts it short.
pub(super) async fn until_stopped(
    server: Server,
    mut signals: Signals,
    drain: Duration,
    has_owner: bool,
) -> Outcome {
    allow_many_connections();
    let signalled = Notify::new();
    let stop = async {
        tokio::select! {
            () = signalled.notified() => drain,
            () = owner_has_gone(has_owner) => Duration::ZERO,
        }
    };
    let second_signal = async {
        signals.next().await;
        signalled.notify_one();
        signals.next().await
    };
    tokio::select! {
        () = server.serve(stop) => Ok(ExitCode::SUCCESS),
        signal = second_signal => Err(Failure::signal(signal.as_raw())),
    }
}

/// The status is the command's, as a shell gives it.
pub(super) async fn with_command(
    server: Server,
    signals: Signals,
    program: &OsStr,
    arguments: &[OsString],
    variables: Vec<(&str, String)>,
) -> Outcome {
    let mut command = Command::new(program);
    command.args(arguments).envs(variables).envs(past_the_proxy(server.url()));
    let child = command.spawn().map_err(|error| {
        let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        Failure::new(
            code,
            format_args!("cannot run {}: {error}; check its name", program.display()),
        )
    })?;
    allow_many_connections();
    let mut ended = Ok(ExitStatus::default());
    let stop = async {
        ended = attend(child, signals).await;
        Duration::ZERO
    };
    server.serve(stop).await;
    let status = ended?;
    Ok((status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8).into())
}

/// Most clients would otherwise send their code and keys for us to the machine's HTTP proxy.
fn past_the_proxy(url: &str) -> Vec<(&'static str, String)> {
    let first_set = |names: &[&str]| {
        names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let proxy = first_set(&["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]);
    let host = url.strip_prefix("http://").and_then(|address| address.rsplit_once(':'));
    let (Some(_), Some((host, _))) = (proxy, host) else { return Vec::new() };
    let host = host.trim_matches(['[', ']']);
    let hosts = match first_set(&["no_proxy", "NO_PROXY"]) {
        Some(every) if every == "*" => every,
        Some(others) => format!("{others},{host}"),
        None => host.into(),
    };
    vec![("no_proxy", hosts.clone()), ("NO_PROXY", hosts)]
}

/// Passes signals on, so that the command ends in its own way, with the server still there.
async fn attend(mut child: Child, mut signals: Signals) -> io::Result<ExitStatus> {
    loop {
        let signal = tokio::select! {
            status = child.wait() => return status,
            signal = signals.next() => signal,
        };
        let has_it_too = signal == Signal::INT && is_in_the_foreground();
        if let Some(pid) =
            child.id().and_then(|id| Pid::from_raw(id as i32)).filter(|_| !has_it_too)
        {
            let _ = kill_process(pid, signal);
        }
    }
}

/// A terminal sends Ctrl-C to every process of that group.
fn is_in_the_foreground() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()))
}
