//! A server for the Model Context Protocol.

mod asking;
mod handler;
#[cfg(feature = "mcp-http")]
mod http;
mod resources;
mod startup;
mod stdio;

use std::{fmt, sync::Arc};

use rmcp::ServiceExt;
use sandbox_core::Spelling;

pub use self::asking::AskClient;
#[cfg(feature = "mcp-http")]
pub use self::http::{Http, HttpReply};
use self::{
    handler::Handler,
    startup::{Maker, Startup},
};
use crate::{
    Approver, Context, Error, ErrorKind, Event, RunPythonBuilder, Toolset, context::Listener,
    python::named, workspace,
};

/// Serves `run_python` and `reset_python`, as [`Server::python`] does.
pub async fn serve_stdio(python: RunPythonBuilder) -> Result<(), Error> {
    Server::python(python).serve_stdio().await
}

/// The [outline](Server::outline) of a workspace's [Python](Toolset::python_with_sessions) and its
/// [other tools](Toolset::workspace).
pub fn workspace_outline() -> Toolset {
    named::outline(None).and(workspace::outline())
}

/// Serves a [`Toolset`] to one client.
#[must_use]
pub struct Server {
    maker: Maker,
    approver: Arc<dyn Approver>,
    listeners: Vec<Listener>,
    spelling: Spelling,
}

impl Server {
    /// The tools are made when they are first asked for, so that building an image does not hold
    /// up the handshake. If that fails, the client's user is told, and it is tried again.
    pub fn new<F>(make: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Toolset, Error>> + Send + 'static,
    {
        Self {
            maker: Maker {
                make: Box::new(move || Box::pin(make())),
                outline: None,
                building: Box::new(|| None),
            },
            approver: Arc::new(AskClient),
            listeners: Vec::new(),
            spelling: Spelling::default(),
        }
    }

    /// Serves `run_python` and `reset_python`, with an outline and with sessions by name. The files
    /// that the code makes are the server's resources.
    pub fn python(python: RunPythonBuilder) -> Self {
        let (spelling, outline) = (python.spelling, named::outline(Some(&python)));
        let make = move || {
            let building = python.clone().build();
            async { building.await.map(Toolset::python_with_sessions) }
        };
        Self::new(make).spelling(spelling).outline(outline)
    }

    /// Sets tools to list while the real ones are slow to come or the engine is down. They have the
    /// same names and arguments, and are never called: a call is told what it is waiting for.
    pub fn outline(mut self, tools: Toolset) -> Self {
        self.maker.outline = Some(tools);
        self
    }

    /// While the tools are being made, `stage` tells whether an image is being built, and how far
    /// that has come. A client is then answered without waiting for the end.
    pub fn building(mut self, stage: impl Fn() -> Option<String> + Send + Sync + 'static) -> Self {
        self.maker.building = Box::new(stage);
        self
    }

    /// Sets who approves actions. The default is [`AskClient`].
    pub fn approver(self, approver: impl Approver) -> Self {
        Self { approver: Arc::new(approver), ..self }
    }

    /// Adds a listener, which is called with each event as it happens.
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Sets how settings are named to the client's user.
    pub fn spelling(self, spelling: Spelling) -> Self {
        Self { spelling, ..self }
    }

    /// Serves many clients over streamable HTTP. Each session of the protocol has a server of its
    /// own from `make`, until its client ends it or it has been `idle` for that long. In a revision
    /// that has no sessions, each [caller](Http::answer) has one.
    #[cfg(feature = "mcp-http")]
    pub fn http(
        make: impl Fn() -> Self + Send + Sync + 'static,
        idle: std::time::Duration,
    ) -> Http {
        Http::new(move || make().handler(), idle)
    }

    fn handler(self) -> Handler {
        let context = Context::new(self.approver, self.listeners, self.spelling);
        Handler::new(Startup::new(self.maker), context)
    }

    /// Serves on standard input and output, until the client hangs up or stops reading.
    pub async fn serve_stdio(self) -> Result<(), Error> {
        let failed = |error: &dyn fmt::Display| {
            Error::invalid(format!("MCP: {error}; this command is for an MCP client to start"))
        };
        let handler = self.handler();
        let (transport, writing) = stdio::open();
        let serve = async {
            let running = handler.serve(transport).await;
            let ended = running.map_err(|error| failed(&error))?.waiting().await;
            ended.map(drop).map_err(|error| failed(&error))
        };
        // rmcp would go on serving after a reply could not be written.
        let write = async {
            writing.await.map_err(|error| {
                let message = format!("MCP: cannot reply: {error}; start the client again");
                Error::new(ErrorKind::ClientGone, message)
            })
        };
        let (served, _) = tokio::try_join!(async { Ok(serve.await) }, write)?;
        served
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
