//! The server's settings, and its life from binding to the end of its drain.

use std::{fmt, sync::Arc, time::Duration};

use axum::{Router, http::HeaderValue};
use hyper_util::server::graceful::GracefulShutdown;
use sandbox_core::{Error, ErrorKind, Image, Message, Sandbox, Spelling, workspace::Workspaces};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::{
    Ceilings,
    connections::Listener,
    http::body,
    mcp, routes, sandbox_fusion,
    secret::{Secret, random_bytes, random_id},
    settings::ADDRESS,
    state::{Shared, calls::Calls, images::Images, metrics::Metrics, workspaces::Table},
};

/// How long the engine is given to remove the containers, and callers to read their last replies.
const CLEAN_UP_TIME: Duration = Duration::from_secs(10);

/// Settings for a [`Server`].
#[must_use]
pub struct ServerBuilder {
    sandbox: Sandbox,
    workspaces: Workspaces,
    images: Vec<Image>,
    token: Option<String>,
    ceilings: Ceilings,
    idle: Duration,
    spelling: Spelling,
    sandbox_fusion: bool,
}

impl ServerBuilder {
    /// Adds images that a request may name, beside the sandbox's and the workspaces' own. Each has
    /// those two's settings, and all share one queue.
    pub fn images(mut self, images: impl IntoIterator<Item = Image>) -> Self {
        self.images.extend(images);
        self
    }

    /// Sets the bearer token. The default is a random one.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Sets the most that a request may ask for.
    pub fn ceilings(self, ceilings: Ceilings) -> Self {
        Self { ceilings, ..self }
    }

    /// Sets how long a workspace or an MCP client may go unused before it expires. The default is
    /// 15 minutes. Sessions expire as the sandbox has it.
    pub fn idle(self, idle: Duration) -> Self {
        Self { idle, ..self }
    }

    /// Sets how errors and notes name settings.
    pub fn spelling(self, spelling: Spelling) -> Self {
        Self { spelling, ..self }
    }

    /// Whether to serve SandboxFusion's `/run_code`, at [`Server::sandbox_fusion_url`].
    pub fn sandbox_fusion(self, sandbox_fusion: bool) -> Self {
        Self { sandbox_fusion, ..self }
    }

    /// Listens at `HOST:PORT`, at a `PORT` of loopback, or at `unix:PATH`. Port 0 is any free one.
    pub async fn bind(self, address: &str) -> Result<Server, Error> {
        self.ceilings.check(self.sandbox.limits())?;
        self.ceilings.check(self.workspaces.limits())?;
        if self.sandbox_fusion && address.starts_with("unix:") {
            let why = "is a Unix socket, which SandboxFusion's clients cannot use; give a port";
            return Err(Error::from_message(ErrorKind::InvalidInput, Message::about(ADDRESS, why)));
        }
        let shared = Arc::new(Shared {
            token: Secret::token(&self.token.map_or_else(random_id, Ok)?)?,
            instance: HeaderValue::from(u64::from_le_bytes(random_bytes()?)),
            ceilings: self.ceilings,
            spelling: self.spelling,
            images: Images::new(&self.sandbox, &self.workspaces, &self.images),
            workspaces: Table::new(self.idle),
            calls: Calls::default(),
            metrics: Metrics::new(),
            room_for_bodies: body::room(&self.ceilings),
            under_way: TaskTracker::new(),
        });
        let (listener, url) = Listener::bind(address).await?;
        Ok(Server { shared, listener, url, sandbox_fusion: self.sandbox_fusion })
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("ceilings", &self.ceilings).finish_non_exhaustive()
    }
}

/// A server that has its address. Callers wait until it [serves](Self::serve).
pub struct Server {
    shared: Arc<Shared>,
    listener: Listener,
    url: String,
    sandbox_fusion: bool,
}

impl Server {
    /// Starts to make one. The limits of these two are those of a request that has none of its own,
    /// and their egress is the most that one can reach.
    pub fn builder(sandbox: Sandbox, workspaces: Workspaces) -> ServerBuilder {
        ServerBuilder {
            sandbox,
            workspaces,
            images: Vec::new(),
            token: None,
            ceilings: Ceilings::default(),
            idle: Duration::from_secs(15 * 60),
            spelling: Spelling::default(),
            sandbox_fusion: false,
        }
    }

    /// Where a client on this machine finds it: `http://HOST:PORT`, or `unix:PATH`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The bearer token.
    pub fn token(&self) -> &str {
        self.shared.token.reveal()
    }

    /// The endpoint for SandboxFusion's clients, if that is served. Its path is a secret, which
    /// lasts as long as the token does.
    pub fn sandbox_fusion_url(&self) -> Option<String> {
        self.sandbox_fusion.then(|| self.url.clone() + &sandbox_fusion::path(&self.shared))
    }

    /// Builds the image for runs if need be, and waits until its warm containers are ready.
    pub async fn warm_up(&self) -> Result<(), Error> {
        self.shared.images.for_runs().warm_up_once().await
    }

    /// Serves until `stop` gives a time to drain for. It then refuses new work, lets what is under
    /// way go on for up to that long, and shuts down the sandbox and the workspaces.
    pub async fn serve(self, stop: impl Future<Output = Duration>) {
        let Self { shared, listener, .. } = self;
        let sandbox = shared.images.for_runs().sandbox.clone();
        let mcp = mcp::server(sandbox, shared.spelling, shared.workspaces.idle);
        let adapters =
            if self.sandbox_fusion { sandbox_fusion::routes(&shared) } else { Router::new() };
        let routes = routes::all(&shared, mcp::routes(mcp.clone()), adapters);
        let connections = GracefulShutdown::new();
        // It listens all through the drain, since replies to host functions come as requests.
        let drained = async {
            let longest = stop.await;
            shared.under_way.close();
            tracing::info!(requests = shared.under_way.len(), "draining");
            let _ = timeout(longest, shared.under_way.wait()).await;
        };
        tokio::select! {
            () = drained => {}
            () = listener.serve(routes, &connections) => {}
            () = shared.workspaces.keep_expiring() => {}
        }
        drop(listener);
        mcp.close();
        let closed = async { tokio::join!(shared.images.shutdown(), connections.shutdown()) };
        let _ = timeout(CLEAN_UP_TIME, closed).await;
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("url", &self.url).finish_non_exhaustive()
    }
}
