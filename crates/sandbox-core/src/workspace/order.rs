//! What the host asks of a workspace. `guest/_atlas/workspace/init.py` has a handler for each.

use serde::Serialize;

use crate::api::environment::Environment;

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Program {
    Words {
        words: Vec<String>,
    },
    Script {
        script: String,
    },
    /// The guest's own command line, which then waits for a bundle and a hello.
    Context,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub(super) struct Terminal {
    pub(super) columns: u16,
    pub(super) rows: u16,
}

/// `stdin` and `outputs` are the numbers of lanes that were opened as streams.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Order<'a> {
    Spawn {
        program: &'a Program,
        folder: &'a str,
        env: &'a Environment,
        terminal: Option<Terminal>,
        timeout_ms: Option<u128>,
        is_foreground: bool,
        leads_session: bool,
        stdin: Option<u32>,
        outputs: [u32; 2],
    },
    Attach {
        pid: u32,
        outputs: [u32; 2],
    },
    Commands,
    Signal {
        pid: u32,
        number: i32,
    },
    Resize {
        pid: u32,
        columns: u16,
        rows: u16,
    },
    KillAll,
    Freeze,
    Thaw,
    Read {
        path: &'a str,
    },
    /// The contents follow, and count only once the lane is finished.
    Write {
        path: &'a str,
        mode: Option<u32>,
        modified_ns: Option<u128>,
    },
    List {
        path: &'a str,
    },
    Stat {
        path: &'a str,
    },
    MakeDir {
        path: &'a str,
    },
    Symlink {
        path: &'a str,
        target: &'a str,
    },
    Rename {
        path: &'a str,
        to: &'a str,
    },
    Remove {
        path: &'a str,
        with_contents: bool,
    },
    Connect {
        port: u16,
    },
    Listen {
        port: u16,
        /// The number that each connection's lane is to name, and how many may be open.
        listener: u64,
        most: usize,
    },
    /// Saves certificate authorities, with the image's own.
    Trust {
        path: &'a str,
        pem: &'a str,
    },
}

impl Order<'_> {
    /// What could not be done, for an error.
    pub(super) fn aim(&self) -> String {
        let quoted = |path: &str| format!("{:?}", crate::text::shorten(path, 200));
        match self {
            Self::Spawn { folder: ".", .. } => "start the command".into(),
            Self::Spawn { folder, .. } => format!("start the command in {}", quoted(folder)),
            Self::Attach { pid, .. } => format!("attach to the command {pid}"),
            Self::Commands => "list the commands".into(),
            Self::Signal { pid, .. } => format!("signal the command {pid}"),
            Self::Resize { pid, .. } => format!("resize the terminal of the command {pid}"),
            Self::KillAll => "kill every process".into(),
            Self::Freeze => "freeze the workspace".into(),
            Self::Thaw => "thaw the workspace".into(),
            Self::Read { path } => format!("read {}", quoted(path)),
            Self::Write { path, .. } => format!("write {}", quoted(path)),
            Self::List { path } => format!("list {}", quoted(path)),
            Self::Stat { path } => format!("examine {}", quoted(path)),
            Self::MakeDir { path } | Self::Symlink { path, .. } => format!("make {}", quoted(path)),
            Self::Rename { path, to } => format!("move {} to {}", quoted(path), quoted(to)),
            Self::Remove { path, .. } => format!("remove {}", quoted(path)),
            Self::Connect { port } => format!("connect to port {port}"),
            Self::Listen { port, .. } => format!("listen on port {port}"),
            Self::Trust { .. } => "save the certificate authorities".into(),
        }
    }
}
