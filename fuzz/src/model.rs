//! A backend whose guests keep to the protocol. Their files are a map, and their programs do nothing.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    sync::{Arc, Mutex, MutexGuard},
};

use sandbox_core::{
    Backend, Error,
    backend::{Launch, Process},
};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use crate::wire::{Harmless, boot, frame};

const OPEN: u8 = 0;
const FINISH: u8 = 2;
const CLOSE: u8 = 3;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Node {
    File { contents: Vec<u8>, is_executable: bool },
    Link(String),
}

/// By path. A folder exists while something is in it.
pub type Tree = BTreeMap<String, Node>;

#[derive(Debug, Default)]
pub struct State {
    pub tree: Tree,
    /// Runs, and orders to a workspace.
    pub work_done: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Model(Arc<Mutex<State>>);

fn status(name: &str, node: Option<&Node>) -> Value {
    let (mode, size, target) = match node {
        Some(Node::File { contents, is_executable: true }) => (0o100_755, contents.len(), None),
        Some(Node::File { contents, .. }) => (0o100_644, contents.len(), None),
        Some(Node::Link(target)) => (0o120_777, target.len(), Some(target)),
        None => (0o40_755, 0, None),
    };
    let inode = BuildHasherDefault::<DefaultHasher>::default().hash_one(node);
    json!({"name": name, "mode": mode, "size": size, "inode": inode, "modified_ns": 0,
        "changed_ns": 0, "target": target})
}

async fn sized(from: &mut DuplexStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; from.read_u32().await? as usize];
    from.read_exact(&mut bytes).await.map(|_| bytes)
}

impl Model {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    async fn serve(self, mut hear: DuplexStream, mut say: DuplexStream) -> io::Result<()> {
        let _bundle = sized(&mut hear).await?;
        let mut writes = HashMap::<u32, (Value, Vec<u8>)>::new();
        loop {
            let (kind, lane) = (hear.read_u8().await?, hear.read_u32().await?);
            let payload = sized(&mut hear).await?;
            let json = || serde_json::from_slice::<Value>(&payload).unwrap_or_default();
            let answer = match (kind, writes.get_mut(&lane)) {
                (OPEN, _) if lane > 1 => self.answer_runner(lane, &json()),
                (b'q', _) if json()["type"] == "write" => {
                    writes.insert(lane, (json(), Vec::new()));
                    continue;
                }
                (b'q', _) => self.answer_order(lane, &json(), Vec::new()),
                (b'b', Some((_, contents))) => {
                    contents.extend(payload);
                    continue;
                }
                (FINISH, Some((order, contents))) => {
                    self.answer_order(lane, order, contents.clone())
                }
                _ => continue,
            };
            say.write_all(&answer).await?;
        }
    }

    fn answer_runner(&self, lane: u32, header: &Value) -> Vec<u8> {
        let (letter, reply) = match header["type"].as_str().unwrap_or_default() {
            "order" | "stream" => return Vec::new(),
            "ping" => return frame(CLOSE, lane, ""),
            "describe" => (b'b', json!({"python": "3", "packages": {}})),
            _ => (b'z', json!({"started": true, "exit_code": 0, "wait_status": 0})),
        };
        self.state().work_done += 1;
        [frame(letter, lane, reply.to_string()), frame(CLOSE, lane, "")].concat()
    }

    fn answer_order(&self, lane: u32, order: &Value, contents: Vec<u8>) -> Vec<u8> {
        let State { tree, work_done } = &mut *self.state();
        *work_done += 1;
        let path = order["path"].as_str().unwrap_or_default();
        let reply = |fields: Value| frame(b'r', lane, fields.to_string());
        let mut make = |node: Node| {
            let made = vec![reply(status(path, Some(&node)))];
            tree.insert(path.into(), node);
            made
        };
        let mut frames = match order["type"].as_str().unwrap_or_default() {
            "write" => {
                let is_executable = order["mode"].as_u64().is_some_and(|mode| mode & 0o100 > 0);
                make(Node::File { contents, is_executable })
            }
            "symlink" => make(Node::Link(order["target"].as_str().unwrap().into())),
            "stat" => vec![reply(status(path, tree.get(path)))],
            "read" => match tree.get(path) {
                Some(Node::File { contents, .. }) => {
                    let pieces = contents.chunks(1 << 16).map(|piece| frame(b'b', lane, piece));
                    let size = reply(json!({"size": contents.len()}));
                    [size].into_iter().chain(pieces).chain([reply(json!({}))]).collect()
                }
                _ => vec![frame(b'x', lane, r#"{"errno": 2}"#)],
            },
            "list" => {
                let entries = entries_of(tree, path.strip_prefix("./").unwrap_or(path));
                let item = |(name, node)| frame(b'n', lane, status(name, node).to_string());
                entries.into_iter().map(item).chain([reply(json!({}))]).collect()
            }
            "spawn" => {
                let exit = json!({"wait_status": 0, "timed_out": false, "duration_us": 1,
                    "out_of_memory": false, "out_of_processes": false, "full_folders": []});
                let outputs = order["outputs"].as_array().unwrap().iter();
                let ends = outputs.map(|lane| frame(CLOSE, lane.as_u64().unwrap() as u32, ""));
                let replies = [json!({"pid": 2, "positions": [0, 0]}), exit].map(reply);
                replies.into_iter().chain(ends).collect()
            }
            _ => vec![reply(json!({}))],
        };
        frames.push(frame(CLOSE, lane, ""));
        frames.concat()
    }
}

/// A folder is `None`.
fn entries_of<'a>(tree: &'a Tree, prefix: &str) -> BTreeMap<&'a str, Option<&'a Node>> {
    let entry = |(path, node): (&'a String, _)| {
        let rest = path.strip_prefix(prefix)?;
        Some(rest.split_once('/').map_or((rest, Some(node)), |(folder, _)| (folder, None)))
    };
    tree.iter().filter_map(entry).collect()
}

#[async_trait::async_trait]
impl Backend for Model {
    async fn launch(&self, launch: &Launch) -> Result<Process, Error> {
        let ((stdin, hear), (mut say, stdout)) = (duplex(1 << 20), duplex(1 << 20));
        let (guest, boot) = (self.clone(), boot(launch));
        tokio::spawn(async move {
            say.write_all(&boot).await?;
            guest.serve(hear, say).await
        });
        Ok(Process::new(stdin, stdout, Harmless))
    }

    fn cpus(&self) -> usize {
        1
    }
}
