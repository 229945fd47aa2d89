//! The streamable HTTP transport, for an HTTP server to put behind one of its routes.

use std::{
    collections::HashMap,
    fmt, io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use http_body_util::{BodyExt, Full};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use tokio::io::AsyncRead;
use tokio_util::{bytes::Bytes, io::StreamReader, sync::CancellationToken};

use super::handler::Handler;
use crate::{Error, lock};

/// From this revision on, the protocol has no sessions.
const FIRST_STATELESS: &str = "2026-07-28";
const MAX_CALLERS: usize = 1024;

type Service = StreamableHttpService<Arc<Handler>, LocalSessionManager>;

/// Answers MCP's HTTP requests. Made by [`Server::http`](super::Server::http).
///
/// It checks neither who is asking nor from where: the HTTP server has to, and to bound the body.
pub struct Http {
    with_sessions: Service,
    /// Each stateless caller's handler, and when it last asked.
    callers: Mutex<HashMap<String, (Arc<Handler>, Instant)>>,
    make: Arc<dyn Fn() -> Handler + Send + Sync>,
    config: StreamableHttpServerConfig,
    idle: Duration,
}

/// The answer to one request.
#[non_exhaustive]
pub struct HttpReply {
    /// The HTTP status.
    pub status: u16,
    /// The headers' names and values.
    pub headers: Vec<(String, String)>,
    /// It may be a stream of events, so pass each piece on as it comes.
    pub body: Box<dyn AsyncRead + Send + Unpin>,
}

impl Http {
    pub(super) fn new(make: impl Fn() -> Handler + Send + Sync + 'static, idle: Duration) -> Self {
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX)
            .with_cancellation_token(CancellationToken::new());
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(idle);
        let make = Arc::new(make);
        let for_session = make.clone();
        let for_session = move || Ok(Arc::new(for_session()));
        let with_sessions = Service::new(for_session, sessions.into(), config.clone());
        Self { with_sessions, callers: Mutex::default(), make, config, idle }
    }

    fn stateless(&self, caller: &str) -> Service {
        let (mut callers, now) = (lock(&self.callers), Instant::now());
        // It outlasts its sessions, so that a caller who comes back is told of their loss.
        let kept_for = self.idle.saturating_mul(4);
        callers.retain(|_, (handler, at)| now - *at < kept_for || Arc::strong_count(handler) > 1);
        if callers.len() >= MAX_CALLERS && !callers.contains_key(caller) {
            let oldest = callers.values().map(|(_, at)| *at).min();
            callers.retain(|_, (_, at)| Some(*at) != oldest);
        }
        let entry = callers.entry(caller.into()).or_insert_with(|| ((self.make)().into(), now));
        entry.1 = now;
        let handler = entry.0.clone();
        Service::new(move || Ok(handler.clone()), Arc::default(), self.config.clone())
    }

    /// `caller` keeps apart the clients of a revision that has no sessions. This fails only if the
    /// method or a header is not valid HTTP.
    pub async fn answer<'a>(
        &self,
        caller: &str,
        method: &str,
        headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        body: Vec<u8>,
    ) -> Result<HttpReply, Error> {
        let mut request = http::Request::builder().method(method);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let request = request.body(Full::new(Bytes::from(body)));
        let request = request.map_err(|error| Error::invalid(format!("MCP: {error}")))?;
        let revision = request.headers().get("mcp-protocol-version");
        let service = match revision.is_some_and(|revision| *revision >= FIRST_STATELESS) {
            true => &self.stateless(caller),
            false => &self.with_sessions,
        };
        let (mut head, body) = service.handle(request).await.into_parts();
        // The protocol's Python client takes 202 for a failure to end its session.
        if method == "DELETE" && head.status == http::StatusCode::ACCEPTED {
            head.status = http::StatusCode::NO_CONTENT;
        }
        let headers = head.headers.iter();
        let headers =
            headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        Ok(HttpReply {
            status: head.status.as_u16(),
            headers: headers.map(|(name, value)| (name.into(), value.into())).collect(),
            body: Box::new(StreamReader::new(body.into_data_stream().map_err(io::Error::other))),
        })
    }

    /// Ends every session and stream.
    pub fn close(&self) {
        self.config.cancellation_token.cancel();
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}

impl fmt::Debug for HttpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpReply").field("status", &self.status).finish_non_exhaustive()
    }
}
