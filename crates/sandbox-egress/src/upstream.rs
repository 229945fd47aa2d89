//! A company's proxy, which stands between this machine and the sites.

use std::{io, net::IpAddr};

use http_body_util::Empty;
use hyper::{Request, body::Bytes, client, header, upgrade::Upgraded};
use hyper_util::{client::proxy::matcher::Intercept, rt::TokioIo};
use tokio::net::TcpStream;

pub(crate) struct Upstream(pub(crate) Intercept);

impl Upstream {
    /// Its host and port, without any password.
    pub(crate) fn address(&self) -> String {
        let uri = self.0.uri();
        format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80))
    }

    pub(crate) fn is_local(&self) -> bool {
        let host = self.0.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    pub(crate) async fn connect(&self) -> io::Result<TcpStream> {
        if self.0.uri().scheme_str() != Some("http") {
            return Err(io::Error::other("only a proxy with an http:// address can be used"));
        }
        TcpStream::connect(self.address()).await
    }

    pub(crate) fn authorize<B>(&self, request: &mut Request<B>) {
        if let Some(credentials) = self.0.basic_auth() {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials.clone());
        }
    }

    /// Has it connect to `target`, which is a host and a port.
    pub(crate) async fn tunnel(&self, target: &str) -> io::Result<TokioIo<Upgraded>> {
        let stream = TokioIo::new(self.connect().await?);
        let (mut sender, connection) =
            client::conn::http1::handshake(stream).await.map_err(io::Error::other)?;
        let request = Request::connect(target).header(header::HOST, target);
        let mut request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        self.authorize(&mut request);
        let open = async {
            let response = sender.send_request(request).await.map_err(io::Error::other)?;
            if !response.status().is_success() {
                return Err(io::Error::other(format!("it answered {}", response.status())));
            }
            hyper::upgrade::on(response).await.map(TokioIo::new).map_err(io::Error::other)
        };
        let drive = async { connection.with_upgrades().await.map_err(io::Error::other) };
        Ok(tokio::try_join!(open, drive)?.0)
    }
}
