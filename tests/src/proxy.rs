//! A proxy before the engine's socket, which breaks what it is told to. The engine is never touched.

use std::{
    future::pending,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::engine::docker;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The engine never sees the request.
    Drop,
    /// The engine acts on the request, and its reply is lost.
    DropReply,
    Hang,
    HangReply,
    /// The engine gets the request five seconds late, whether or not its sender is still there.
    Delay,
}

type Edit = Arc<dyn Fn(&mut Value) + Send + Sync>;

#[derive(Default)]
struct State {
    faults: Vec<(&'static str, Fault)>,
    edit_create: Option<Edit>,
    edit_info: Option<Edit>,
    alias: Option<(String, String)>,
    away: bool,
    cut: CancellationToken,
    freeze: CancellationToken,
    to_containers: Vec<u8>,
    first_lines: Vec<String>,
}

pub struct Proxy {
    state: Arc<Mutex<State>>,
    folder: tempfile::TempDir,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start() -> Self {
        let host = docker(&["context", "inspect", "-f", "{{.Endpoints.docker.Host}}"]).await;
        let engine =
            host.strip_prefix("unix://").expect("fault tests need a local engine").to_owned();
        let folder = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(folder.path().join("docker.sock")).unwrap();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let cut = shared.lock().unwrap().cut.clone();
                tokio::spawn(cut.run_until_cancelled_owned(serve(
                    client,
                    engine.clone(),
                    shared.clone(),
                )));
            }
        });
        Self { state, folder, _task: AbortOnDropHandle::new(task) }
    }

    pub fn host(&self) -> String {
        format!("unix://{}/docker.sock", self.folder.path().display())
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Breaks the next request whose first line contains `pattern`.
    pub fn break_next(&self, pattern: &'static str, fault: Fault) {
        self.state().faults.push((pattern, fault));
    }

    pub fn has_fired(&self) -> bool {
        self.state().faults.is_empty()
    }

    pub fn edit_create(&self, edit: impl Fn(&mut Value) + Send + Sync + 'static) {
        self.state().edit_create = Some(Arc::new(edit));
    }

    /// Makes the engine seem to have an image under a name that other tests must not see.
    pub fn alias_image(&self, name: &str, real: &str) {
        self.state.lock().unwrap().alias =
            Some((format!("/images/{name}/"), format!("/images/{real}/")));
    }

    pub fn edit_info(&self, edit: impl Fn(&mut Value) + Send + Sync + 'static) {
        self.state().edit_info = Some(Arc::new(edit));
    }

    /// Closes every connection that is open.
    pub fn cut(&self) {
        std::mem::take(&mut self.state().cut).cancel();
    }

    /// Stops passing bytes on every connection that is open, and leaves it open.
    pub fn freeze(&self) {
        std::mem::take(&mut self.state().freeze).cancel();
    }

    pub fn set_away(&self, away: bool) {
        self.state().away = away;
        if away {
            self.cut();
        }
    }

    /// How many requests had `pattern` in their first line.
    pub fn times_asked(&self, pattern: &str) -> usize {
        self.state().first_lines.iter().filter(|line| line.contains(pattern)).count()
    }

    /// How many times `text` was sent to a container.
    pub fn times_sent(&self, text: &str) -> usize {
        String::from_utf8_lossy(&self.state().to_containers).matches(text).count()
    }
}

/// Our client opens a connection for each request, so only the first is looked at.
async fn serve(client: UnixStream, engine: String, state: Arc<Mutex<State>>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while client.read_line(&mut head).await? > 2 {}
    let first = head.lines().next().unwrap_or_default().to_owned();
    let (fault, freeze, edit_create, edit_info) = {
        let mut state = state.lock().unwrap();
        state.first_lines.push(first.clone());
        let at = state.faults.iter().position(|(pattern, _)| first.contains(pattern));
        let fault =
            if state.away { Some(Fault::Drop) } else { at.map(|at| state.faults.remove(at).1) };
        if let Some((asked, real)) = &state.alias {
            head = head.replacen(asked, real, 1);
        }
        (fault, state.freeze.clone(), state.edit_create.clone(), state.edit_info.clone())
    };
    match fault {
        Some(Fault::Drop) => return Ok(()),
        Some(Fault::Hang) => return pending().await,
        _ => {}
    }
    if let Some(edit) = edit_info.filter(|_| first.contains("/info ")) {
        let mut info = serde_json::from_str(&docker(&["info", "-f", "{{json .}}"]).await)?;
        edit(&mut info);
        return client.write_all(message("HTTP/1.1 200 OK", &info).as_bytes()).await;
    }
    if let Some(edit) = edit_create.filter(|_| first.contains("/containers/create")) {
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        client.read_exact(&mut body).await?;
        let mut request = serde_json::from_slice(&body)?;
        edit(&mut request);
        head = message(&first, &request);
    }

    if fault == Some(Fault::Delay) {
        tokio::time::sleep(Duration::from_secs(5)).await;
    }

    let mut engine = UnixStream::connect(engine).await?;
    engine.write_all(head.as_bytes()).await?;
    let ((mut from_engine, mut to_engine), (mut from_client, mut to_client)) =
        (engine.split(), tokio::io::split(client));
    let upward = async {
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from_client.read(&mut buffer).await? {
            if first.contains("/attach") {
                state.lock().unwrap().to_containers.extend(&buffer[..count]);
            }
            to_engine.write_all(&buffer[..count]).await?;
        }
        if fault == Some(Fault::Delay) { pending().await } else { Ok(()) }
    };
    let downward = async {
        match fault {
            Some(Fault::DropReply) => from_engine.read_u8().await.map(drop),
            Some(Fault::HangReply) => pending().await,
            _ => tokio::io::copy(&mut from_engine, &mut to_client).await.map(drop),
        }
    };
    tokio::select! {
        ended = upward => return ended,
        ended = downward => return ended,
        () = freeze.cancelled() => {}
    }
    pending().await
}

fn message(first_line: &str, body: &Value) -> String {
    let body = body.to_string();
    let headers = "host: docker\r\ncontent-type: application/json";
    format!("{first_line}\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}
