//! Carries a request that has been admitted to its site, and the reply back.

use std::{io, net::SocketAddr, time::Duration};

use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    body::Incoming,
    client::conn::http1::{self, SendRequest},
    header,
};
use hyper_util::rt::TokioIo;
use sandbox_core::gateway::Connection;
use tokio::{io::copy_bidirectional_with_sizes, net::TcpStream};
use url::{Position, Url};

use crate::{
    Allowlist, Refusal, Route,
    lenient::Lenient,
    server::{Chores, Failure, Reply, text_reply},
    upstream::Upstream,
};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const TUNNEL_BUFFER: usize = 64 * 1024;

/// A host and port that were admitted, and the way there that was checked.
pub(crate) struct Site {
    pub(crate) url: Url,
    /// What the site is told that it was called, whatever a request's own `Host` says.
    host: String,
    way: Way,
}

enum Way {
    Direct(Vec<SocketAddr>),
    Through(Box<Upstream>),
}

impl Site {
    pub(crate) async fn find(allowlist: &Allowlist, url: &Url) -> Result<Self, Refusal> {
        let way = match (allowlist.route(url).await?, allowlist.upstream(url)) {
            (Route::Direct(addresses), _) => Way::Direct(addresses),
            (Route::Upstream(_), Some(upstream)) => Way::Through(Box::new(upstream)),
            (Route::Upstream(_), None) => Way::Direct(Vec::new()),
        };
        Ok(Self { url: url.clone(), host: String::new(), way }.known_as(url))
    }

    /// A site makes its links and redirects with this name.
    pub(crate) fn known_as(self, url: &Url) -> Self {
        Self { host: url[Position::BeforeHost..Position::AfterPort].into(), ..self }
    }

    pub(crate) fn is_on_loopback(&self) -> bool {
        matches!(&self.way, Way::Direct(all) if all.iter().all(|one| one.ip().is_loopback()))
    }

    /// Opens a tunnel, or passes a plain request on.
    pub(crate) async fn forward(
        &self,
        request: Request<Incoming>,
        chores: &Chores,
    ) -> Result<Reply, Failure> {
        let reply = match *request.method() {
            Method::CONNECT => self.tunnel(request, chores).await,
            _ => self.exchange(request, chores).await.map(|reply| reply.map(BodyExt::boxed_unsync)),
        };
        reply.map_err(|error| self.failure(&error))
    }

    pub(crate) fn failure(&self, error: &io::Error) -> Failure {
        Failure::bad_gateway(match &self.way {
            Way::Direct(_) => {
                format!(
                    "the site failed: {error}; check that the site is up, and whether it is http or https"
                )
            }
            Way::Through(upstream) => format!(
                "the proxy {} failed: {error}; check HTTP_PROXY and HTTPS_PROXY",
                upstream.address()
            ),
        })
    }

    /// A stream whose other end is the site itself.
    pub(crate) async fn open(&self) -> io::Result<Box<dyn Connection>> {
        Ok(match &self.way {
            Way::Direct(addresses) => Box::new(connect(addresses).await?),
            Way::Through(proxy) => Box::new(in_time(proxy.tunnel(&authority(&self.url))).await?),
        })
    }

    /// Joins the client to the site, once it has been told that the tunnel is open.
    async fn tunnel(&self, request: Request<Incoming>, chores: &Chores) -> io::Result<Reply> {
        let mut site = self.open().await?;
        let join = async move {
            let mut client = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
            let size = TUNNEL_BUFFER;
            copy_bidirectional_with_sizes(&mut client, &mut site, size, size).await.ok()
        };
        chores.add(join).await;
        Ok(text_reply(String::new()))
    }

    /// Sends a request without TLS, on a connection of its own.
    pub(crate) async fn exchange(
        &self,
        mut request: Request<Incoming>,
        chores: &Chores,
    ) -> io::Result<Response<Incoming>> {
        let Way::Through(upstream) = &self.way else {
            return self.send(request, &mut speak_http(self.open().await?, chores).await?).await;
        };
        self.readdress(&mut request, &self.url.origin().ascii_serialization())?;
        upstream.authorize(&mut request);
        let mut sender = speak_http(in_time(upstream.connect()).await?, chores).await?;
        let reply = reply_to(request, &mut sender).await?;
        match reply.status() {
            status @ StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(io::Error::other(format!("it answered {status}")))
            }
            _ => Ok(reply),
        }
    }

    /// Sends a request on a connection to the site itself.
    pub(crate) async fn send(
        &self,
        mut request: Request<Incoming>,
        sender: &mut SendRequest<Incoming>,
    ) -> io::Result<Response<Incoming>> {
        self.readdress(&mut request, "")?;
        reply_to(request, sender).await
    }

    fn readdress(&self, request: &mut Request<Incoming>, origin: &str) -> io::Result<()> {
        strip_hop_headers(request.headers_mut());
        request.headers_mut().insert(header::HOST, self.host.parse().map_err(io::Error::other)?);
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let slash = if path.starts_with('/') { "" } else { "/" };
        *request.uri_mut() = format!("{origin}{slash}{path}").parse().map_err(io::Error::other)?;
        Ok(())
    }
}

pub(crate) fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0))
}

pub(crate) async fn in_time<T>(connecting: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(CONNECT_TIME, connecting).await?
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut site = Err(io::Error::other("it has no address"));
    for address in addresses.iter().take(4) {
        site = in_time(TcpStream::connect(address)).await;
        if site.is_ok() {
            break;
        }
    }
    site.and_then(|site| site.set_nodelay(true).map(|()| site))
}

/// The stream is closed when the sender and its last reply have been dropped.
pub(crate) async fn speak_http(
    stream: impl Connection + 'static,
    chores: &Chores,
) -> io::Result<SendRequest<Incoming>> {
    let mut builder = http1::Builder::new();
    builder.preserve_header_case(true).title_case_headers(true);
    let (sender, connection) =
        builder.handshake(TokioIo::new(Lenient(stream))).await.map_err(io::Error::other)?;
    chores.add(connection).await;
    Ok(sender)
}

async fn reply_to(
    request: Request<Incoming>,
    sender: &mut SendRequest<Incoming>,
) -> io::Result<Response<Incoming>> {
    let mut reply = sender.send_request(request).await.map_err(io::Error::other)?;
    strip_hop_headers(reply.headers_mut());
    Ok(reply)
}

fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in
        ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "upgrade"]
    {
        headers.remove(name);
    }
}
