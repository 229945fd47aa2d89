//! An HTTP proxy that applies the allowlist. HTTPS and WebSockets come to it as `CONNECT`.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_tools::{Allowlist, Context, Refusal};
use futures_util::{FutureExt, future::BoxFuture};
use http_body_util::{Either, Full};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri,
    body::{Bytes, Incoming},
    client, header, server,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::mpsc,
    task::JoinSet,
};
use url::Url;

use crate::lock;

/// The header that tells the proxy's own replies from a site's.
pub(crate) const OWN_REPLY: &str = "x-atlas-proxy";
const CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 128 * 1024;
/// A page can make up names without end.
const MAX_REFUSALS: usize = 1000;

type Reply = Response<Either<Incoming, Full<Bytes>>>;
type Chores = mpsc::Sender<BoxFuture<'static, ()>>;

#[derive(Debug)]
pub(crate) struct Proxy {
    pub(crate) allowlist: Allowlist,
    refusals: Mutex<Vec<Refusal>>,
    /// The run to tell of refusals.
    pub(crate) context: Mutex<Context>,
}

impl Proxy {
    pub(crate) fn new(allowlist: Allowlist) -> Self {
        Self { allowlist, refusals: Mutex::default(), context: Mutex::default() }
    }

    pub(crate) fn refusals(&self) -> Vec<Refusal> {
        lock(&self.refusals).clone()
    }

    pub(crate) fn record(&self, refusal: &Refusal) {
        let mut refusals = lock(&self.refusals);
        if refusals.len() < MAX_REFUSALS && !refusals.contains(refusal) {
            refusals.push(refusal.clone());
            drop(refusals);
            let context = lock(&self.context).clone();
            context.blocked(refusal.clone());
        }
    }

    /// Serves one of the browser's connections. Dropping the future closes all that it opened.
    pub(crate) async fn serve(
        self: Arc<Self>,
        browser: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) {
        let (chores, mut to_do) = mpsc::channel(1);
        let service = service_fn(move |request| {
            let (proxy, chores) = (self.clone(), chores.clone());
            async move {
                Ok::<_, Infallible>(
                    proxy.forward(request, chores).await.unwrap_or_else(explanation),
                )
            }
        });
        let mut tasks = JoinSet::new();
        let connection = server::conn::http1::Builder::new()
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(browser), service)
            .with_upgrades();
        tasks.spawn(connection.map(drop));
        loop {
            tokio::select! {
                biased;
                Some(chore) = to_do.recv() => drop(tasks.spawn(chore)),
                Some(_) = tasks.join_next() => {}
                else => return,
            }
        }
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        chores: Chores,
    ) -> Result<Reply, (StatusCode, String)> {
        let url = target(request.method(), request.uri())
            .ok_or((StatusCode::BAD_REQUEST, "not a proxy request".into()))?;
        let addresses = self.allowlist.resolve(&url).await.map_err(|refusal| {
            self.record(&refusal);
            (
                StatusCode::FORBIDDEN,
                format!("{} is not allowed, or its name is not known.", refusal.target()),
            )
        })?;
        let failed = |error: &dyn std::fmt::Display| {
            (StatusCode::BAD_GATEWAY, format!("The site failed: {error}"))
        };
        let mut site = Err(failed(&"it has no address"));
        for address in addresses.iter().take(4) {
            let connected = tokio::time::timeout(CONNECT_TIME, TcpStream::connect(address)).await;
            site = connected
                .unwrap_or_else(|elapsed| Err(elapsed.into()))
                .map_err(|error| failed(&error));
            if site.is_ok() {
                break;
            }
        }
        let mut site = site?;
        site.set_nodelay(true).map_err(|error| failed(&error))?;

        if request.method() == Method::CONNECT {
            let tunnel = async move {
                if let Ok(browser) = hyper::upgrade::on(request).await {
                    let _ =
                        tokio::io::copy_bidirectional(&mut TokioIo::new(browser), &mut site).await;
                }
            };
            chores.send(tunnel.boxed()).await.map_err(|error| failed(&error))?;
            return Ok(Response::new(Either::Right(Full::default())));
        }
        // The site must see the host that was checked, whatever the request's own header says.
        let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
        strip_hop_headers(request.headers_mut());
        request.headers_mut().insert(header::HOST, host.parse().map_err(|error| failed(&error))?);
        *request.uri_mut() = request
            .uri()
            .path_and_query()
            .cloned()
            .map_or_else(|| Uri::from_static("/"), Uri::from);
        let handshake = client::conn::http1::Builder::new()
            .title_case_headers(true)
            .handshake(TokioIo::new(site));
        let (mut sender, connection) = handshake.await.map_err(|error| failed(&error))?;
        chores.send(connection.map(drop).boxed()).await.map_err(|error| failed(&error))?;
        let mut response = sender.send_request(request).await.map_err(|error| failed(&error))?;
        strip_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }
}

/// Where a request is for, as a URL with only a scheme, a host and a port.
fn target(method: &Method, uri: &Uri) -> Option<Url> {
    let is_proxy_form = if method == Method::CONNECT {
        uri.port().is_some()
    } else {
        uri.scheme_str() == Some("http")
    };
    let authority =
        uri.authority().filter(|authority| is_proxy_form && !authority.as_str().contains('@'))?;
    Url::parse(&format!("http://{authority}/")).ok()
}

fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in
        ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "upgrade"]
    {
        headers.remove(name);
    }
}

fn explanation((status, text): (StatusCode, String)) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(text)));
    *reply.status_mut() = status;
    reply.headers_mut().insert(OWN_REPLY, 1.into());
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain"));
    reply
}
