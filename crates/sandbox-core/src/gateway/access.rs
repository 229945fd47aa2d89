//! One run's, step's or workspace's use of a gateway.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use tokio::task::JoinSet;

pub(crate) use super::journal::Mark;
use super::{Gateway, HOST_NAME, Passage, journal::Journal};
use crate::{
    Error, Message, Setting,
    api::{environment::Environment, result::WordedNote},
    link::connection::Acceptor,
    lock,
};

/// Above the ports that the kernel hands out, and none that a program of the code's would choose.
pub(crate) const PROXY_PORT: u16 = 61080;
/// How many connections to it may be open. Others wait.
pub(crate) const MAX_CONNECTIONS: usize = 128;
/// It is outside scratch, so that it is none of the code's files.
pub(crate) const TRUST_FILE: &str = "/dev/shm/.authorities.pem";
/// Python's `ssl` and httpx, requests, curl, git, pip, Node and botocore each read one of these.
const TRUST_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "AWS_CA_BUNDLE",
];

/// Adds the variables that lead clients to the gateway. The caller's own stand.
pub(crate) fn point_at(gateway: &dyn Gateway, environment: &mut Environment) {
    let (proxy, own) =
        (format!("http://127.0.0.1:{PROXY_PORT}"), "localhost,127.0.0.1,0.0.0.0,::1");
    let mut variables = gateway.variables();
    for (name, value) in [("http_proxy", &*proxy), ("https_proxy", &proxy), ("no_proxy", own)] {
        variables.extend([name.to_owned(), name.to_uppercase()].map(|name| (name, value.into())));
    }
    if gateway.authorities().is_some() {
        variables.extend(TRUST_VARIABLES.map(|name| (name.into(), TRUST_FILE.into())));
    }
    for (name, value) in variables {
        if environment.get(&name).is_none() {
            environment.set(name, value);
        }
    }
}

/// The note on an attempt to connect, or to look a name up, that did not go to the proxy.
pub(crate) fn strayed(has_gateway: bool) -> WordedNote {
    if has_gateway {
        let text = "A connection or a look-up did not use the proxy, and so had nowhere to go. Use \
                    a client that obeys `https_proxy`, such as urllib, requests, httpx or curl.";
        return WordedNote { code: "not_proxied", message: text.into() };
    }
    let message = Message::from("The sandbox has no network. Pass data in as input or files.")
        .advise(" To let it reach a host, name that with {}.", [Setting::ALLOW]);
    WordedNote { code: "no_network", message }
}

/// The note on a connection to a port of the sandbox's own that was refused.
pub(crate) fn nothing_listens() -> WordedNote {
    let text = format!(
        "Here `localhost` is the sandbox itself. The user's machine is {HOST_NAME}, at the ports \
         that the user has allowed."
    );
    let message =
        Message::from(text).advise(" {} allows one.", [Setting::ALLOW.to("localhost:PORT")]);
    WordedNote { code: "nothing_listens", message }
}

#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) gateway: Arc<dyn Gateway>,
    passage: Arc<dyn Passage>,
    journal: Arc<Mutex<Journal>>,
}

impl Access {
    /// There is none without a gateway, and then `allow` can name nothing.
    pub(crate) fn open(
        gateway: Option<&Arc<dyn Gateway>>,
        allow: Option<&[String]>,
    ) -> Result<Option<Self>, Error> {
        let Some(gateway) = gateway.cloned() else {
            if allow.is_none_or(<[_]>::is_empty) {
                return Ok(None);
            }
            let text = "`allow` can only narrow what the sandbox allows, which is nothing";
            let advice = "; allow the host for the whole sandbox, with {}";
            return Err(Error::invalid(Message::from(text).advise(advice, [Setting::ALLOW])));
        };
        let journal = Arc::new(Mutex::new(Journal::default()));
        let written = journal.clone();
        let notify = Arc::new(move |code, message| lock(&written).add(code, message));
        Ok(Some(Self { passage: gateway.open(allow, notify)?, gateway, journal }))
    }

    pub(crate) fn mark(&self) -> Mark {
        lock(&self.journal).now
    }

    pub(crate) fn notes_since(&self, mark: Mark) -> Vec<WordedNote> {
        lock(&self.journal).since(mark)
    }

    /// Serves each connection until the link ends. Dropping the future closes them all.
    pub(crate) async fn serve(self, mut acceptor: Acceptor) {
        let mut connections = JoinSet::new();
        while let Ok(lane) = acceptor.accept().await {
            while connections.try_join_next().is_some() {}
            let (passage, closed) = (self.passage.clone(), lane.closed());
            // The code may have gone while the site is silent, which no read or write would find.
            connections.spawn(async move {
                tokio::select! {
                    biased;
                    () = passage.serve(Box::new(lane)) => {}
                    () = closed => {}
                }
            });
            if connections.len() == MAX_CONNECTIONS {
                let text = format!(
                    "{MAX_CONNECTIONS} connections were open, so any more had to wait for one of \
                     those to close."
                );
                lock(&self.journal).add("egress_connections", text.into());
            }
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gateway.fmt(f)
    }
}
