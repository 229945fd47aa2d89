//! Runs the real binary.

use std::{env, ffi::OsStr, path::PathBuf, process::Stdio, sync::LazyLock};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use crate::engine::Containers;

/// For code that computes for a second or more, which other tests can slow tenfold. A test of the
/// time limit sets its own.
pub const AMPLE_TIME: [&str; 2] = ["--timeout", "60"];

/// A program of the workspace, such as `atlas-sandbox` or `examples/quickstart`.
pub fn program(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = env::current_exe().unwrap().parent().unwrap().to_owned();
        if !folder.ends_with("deps") {
            return folder;
        }
        // Cargo does not build one package's programs for another's tests.
        let mut build = std::process::Command::new(env!("CARGO"));
        for (name, _) in env::vars()
            .filter(|(n, _)| n.starts_with("CARGO_PKG") || n.starts_with("CARGO_MANIFEST"))
        {
            build.env_remove(name);
        }
        build.args(["build", "--quiet", "--workspace", "--bins", "--examples"]);
        build.args(cfg!(not(debug_assertions)).then_some("--release"));
        assert!(build.current_dir(crate::path("")).status().unwrap().success());
        folder.parent().unwrap().to_owned()
    });
    FOLDER.join(name)
}

pub fn command(name: &str, arguments: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(program(name));
    command.args(arguments);
    piped(command)
}

/// A script in `tests/peers`.
pub fn peer(python: &str, script: &str) -> Command {
    let mut command = Command::new(python);
    command.arg(crate::path("tests/peers").join(script));
    piped(command)
}

fn piped(mut command: Command) -> Command {
    command.env_remove("ATLAS_SANDBOX_IMAGE").env_remove("OPENAI_API_KEY");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

pub fn atlas(arguments: &[&str]) -> Command {
    command("atlas-sandbox", arguments)
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub pid: u32,
}

impl Finished {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    /// Expects the exit status, a message with each of the phrases, and no container left.
    pub async fn refused(self, code: i32, phrases: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:#?}");
        assert!(
            phrases.iter().all(|phrase| self.stderr.contains(phrase)),
            "{phrases:?}: {self:#?}"
        );
        Containers::of_process(self.pid).gone_within(10).await;
    }
}

pub async fn finish(command: &mut Command, input: impl AsRef<[u8]>) -> Finished {
    let mut child = command.spawn().unwrap();
    let (pid, mut stdin) = (child.id().unwrap(), child.stdin.take().unwrap());
    let write = async move { drop(stdin.write_all(input.as_ref()).await) };
    let ((), output) = tokio::join!(write, child.wait_with_output());
    let output = output.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished {
        code: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
        pid,
    }
}

pub async fn run(arguments: &[&str]) -> Finished {
    finish(&mut atlas(arguments), "").await
}

/// A command that is spoken to while it runs.
pub struct Live {
    pub child: Child,
    pub stdin: ChildStdin,
    pub lines: Lines<BufReader<ChildStdout>>,
    pub containers: Containers,
}

impl Live {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let containers = Containers::of_process(child.id().unwrap());
        Self { stdin: child.stdin.take().unwrap(), lines, containers, child }
    }

    pub async fn send(&mut self, request: &Value) {
        self.stdin.write_all(format!("{request}\n").as_bytes()).await.unwrap();
    }

    /// Sends that much text, with no end of line.
    pub async fn send_megabytes(&mut self, count: usize) {
        let megabyte = vec![b'x'; 1 << 20];
        for _ in 0..count {
            self.stdin.write_all(&megabyte).await.unwrap();
        }
    }

    pub async fn line(&mut self) -> String {
        self.lines.next_line().await.unwrap().expect("the command ended")
    }

    pub async fn ask(&mut self, request: &Value) -> Value {
        self.send(request).await;
        serde_json::from_str(&self.line().await).unwrap()
    }

    pub async fn signal(&self, name: &str) {
        signal(&self.child, name).await;
    }
}

pub async fn signal(child: &Child, name: &str) {
    let kill = format!("kill -s {name} {}", child.id().unwrap());
    assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
}
