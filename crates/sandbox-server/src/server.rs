//! The server's settings, and its life from binding to the end of its drain.

use std::{fmt, sync::Arc, time::Duration};

use axum::{Router, http::HeaderValue};
use hyper_util::server::graceful::GracefulShutdown;
use sandbox_core::{Error, ErrorKind, Image, Message, Sandbox, Spelling, workspace::Workspaces};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::{
    Ceilings, E2b,
    connections::Listener,
    e2b,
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
    e2b: Option<E2b>,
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

    /// Also serves E2B's protocol, to clients that have [`Server::e2b_variables`]. Requests of any
    /// kind may then name the templates' images.
    pub fn e2b(mut self, e2b: E2b) -> Self {
        self.images.extend(e2b.templates.values().cloned());
        Self { e2b: Some(e2b), ..self }
    }

    /// Listens at `HOST:PORT`, at a `PORT` of loopback, or at `unix:PATH`. Port 0 is any free one.
    pub async fn bind(self, address: &str) -> Result<Server, Error> {
        self.ceilings.check(self.sandbox.limits())?;
        self.ceilings.check(self.workspaces.limits())?;
        if (self.sandbox_fusion || self.e2b.is_some()) && address.starts_with("unix:") {
            let whose = if self.sandbox_fusion { "SandboxFusion's" } else { "E2B's" };
            let why = format!("is a Unix socket, which {whose} clients cannot use; give a port");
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
        Ok(Server { shared, listener, url, sandbox_fusion: self.sandbox_fusion, e2b: self.e2b })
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
    e2b: Option<E2b>,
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
            e2b: None,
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

    /// The variables that lead E2B's SDKs here, if that is served. The key lasts as long as the
    /// token does. The domain has no hosts, so an SDK that ignores the URLs reaches nothing.
    pub fn e2b_variables(&self) -> Vec<(&'static str, String)> {
        if self.e2b.is_none() {
            return Vec::new();
        }
        vec![
            ("E2B_API_URL", self.url.clone()),
            ("E2B_SANDBOX_URL", self.url.clone()),
            ("E2B_API_KEY", e2b::api_key(&self.shared)),
            ("E2B_DOMAIN", e2b::DOMAIN.into()),
        ]
    }

    /// Builds the image for runs, and those of E2B's templates, if need be, and waits until their
    /// warm containers are ready. E2B's clients would not wait for a build.
    pub async fn warm_up(&self) -> Result<(), Error> {
        let images = &self.shared.images;
        for image in self.e2b.iter().flat_map(|e2b| e2b.templates.values()) {
            images.named(&image.to_string())?.workspaces.warm_up().await?;
        }
        images.for_runs().warm_up_once().await
    }

    /// Serves until `stop` gives a time to drain for. It then refuses new work, lets what is under
    /// way go on for up to that long, and shuts down the sandbox and the workspaces.
    pub async fn serve(self, stop: impl Future<Output = Duration>) {
        let Self { shared, listener, .. } = self;
        let sandbox = shared.images.for_runs().sandbox.clone();
        let mcp = mcp::server(sandbox, shared.spelling, shared.workspaces.idle);
        let mut adapters = Router::new();
        if self.sandbox_fusion {
            adapters = adapters.merge(sandbox_fusion::routes(&shared));
        }
        if let Some(settings) = self.e2b {
            adapters = adapters.merge(e2b::routes(&shared, settings));
        }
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
