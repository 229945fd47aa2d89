//! An HTTP proxy that applies the allowlist. HTTPS and WebSockets come to it as `CONNECT`.

use std::{
    collections::HashSet,
    convert::Infallible,
    fmt,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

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

use crate::{Allowlist, Refusal};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 128 * 1024;
/// A page can make up names without end.
const MAX_REFUSALS: usize = 1000;

type Reply = Response<Either<Incoming, Full<Bytes>>>;
type Chores = mpsc::Sender<BoxFuture<'static, ()>>;

type Observer = Arc<dyn Fn(&Refusal) + Send + Sync>;

/// An HTTP proxy that connects only to what its [`Allowlist`] admits, and remembers what it refused.
pub struct Proxy {
    allowlist: Allowlist,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    refusals: Vec<Refusal>,
    observer: Option<Observer>,
    /// What that observer has been told of.
    told: HashSet<Refusal>,
}

impl Proxy {
    /// The header that tells the proxy's own replies from a site's.
    pub const OWN_REPLY: &str = "x-atlas-proxy";

    /// A proxy that has refused nothing yet.
    pub fn new(allowlist: Allowlist) -> Self {
        Self { allowlist, record: Mutex::default() }
    }

    /// Each destination that was refused, once, up to 1,000.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.record().refusals.clone()
    }

    /// Calls `observer`, in place of any earlier one, once for each destination that is refused.
    pub fn on_refusal(&self, observer: impl Fn(&Refusal) + Send + Sync + 'static) {
        let mut record = self.record();
        record.observer = Some(Arc::new(observer));
        record.told.clear();
    }

    /// Gives the addresses that a URL may be reached at, or records its refusal.
    pub async fn admit(&self, url: &Url) -> Result<Vec<SocketAddr>, Refusal> {
        let addresses = self.allowlist.resolve(url).await;
        let (host, port) = (url.host_str(), url.port_or_known_default());
        tracing::debug!(host, port, allowed = addresses.is_ok(), "checked a destination");
        addresses.inspect_err(|refusal| self.refused(refusal))
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn refused(&self, refusal: &Refusal) {
        let mut record = self.record();
        if record.refusals.len() < MAX_REFUSALS && !record.refusals.contains(refusal) {
            record.refusals.push(refusal.clone());
        }
        if record.told.len() < MAX_REFUSALS && record.told.insert(refusal.clone()) {
            let observer = record.observer.clone();
            drop(record);
            observer.inspect(|observer| observer(refusal));
        }
    }

    /// Serves one connection. Dropping the future closes all that it opened.
    pub async fn serve(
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
        let addresses = self.admit(&url).await.map_err(|refusal| {
            (
                StatusCode::FORBIDDEN,
                format!("{} is not allowed, or its name is not known.", refusal.target()),
            )
        })?;
        let failed = |error: &dyn fmt::Display| {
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

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("allowlist", &self.allowlist).finish_non_exhaustive()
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
    reply.headers_mut().insert(Proxy::OWN_REPLY, 1.into());
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain"));
    reply
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test]
    async fn each_observer_hears_once_of_each_destination() {
        let (proxy, url) = (Proxy::new(Allowlist::new()), "http://a.test/".parse().unwrap());
        for _ in 0..2 {
            let heard = Arc::new(AtomicUsize::new(0));
            let count = heard.clone();
            proxy.on_refusal(move |_| _ = count.fetch_add(1, SeqCst));
            assert!(proxy.admit(&url).await.is_err() && proxy.admit(&url).await.is_err());
            assert_eq!((heard.load(SeqCst), proxy.refusals().len()), (1, 1));
        }
    }
}
