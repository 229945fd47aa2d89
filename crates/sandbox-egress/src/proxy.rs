//! An HTTP proxy that applies the allowlist. HTTPS and WebSockets come to it as `CONNECT`.

use std::{
    collections::{HashSet, VecDeque},
    convert::Infallible,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures_util::FutureExt;
use http_body_util::{Either, Full};
use hyper::{
    Method, Request, Response, StatusCode, Uri, body::Incoming, header, server, service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
    task::JoinSet,
};
use url::Url;

use crate::{
    Allowlist, InvalidPattern, Refusal, Route,
    site::{Chores, Reply, authority, directly, through},
};

const MAX_HEAD_BYTES: usize = 128 * 1024;
/// A page can make up names without end.
const MAX_REFUSALS: usize = 1000;
const MAX_FAILURES: usize = 32;

type Observer = Arc<dyn Fn(&Refusal) + Send + Sync>;

/// An HTTP proxy that connects only to what its [`Allowlist`] admits, and remembers what it refused.
pub struct Proxy {
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    allowlist: Allowlist,
    /// The latest hosts and ports that could not be reached, each with the cause.
    failures: VecDeque<(String, String)>,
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
        Self { record: Mutex::new(Record { allowlist, ..Record::default() }) }
    }

    /// Allows one more pattern, from now on.
    pub fn allow(&self, pattern: &str) -> Result<(), InvalidPattern> {
        let mut record = self.record();
        record.allowlist = record.allowlist.clone().allow(pattern)?;
        Ok(())
    }

    /// Why the last attempt to reach a URL's host and port failed, if it did. A client learns only
    /// that a tunnel was not opened.
    pub fn failure(&self, url: &Url) -> Option<String> {
        let (record, wanted) = (self.record(), authority(url));
        record.failures.iter().find(|(target, _)| *target == wanted).map(|(_, why)| why.clone())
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

    /// Says how a URL may be reached, or records its refusal.
    pub async fn admit(&self, url: &Url) -> Result<Route, Refusal> {
        let allowlist = self.record().allowlist.clone();
        let route = allowlist.route(url).await;
        let (host, port) = (url.host_str(), url.port_or_known_default());
        tracing::debug!(host, port, allowed = route.is_ok(), "checked a destination");
        route.inspect_err(|refusal| self.refused(refusal))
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
        request: Request<Incoming>,
        chores: Chores,
    ) -> Result<Reply, (StatusCode, String)> {
        let url = target(request.method(), request.uri())
            .ok_or((StatusCode::BAD_REQUEST, "not a proxy request".into()))?;
        let target = authority(&url);
        self.record().failures.retain(|(earlier, _)| *earlier != target);
        let failed = |status, why: String| {
            let failures = &mut self.record().failures;
            failures.truncate(MAX_FAILURES);
            failures.push_front((target.clone(), why.clone()));
            (status, why)
        };
        let route = self.admit(&url).await.map_err(|refusal| {
            let why = format!("{} is not allowed, or its name is not known", refusal.target());
            failed(StatusCode::FORBIDDEN, why)
        })?;
        let upstream = self.record().allowlist.upstream(&url);
        let reply = match (route, upstream) {
            (Route::Direct(addresses), _) => directly(request, &url, &addresses, chores)
                .await
                .map_err(|error| format!("the site failed: {error}; check that the site is up")),
            (Route::Upstream(name), Some(upstream)) => {
                through(&upstream, request, &url, chores).await.map_err(|error| {
                    format!("the proxy {name} failed: {error}; check HTTP_PROXY and HTTPS_PROXY")
                })
            }
            (Route::Upstream(name), None) => Err(format!("the proxy {name} is no longer set")),
        };
        reply.map_err(|why| failed(StatusCode::BAD_GATEWAY, why))
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("allowlist", &self.record().allowlist).finish_non_exhaustive()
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
    let scheme = if method == Method::CONNECT { "https" } else { "http" };
    Url::parse(&format!("{scheme}://{authority}/")).ok()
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
