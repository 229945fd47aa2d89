//! Carries a request that has been admitted to its site, and the reply back.

use std::{io, net::SocketAddr, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use http_body_util::{Either, Full};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    client, header,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::mpsc,
};
use url::Url;

use crate::upstream::Upstream;

const CONNECT_TIME: Duration = Duration::from_secs(10);

pub(crate) type Reply = Response<Either<Incoming, Full<Bytes>>>;
/// Takes work that must last as long as the client's connection, and no longer.
pub(crate) type Chores = mpsc::Sender<BoxFuture<'static, ()>>;

pub(crate) fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0))
}

async fn in_time<T>(connecting: impl Future<Output = io::Result<T>>) -> io::Result<T> {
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

/// Joins the client to the site, once it has been told that the tunnel is open.
async fn tunnel(
    request: Request<Incoming>,
    mut site: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    chores: Chores,
) -> io::Result<Reply> {
    let join = async move {
        if let Ok(client) = hyper::upgrade::on(request).await {
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut site).await;
        }
    };
    chores.send(join.boxed()).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
    Ok(Response::new(Either::Right(Full::default())))
}

async fn exchange(
    request: Request<Incoming>,
    site: TcpStream,
    chores: Chores,
) -> io::Result<Reply> {
    let handshake =
        client::conn::http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(site));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    chores.send(connection.map(drop).boxed()).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
    let mut response = sender.send_request(request).await.map_err(io::Error::other)?;
    strip_hop_headers(response.headers_mut());
    Ok(response.map(Either::Left))
}

/// The site must see the host that was checked, whatever the request's own header says.
fn readdress(request: &mut Request<Incoming>, url: &Url, origin: &str) -> io::Result<()> {
    let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
    strip_hop_headers(request.headers_mut());
    request.headers_mut().insert(header::HOST, host.parse().map_err(io::Error::other)?);
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    *request.uri_mut() = format!("{origin}{path}").parse().map_err(io::Error::other)?;
    Ok(())
}

pub(crate) async fn directly(
    mut request: Request<Incoming>,
    url: &Url,
    addresses: &[SocketAddr],
    chores: Chores,
) -> io::Result<Reply> {
    let site = connect(addresses).await?;
    if request.method() == Method::CONNECT {
        return tunnel(request, site, chores).await;
    }
    readdress(&mut request, url, "")?;
    exchange(request, site, chores).await
}

pub(crate) async fn through(
    upstream: &Upstream,
    mut request: Request<Incoming>,
    url: &Url,
    chores: Chores,
) -> io::Result<Reply> {
    if request.method() == Method::CONNECT {
        return tunnel(request, in_time(upstream.tunnel(&authority(url))).await?, chores).await;
    }
    readdress(&mut request, url, &url.origin().ascii_serialization())?;
    upstream.authorize(&mut request);
    let reply = exchange(request, in_time(upstream.connect()).await?, chores).await?;
    match reply.status() {
        status @ StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
            Err(io::Error::other(format!("it answered {status}")))
        }
        _ => Ok(reply),
    }
}

fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in
        ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "upgrade"]
    {
        headers.remove(name);
    }
}
