//! The port or the socket, and HTTP/1.1 on each connection to it.

use std::{
    fs, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use axum::{Router, extract::Request};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use sandbox_core::{Error, ErrorKind, Message};
use tokio::{
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    time::sleep,
};
use tokio_util::either::Either;
use tower::ServiceExt;

use crate::settings::ADDRESS;

/// A connection that sends no whole header for this long is closed. Clients and load balancers
/// commonly drop their idle ones after 60 s, and should be first to.
const IDLE: Duration = Duration::from_secs(75);

/// Where a request came from. There is no address on a Unix socket.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Peer(pub(crate) Option<IpAddr>);

#[derive(Debug)]
pub(crate) enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, PathBuf),
}

impl Listener {
    /// Also gives the URL for a client on this machine.
    pub(crate) async fn bind(address: &str) -> Result<(Self, String), Error> {
        let bound = match address.strip_prefix("unix:") {
            Some(path) => Self::unix(Path::new(path)).await,
            None => Self::tcp(address).await,
        };
        bound.map_err(|error| {
            let remedy = match error.kind() {
                io::ErrorKind::AddrInUse => "choose another",
                _ => "give PORT, HOST:PORT or unix:PATH",
            };
            let text = format!("is {address:?}, where nothing can listen: {error}; {remedy}");
            Error::from_message(ErrorKind::InvalidInput, Message::about(ADDRESS, text))
        })
    }

    async fn tcp(address: &str) -> io::Result<(Self, String)> {
        let listener = match address.parse::<u16>() {
            Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?,
            Err(_) => TcpListener::bind(address).await?,
        };
        let mut local = listener.local_addr()?;
        match local.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => local.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => local.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        Ok((Self::Tcp(listener), format!("http://{local}")))
    }

    async fn unix(path: &Path) -> io::Result<(Self, String)> {
        let path = std::path::absolute(path)?;
        // A server that was killed leaves its socket behind.
        let is_refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if fs::symlink_metadata(&path).is_ok_and(|found| found.file_type().is_socket())
            && UnixStream::connect(&path).await.is_err_and(is_refused)
        {
            fs::remove_file(&path)?;
        }
        let listener = Self::Unix(UnixListener::bind(&path)?, path.clone());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
        Ok((listener, format!("unix:{}", path.display())))
    }

    async fn accept(&self) -> io::Result<(Either<TcpStream, UnixStream>, Peer)> {
        match self {
            Self::Tcp(listener) => {
                let (stream, address) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok((Either::Left(stream), Peer(Some(address.ip()))))
            }
            Self::Unix(listener, _) => Ok((Either::Right(listener.accept().await?.0), Peer(None))),
        }
    }

    /// Never returns. When a peer hangs up, the future that was answering it is dropped.
    pub(crate) async fn serve(&self, routes: Router, connections: &GracefulShutdown) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE);
        loop {
            let (stream, peer) = match self.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    // It is most likely for want of descriptors, which takes time to mend.
                    tracing::warn!(%error, "a connection could not be accepted");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let routes = routes.clone();
            let service = service_fn(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer);
                routes.clone().oneshot(request)
            });
            tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(stream), service)));
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            let _ = fs::remove_file(path);
        }
    }
}
