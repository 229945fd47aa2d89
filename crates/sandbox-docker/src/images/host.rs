//! The host's part in a build: its tools, and a few empty files. Nothing is installed on it.

use std::{collections::VecDeque, fs, path::PathBuf, process::Stdio, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::Command,
};

/// The last lines that a tool printed, which explain its failure.
#[derive(Debug, Default)]
pub(super) struct Tail(std::sync::Mutex<VecDeque<String>>);

impl Tail {
    pub(super) fn push(&self, line: &str) {
        let mut lines = crate::lock(&self.0);
        if !line.trim().is_empty() {
            lines.push_back(format!("  {:.300}", line.trim()));
        }
        if lines.len() > 10 {
            lines.pop_front();
        }
    }

    pub(super) fn after(&self, heading: &str) -> String {
        let lines = crate::lock(&self.0);
        [heading].into_iter().chain(lines.iter().map(String::as_str)).collect::<Vec<_>>().join("\n")
    }
}

/// Runs a tool, passes on what it prints, and returns its standard output.
pub(super) async fn run(
    command: &mut Command,
    say: &(impl Fn(&str) + Sync),
) -> Result<String, String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let command = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        command.kill_on_drop(true).spawn().map_err(|error| format!("{program}: {error}"))?;
    let tail = Tail::default();
    let hear = |line: &str| {
        tail.push(line);
        say(line);
    };
    let (output, _) =
        tokio::join!(read(child.stdout.take(), &hear), read(child.stderr.take(), &hear));
    match child.wait().await {
        Ok(status) if status.success() => Ok(output),
        _ => Err(tail.after(&format!("{program} failed"))),
    }
}

async fn read(stream: Option<impl AsyncRead + Unpin>, hear: &impl Fn(&str)) -> String {
    let mut text = String::new();
    let Some(mut lines) = stream.map(|stream| BufReader::new(stream).split(b'\n')) else {
        return text;
    };
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line);
        hear(&line);
        text.extend([&line, "\n"]);
    }
    text
}

/// A file in the temporary folder, which this user's processes share.
pub(super) fn open_own(name: &str, extension: &str) -> Option<fs::File> {
    fs::File::options().append(true).create(true).open(own_path(name, extension)).ok()
}

pub(super) fn own_path(name: &str, extension: &str) -> PathBuf {
    let user = rustix::process::getuid().as_raw();
    std::env::temp_dir().join(format!("atlas-sandbox-{name}-{user}.{extension}"))
}

/// Keeps two processes of one user from building at once. That would be safe, but twice the work.
pub(super) async fn build_lock(on_wait: impl FnOnce()) -> Option<fs::File> {
    let file = open_own("build", "lock")?;
    let mut on_wait = Some(on_wait);
    while let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
        if let Some(announce) = on_wait.take() {
            announce();
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Some(file)
}
