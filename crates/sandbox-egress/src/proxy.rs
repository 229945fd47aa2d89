//! An HTTP proxy that applies the allowlist. HTTPS and WebSockets come to it as `CONNECT`.

use std::{
    collections::{HashSet, VecDeque},
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hyper::{Request, body::Incoming};
use tokio::io::{AsyncRead, AsyncWrite};
use url::Url;

use crate::{
    Allowlist, InvalidPattern, Refusal, Route,
    server::{self, Chores, Failure, Reply},
    site::{Site, authority},
};

/// A page can make up names without end.
const MAX_REFUSALS: usize = 1000;
const MAX_FAILURES: usize = 32;

type Observer = Arc<dyn Fn(&Refusal) + Send + Sync>;

/// An HTTP proxy that connects only to what its [`Allowlist`] admits, and remembers what it refused.
pub struct Proxy {
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    allowlist: Allowlist,
    /// The latest hosts and ports that could not be reached, each with the cause.
    failures: VecDeque<(String, String)>,
    refusals: Vec<Refusal>,
    observer: Option<Observer>,
    /// What that observer has been told of.
    told: HashSet<Refusal>,
}

impl Proxy {
    /// The header that tells the proxy's own replies from a site's.
    pub const OWN_REPLY: &str = server::OWN_REPLY;

    /// A proxy that has refused nothing yet.
    pub fn new(allowlist: Allowlist) -> Self {
        Self { record: Mutex::new(Record { allowlist, ..Record::default() }) }
    }

    /// Allows one more pattern, from now on.
    pub fn allow(&self, pattern: &str) -> Result<(), InvalidPattern> {
        let mut record = self.record();
        record.allowlist = record.allowlist.clone().allow(pattern)?;
        Ok(())
    }

    /// Why the last attempt to reach a URL's host and port failed, if it did. A client learns only
    /// that a tunnel was not opened.
    pub fn failure(&self, url: &Url) -> Option<String> {
        let (record, wanted) = (self.record(), authority(url));
        record.failures.iter().find(|(target, _)| *target == wanted).map(|(_, why)| why.clone())
    }

    /// Each destination that was refused, once, up to 1,000.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.record().refusals.clone()
    }

    /// Calls `observer`, in place of any earlier one, once for each destination that is refused.
    pub fn on_refusal(&self, observer: impl Fn(&Refusal) + Send + Sync + 'static) {
        let mut record = self.record();
        record.observer = Some(Arc::new(observer));
        record.told.clear();
    }

    /// Says how a URL may be reached, or records its refusal.
    pub async fn admit(&self, url: &Url) -> Result<Route, Refusal> {
        let allowlist = self.record().allowlist.clone();
        allowlist.route(url).await.inspect_err(|refusal| self.refused(refusal))
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn refused(&self, refusal: &Refusal) {
        if refusal.is_unresolved() {
            return;
        }
        let mut record = self.record();
        if record.refusals.len() < MAX_REFUSALS && !record.refusals.contains(refusal) {
            record.refusals.push(refusal.clone());
        }
        if record.told.len() < MAX_REFUSALS && record.told.insert(refusal.clone()) {
            let observer = record.observer.clone();
            drop(record);
            observer.inspect(|observer| observer(refusal));
        }
    }

    /// Serves one connection. Dropping the future closes all that it opened.
    pub async fn serve(
        self: Arc<Self>,
        browser: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) {
        server::serve(browser, move |request, chores| self.clone().answer(request, chores)).await;
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        chores: Chores,
    ) -> Result<Reply, Failure> {
        let url = server::target(&request)?;
        let (target, allowlist) = (authority(&url), self.record().allowlist.clone());
        self.record().failures.retain(|(earlier, _)| *earlier != target);
        let reply = match Site::find(&allowlist, &url).await {
            Ok(site) => site.forward(request, &chores).await,
            Err(refusal) => {
                self.refused(&refusal);
                Err(Failure::from(&refusal))
            }
        };
        reply.inspect_err(|failure| {
            let failures = &mut self.record().failures;
            failures.truncate(MAX_FAILURES);
            failures.push_front((target, failure.why.clone()));
        })
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("allowlist", &self.record().allowlist).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    struct KnowsNothing;

    #[async_trait::async_trait]
    impl crate::Resolver for KnowsNothing {
        async fn resolve(&self, _: &str) -> std::io::Result<Vec<std::net::IpAddr>> {
            Err(std::io::ErrorKind::NotFound.into())
        }
    }

    #[tokio::test]
    async fn an_allowed_name_that_does_not_resolve_is_a_failure_and_no_refusal() {
        let proxy = Proxy::new(Allowlist::new().allow("a.test").unwrap().resolver(KnowsNothing));
        let failure = proxy.admit(&"http://a.test/".parse().unwrap()).await.unwrap_err();
        assert!(failure.to_string().starts_with("a.test:80 cannot be reached"), "{failure}");
        assert_eq!((Failure::from(&failure).status.as_u16(), proxy.refusals()), (502, vec![]));
    }

    #[tokio::test]
    async fn each_observer_hears_once_of_each_destination() {
        let (proxy, url) = (Proxy::new(Allowlist::new()), "http://a.test/".parse().unwrap());
        for _ in 0..2 {
            let heard = Arc::new(AtomicUsize::new(0));
            let count = heard.clone();
            proxy.on_refusal(move |_| _ = count.fetch_add(1, SeqCst));
            assert!(proxy.admit(&url).await.is_err() && proxy.admit(&url).await.is_err());
            assert_eq!((heard.load(SeqCst), proxy.refusals().len()), (1, 1));
        }
    }
}
