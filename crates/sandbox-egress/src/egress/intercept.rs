//! Stands between the code and a host that has a secret.
//!
//! Everything for such a host is parsed as HTTP, so nothing reaches it or comes back unread.

use std::{io, sync::Arc};

use hyper::{
    Method, Request, Response, body::Incoming, client::conn::http1::SendRequest, header::UPGRADE,
};
use hyper_util::rt::TokioIo;
use sandbox_core::gateway::Connection;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::Mutex,
};
use url::Url;

use super::{
    authority::Authority,
    notes::Notes,
    scrub::Scrubber,
    swap::{self, Key},
    trust::{self, Trust},
};
use crate::{
    server::{self, Chores, Failure, Reply, text_reply},
    site::{Site, authority, in_time, speak_http},
};

/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;

pub(super) struct Interception {
    pub(super) site: Site,
    /// The code's name for it.
    pub(super) asked: Url,
    pub(super) keys: Vec<Arc<Key>>,
    pub(super) authority: Arc<Authority>,
    pub(super) trust: Arc<Trust>,
    pub(super) notes: Notes,
}

impl Interception {
    /// Answers a request that was made of the proxy.
    pub(super) async fn answer(
        self,
        mut request: Request<Incoming>,
        chores: Chores,
    ) -> Result<Reply, Failure> {
        if request.method() == Method::CONNECT {
            chores.add(self.serve_tunnel(request)).await;
            return Ok(text_reply(String::new()));
        }
        let scrubber = self.prepare(&mut request, false)?;
        let reply = self.site.exchange(request, &chores).await;
        Ok(scrubber.clean(reply.map_err(|error| self.failure(&error))?))
    }

    async fn serve_tunnel(self, request: Request<Incoming>) -> Option<()> {
        let mut stream = BufReader::new(TokioIo::new(hyper::upgrade::on(request).await.ok()?));
        // Some clients open a tunnel for plain HTTP too.
        let is_tls = *stream.fill_buf().await.ok()?.first()? == TLS_HANDSHAKE;
        let client: Box<dyn Connection> = if is_tls {
            let accepted = self.authority.answer_as(&self.asked, stream).await;
            accepted.inspect_err(|_| self.notes.not_trusted_by_client(&self.target())).ok()?
        } else {
            Box::new(stream)
        };
        let tunnel = Arc::new(Tunnel { interception: self, is_tls, sender: Mutex::default() });
        server::serve(client, move |request, chores| tunnel.clone().answer(request, chores)).await;
        Some(())
    }

    /// Puts the values in, and gives what takes them out of the reply.
    fn prepare(&self, request: &mut Request<Incoming>, is_tls: bool) -> Result<Scrubber, Failure> {
        let upgrade = request.headers().get(UPGRADE);
        let is_websocket =
            upgrade.is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
        let scrubber = if is_websocket || request.method() == Method::CONNECT {
            Err(Failure::bad_request(
                "a host that has a secret takes no WebSocket or tunnel; use HTTP",
            ))
        } else {
            let is_private = is_tls || self.site.is_on_loopback();
            swap::put_values(request, &self.keys, is_private, &self.notes)
        };
        scrubber.inspect_err(|failure| self.notes.failed(&self.target(), failure))
    }

    fn failure(&self, error: &io::Error) -> Failure {
        if let Some((why, could_be_trusted)) = trust::objection(error) {
            self.notes.unverified(&self.target(), why, could_be_trusted);
            return Failure::bad_gateway(why);
        }
        let failure = self.site.failure(error);
        self.notes.failed(&self.target(), &failure);
        failure
    }

    fn target(&self) -> String {
        authority(&self.asked)
    }
}

/// One connection from the code, and the one to the site that serves it for now.
struct Tunnel {
    interception: Interception,
    is_tls: bool,
    sender: Mutex<Option<SendRequest<Incoming>>>,
}

impl Tunnel {
    async fn answer(
        self: Arc<Self>,
        mut request: Request<Incoming>,
        chores: Chores,
    ) -> Result<Reply, Failure> {
        let scrubber = self.interception.prepare(&mut request, self.is_tls)?;
        let reply = self.send(request, &chores).await;
        Ok(scrubber.clean(reply.map_err(|error| self.interception.failure(&error))?))
    }

    async fn send(
        &self,
        request: Request<Incoming>,
        chores: &Chores,
    ) -> io::Result<Response<Incoming>> {
        let mut kept = self.sender.lock().await;
        if let Some(sender) = kept.as_mut()
            && sender.ready().await.is_ok()
        {
            return self.interception.site.send(request, sender).await;
        }
        let Interception { site, trust, .. } = &self.interception;
        let mut stream = site.open().await?;
        if self.is_tls {
            stream = in_time(trust.verify(&site.url, stream)).await?;
        }
        site.send(request, kept.insert(speak_http(stream, chores).await?)).await
    }
}
