//! The streamable HTTP transport, for an HTTP server to put behind one of its routes.

use std::{fmt, io, sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use http_body_util::{BodyExt, Full};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use tokio::io::AsyncRead;
use tokio_util::{bytes::Bytes, io::StreamReader, sync::CancellationToken};

use super::handler::Handler;
use crate::Error;

/// From this revision on, the protocol has no sessions.
const FIRST_STATELESS: &str = "2026-07-28";

type Service = StreamableHttpService<Arc<Handler>, LocalSessionManager>;

/// Answers MCP's HTTP requests. Made by [`Server::http`](super::Server::http).
///
/// It checks neither who is asking nor from where: the HTTP server has to, and to bound the body.
pub struct Http {
    with_sessions: Service,
    stateless: Service,
    closing: CancellationToken,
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
        let closing = CancellationToken::new();
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX)
            .with_cancellation_token(closing.clone());
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(idle);
        let shared = Arc::new(make());
        Self {
            stateless: Service::new(move || Ok(shared.clone()), Arc::default(), config.clone()),
            with_sessions: Service::new(move || Ok(Arc::new(make())), sessions.into(), config),
            closing,
        }
    }

    /// This fails only if the method or a header is not valid HTTP.
    pub async fn answer<'a>(
        &self,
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
            true => &self.stateless,
            false => &self.with_sessions,
        };
        let (head, body) = service.handle(request).await.into_parts();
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
        self.closing.cancel();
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
