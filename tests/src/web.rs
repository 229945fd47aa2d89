//! Sites on loopback, for browsers to reach or to be kept from.

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use agent_tools::Allowlist;
use tokio::net::{TcpListener, UdpSocket};
use tokio_util::task::AbortOnDropHandle;
use url::Url;
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{path, path_regex},
};

pub struct Site(pub MockServer);

impl Site {
    pub async fn new() -> Self {
        Self(MockServer::builder().start().await)
    }

    /// The manual in `datasets/orbit`.
    pub async fn orbit() -> Self {
        let site = Self::new().await;
        site.folder("/en/stable", crate::path("datasets/orbit/docs_html")).await;
        site
    }

    pub async fn folder(&self, prefix: &'static str, folder: PathBuf) {
        let serve = move |request: &wiremock::Request| {
            let name = &request.url.path()[prefix.len() + 1..];
            let kind = match name.rsplit('.').next() {
                Some("html") => "text/html",
                Some("css") => "text/css",
                Some("js") => "text/javascript",
                _ => "application/octet-stream",
            };
            let found = fs::read(folder.join(name))
                .map(|body| ResponseTemplate::new(200).set_body_raw(body, kind));
            found.unwrap_or_else(|_| ResponseTemplate::new(404))
        };
        Mock::given(path_regex(format!("^{prefix}/"))).respond_with(serve).mount(&self.0).await;
    }

    pub fn url(&self, path: &str) -> Url {
        Url::parse(&self.0.uri()).unwrap().join(path).unwrap()
    }

    pub fn allowlist(&self) -> Allowlist {
        Allowlist::new().allow_url(&self.url("/")).unwrap()
    }

    pub async fn reply(&self, at: &str, reply: ResponseTemplate) -> Url {
        Mock::given(path(at)).respond_with(reply).mount(&self.0).await;
        self.url(at)
    }

    pub async fn page(&self, at: &str, html: &str) -> Url {
        self.reply(at, ResponseTemplate::new(200).set_body_raw(html, "text/html; charset=utf-8"))
            .await
    }

    pub async fn redirect(&self, at: &str, to: &str) -> Url {
        self.reply(at, ResponseTemplate::new(302).insert_header("location", to)).await
    }

    pub async fn requests_to(&self, path: &str) -> Vec<wiremock::Request> {
        let all = self.0.received_requests().await.unwrap();
        all.into_iter().filter(|request| request.url.path() == path).collect()
    }
}

/// A port that counts every connection and datagram, whether or not anything is then said.
pub struct Tripwire {
    pub port: u16,
    count: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<()>,
}

impl Tripwire {
    pub async fn new() -> Self {
        let (tcp, udp) = loop {
            let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
            if let Ok(udp) = UdpSocket::bind(tcp.local_addr().unwrap()).await {
                break (tcp, udp);
            }
        };
        let (port, count) = (tcp.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
        let counter = count.clone();
        let task = tokio::spawn(async move {
            loop {
                let mut datagram = [0; 16];
                tokio::select! {
                    _ = tcp.accept() => {}
                    _ = udp.recv(&mut datagram) => {}
                }
                counter.fetch_add(1, SeqCst);
            }
        });
        Self { port, count, _task: AbortOnDropHandle::new(task) }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn count(&self) -> usize {
        self.count.load(SeqCst)
    }
}
