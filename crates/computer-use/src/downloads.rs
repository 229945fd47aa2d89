//! Brings what pages download out of the container, or says why not.

use std::{
    collections::{HashMap, VecDeque},
    future::ready,
    io::Write,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_tools::quoted;
use playwright_rs::protocol::CDPSession;
use sandbox_core::{Message, OutDir, Setting, Workspace};
use serde_json::{Value, json};
use tokio::{
    io::AsyncReadExt,
    sync::{mpsc, watch},
};

use crate::{fault::Result, inbox::Inbox, lock};

const FOLDER: &str = "/tmp/downloads";
const MAX_FILE_MB: u64 = 100;
const MAX_TOTAL_MB: u64 = 1000;
const MAX_FILES: usize = 200;
/// How long a look at the screen waits for the downloads under way.
const WAIT_TIME: Duration = Duration::from_secs(10);

/// The name of each download under way, by Chromium's id.
type Running = HashMap<String, String>;

pub(crate) struct Downloads {
    running: watch::Receiver<Running>,
    /// A download that never ends holds up one look, and not all.
    overdue: Mutex<Vec<String>>,
    inbox: Arc<Inbox>,
}

struct Saver {
    session: CDPSession,
    context: Value,
    workspace: Workspace,
    out: Option<OutDir>,
    inbox: Arc<Inbox>,
    running: watch::Sender<Running>,
    /// Each event is handled in a task of its own, so an end may be heard before its beginning.
    early_ends: VecDeque<Event>,
    files: usize,
    bytes: u64,
}

impl Downloads {
    /// `session` is the browser's own, which also hears of a download whose tab never appears.
    /// Gives the work of saving too, which must run for as long as the browser does.
    pub(crate) async fn watch(
        session: CDPSession,
        context: Value,
        workspace: Workspace,
        out: Option<OutDir>,
        inbox: Arc<Inbox>,
    ) -> Result<(Self, impl Future<Output = ()> + use<>)> {
        let (events, mut heard) = mpsc::channel(1024);
        for name in ["Browser.downloadWillBegin", "Browser.downloadProgress"] {
            let events = events.clone();
            session.on(name, move |event| {
                let fields = ["guid", "state", "suggestedFilename"];
                let [id, state, name] =
                    fields.map(|field| format!("{:.8192}", event[field].as_str().unwrap_or("")));
                let sizes = ["totalBytes", "receivedBytes"].map(|size| event[size].as_f64());
                let bytes = sizes.into_iter().flatten().fold(0.0, f64::max) as u64;
                let _ = events.try_send(Event { id, state, name, bytes });
                ready(Ok(()))
            });
        }
        let behaviour = json!({
            "behavior": if out.is_some() { "allowAndName" } else { "deny" },
            "browserContextId": context,
            "downloadPath": FOLDER,
            "eventsEnabled": true,
        });
        session.send("Browser.setDownloadBehavior", Some(behaviour)).await?;
        let (running, watched) = watch::channel(Running::new());
        let downloads = Self { running: watched, overdue: Mutex::default(), inbox: inbox.clone() };
        let mut saver = Saver {
            session,
            context,
            workspace,
            out,
            inbox,
            running,
            early_ends: VecDeque::new(),
            files: 0,
            bytes: 0,
        };
        let save = async move {
            while let Some(event) = heard.recv().await {
                saver.hear(event).await;
            }
        };
        Ok((downloads, save))
    }

    pub(crate) async fn wait(&self) {
        let overdue = lock(&self.overdue).clone();
        let mut running = self.running.clone();
        let ended = running.wait_for(|running| running.keys().all(|id| overdue.contains(id)));
        drop(tokio::time::timeout(WAIT_TIME, ended).await);
        let running = self.running.borrow();
        *lock(&self.overdue) = running.keys().cloned().collect();
        for name in running.values().map(|name| quoted(name)) {
            self.inbox.notice(format!("{name} is still downloading, and is lost unless you wait"));
        }
    }
}

struct Event {
    id: String,
    /// Empty at the beginning, which is when the name is given.
    state: String,
    name: String,
    bytes: u64,
}

impl Saver {
    async fn hear(&mut self, event: Event) {
        if event.state.is_empty() {
            self.begin(event.id.clone(), safe_name(&self.inbox.shown(&event.name, 255))).await;
            let at = self.early_ends.iter().position(|end| end.id == event.id);
            if let Some(end) = at.and_then(|at| self.early_ends.remove(at)) {
                self.advance(end).await;
            }
        } else if self.running.borrow().contains_key(&event.id) {
            self.advance(event).await;
        } else if event.state != "inProgress" {
            self.early_ends.truncate(MAX_FILES);
            self.early_ends.push_front(event);
        }
    }

    async fn advance(&mut self, Event { id, state, bytes, .. }: Event) {
        let Some(name) = self.running.borrow().get(&id).cloned() else { return };
        let saved = match state.as_str() {
            _ if bytes > self.room() => Err(too_large()),
            "inProgress" => return,
            "completed" => self.save(&id, &name).await,
            _ => Err("it broke off".into()),
        };
        let name = quoted(&name);
        self.inbox.notice(match saved {
            Ok(path) => format!("Downloaded {name}, which is saved as {}", path.display()),
            Err(why) => format!("The download of {name} was not saved: {why}"),
        });
        self.discard(&id).await;
        self.running.send_modify(|running| drop(running.remove(&id)));
    }

    async fn begin(&mut self, id: String, name: String) {
        // If a tab was opened for it, that will not become a page.
        lock(&self.inbox.tab_opened).take();
        let refusal = format!("The download of {} was not saved", quoted(&name));
        if self.out.is_none() {
            let message = Message::from(format!("{refusal}: downloads are off"));
            self.inbox.notice(message.advise("; {} turns them on", [Setting::OUT_DIR]));
        } else if self.files == MAX_FILES {
            self.inbox.notice(format!("{refusal}: a run may download {MAX_FILES} files"));
            self.discard(&id).await;
        } else {
            self.files += 1;
            self.running.send_modify(|running| drop(running.insert(id, name)));
        }
    }

    fn room(&self) -> u64 {
        (MAX_TOTAL_MB << 20).saturating_sub(self.bytes).min(MAX_FILE_MB << 20)
    }

    /// Chromium's word on the size counts for nothing here.
    async fn save(&mut self, id: &str, name: &str) -> std::result::Result<PathBuf, String> {
        let out = self.out.as_ref().ok_or("downloads are off")?;
        let source = self.workspace.fs().open(&format!("{FOLDER}/{id}")).await;
        let source = source.map_err(|error| error.to_string())?;
        let size = source.size();
        if size > self.room() {
            return Err(too_large());
        }
        let (path, mut file) =
            out.create_file(&format!("downloads/{name}")).map_err(|error| error.to_string())?;
        let (mut source, mut piece) = (source.take(size), vec![0; 1 << 16]);
        let copy = async {
            while let count @ 1.. = source.read(&mut piece).await? {
                file.write_all(&piece[..count])?;
            }
            Ok::<_, std::io::Error>(())
        };
        if let Err(error) = copy.await {
            let _ = std::fs::remove_file(&path);
            return Err(error.to_string());
        }
        self.bytes += size;
        Ok(path.strip_prefix(out.path()).unwrap_or(&path).to_owned())
    }

    /// Either step fails if there is nothing for it to do.
    async fn discard(&self, id: &str) {
        let download = json!({"guid": id, "browserContextId": self.context});
        let _ = self.session.send("Browser.cancelDownload", Some(download)).await;
        let _ = self.workspace.fs().remove(&format!("{FOLDER}/{id}")).await;
    }
}

fn too_large() -> String {
    format!("a file may have {MAX_FILE_MB} MB, and a run's files {MAX_TOTAL_MB} MB in all")
}

/// A name that is not hidden, is no option or path, and means nothing to a shell or a terminal.
fn safe_name(suggested: &str) -> String {
    let name = suggested.replace(|c: char| !c.is_alphanumeric() && !".-_".contains(c), "_");
    let name = name.trim_start_matches(['.', '-']).trim_end_matches('.');
    let dot = name.rfind('.').filter(|dot| name.len() - dot <= 16).unwrap_or(name.len());
    match &name[..name.floor_char_boundary(dot.min(120))] {
        "" => "download".into(),
        stem => format!("{stem}{}", &name[dot..]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_made_safe() {
        for (suggested, name) in [
            ("Überblick 2026.csv", "Überblick_2026.csv"),
            ("../../.bashrc", "_.._.bashrc"),
            ("-rf $(x)\u{202e}\u{1b}.sh", "rf___x___.sh"),
            (".env", "env"),
            ("..", "download"),
            (&format!("{}.pdf", "é".repeat(200)), &format!("{}.pdf", "é".repeat(60))),
        ] {
            assert_eq!(safe_name(suggested), name);
        }
    }
}
