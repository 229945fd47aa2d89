//! The proxy's side of a client's connection.

use std::convert::Infallible;

use futures_util::{FutureExt, future::BoxFuture};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use sandbox_core::gateway::Connection;
use tokio::{sync::mpsc, task::JoinSet};
use url::Url;

use crate::Refusal;

pub(crate) const OWN_REPLY: &str = "x-atlas-proxy";
const MAX_HEAD_BYTES: usize = 128 * 1024;

pub(crate) type Reply = Response<UnsyncBoxBody<Bytes, hyper::Error>>;

/// Takes work that must last as long as the client's connection, and no longer.
#[derive(Clone)]
pub(crate) struct Chores(mpsc::Sender<BoxFuture<'static, ()>>);

impl Chores {
    pub(crate) async fn add(&self, chore: impl Future + Send + 'static) {
        // It fails only while the connection is being dropped.
        let _ = self.0.send(chore.map(drop).boxed()).await;
    }
}

/// What the proxy answers in a site's place.
pub(crate) struct Failure {
    pub(crate) status: StatusCode,
    pub(crate) why: String,
}

impl Failure {
    pub(crate) fn bad_request(why: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, why: why.into() }
    }

    pub(crate) fn bad_gateway(why: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_GATEWAY, why: why.into() }
    }

    fn into_reply(self) -> Reply {
        let mut reply = text_reply(self.why);
        *reply.status_mut() = self.status;
        reply.headers_mut().insert(OWN_REPLY, 1.into());
        reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        reply
    }
}

/// The client is not told the reason, which may name an address of the local network.
impl From<&Refusal> for Failure {
    fn from(refusal: &Refusal) -> Self {
        if refusal.is_unresolved() {
            return Self::bad_gateway(refusal.reason());
        }
        Self { status: StatusCode::FORBIDDEN, why: format!("{} is not allowed", refusal.target()) }
    }
}

pub(crate) fn text_reply(text: String) -> Reply {
    Response::new(Full::from(text).map_err(|never| match never {}).boxed_unsync())
}

/// Answers each request of one connection. Dropping the future closes all that it opened.
pub(crate) async fn serve<F>(
    client: impl Connection + 'static,
    answer: impl Fn(Request<Incoming>, Chores) -> F + Send + 'static,
) where
    F: Future<Output = Result<Reply, Failure>> + Send + 'static,
{
    let (chores, mut to_do) = mpsc::channel(1);
    let service = service_fn(move |request| {
        answer(request, Chores(chores.clone()))
            .map(|reply| Ok::<_, Infallible>(reply.unwrap_or_else(Failure::into_reply)))
    });
    let connection = http1::Builder::new()
        .max_buf_size(MAX_HEAD_BYTES)
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades();
    let mut tasks = JoinSet::new();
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

/// Where a request to a proxy is for, as a URL with only a scheme, a host and a port.
pub(crate) fn target<B>(request: &Request<B>) -> Result<Url, Failure> {
    let uri = request.uri();
    let (scheme, is_proxy_form) = match *request.method() {
        Method::CONNECT => ("https", uri.port().is_some()),
        _ => ("http", uri.scheme_str() == Some("http")),
    };
    uri.authority()
        .filter(|authority| is_proxy_form && !authority.as_str().contains('@'))
        .and_then(|authority| Url::parse(&format!("{scheme}://{authority}/")).ok())
        .ok_or_else(|| Failure::bad_request("not a proxy request"))
}
