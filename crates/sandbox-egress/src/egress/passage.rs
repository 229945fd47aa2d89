//! Decides on each request that one run makes of the proxy.

use std::{cmp::Reverse, sync::Arc};

use async_trait::async_trait;
use hyper::{Request, body::Incoming};
use sandbox_core::gateway::{self, Connection};
use url::{Host, Url};

use super::{Egress, intercept::Interception, loopback, meter::Meter, notes::Notes};
use crate::{
    Refusal,
    allowlist::endpoint,
    rule::Rule,
    server::{self, Chores, Failure, Reply},
    site::{Site, authority},
};

#[derive(Clone)]
pub(super) struct Passage(Arc<Policy>);

struct Policy {
    egress: Egress,
    /// A request's own `allow`, as the code would write it.
    narrowing: Option<Vec<Rule>>,
    meter: Meter,
    notes: Notes,
}

impl Passage {
    pub(super) fn new(
        egress: Egress,
        narrowing: Option<Vec<Rule>>,
        meter: Meter,
        notes: Notes,
    ) -> Self {
        Self(Arc::new(Policy { egress, narrowing, meter, notes }))
    }

    async fn answer(self, request: Request<Incoming>, chores: Chores) -> Result<Reply, Failure> {
        let Policy { egress, notes, .. } = &*self.0;
        let asked = server::target(&request)?;
        let site = self.0.admit(&asked).await.map_err(|refusal| {
            notes.refused(&refusal);
            Failure::from(&refusal)
        })?;
        let keys: Vec<_> =
            egress.keys.iter().filter(|key| key.is_for(&site.url)).cloned().collect();
        match egress.authority.clone().filter(|_| !keys.is_empty()) {
            Some(authority) => {
                let (trust, notes) = (egress.trust.clone(), notes.clone());
                let interception = Interception { site, asked, keys, authority, trust, notes };
                interception.answer(request, chores).await
            }
            None => {
                let reply = site.forward(request, &chores).await;
                reply.inspect_err(|failure| notes.failed(&authority(&asked), failure))
            }
        }
    }
}

impl Policy {
    async fn admit(&self, asked: &Url) -> Result<Site, Refusal> {
        let (host, port) = endpoint(asked)?;
        let as_asked = |refusal| Refusal { target: format!("{host}:{port}"), ..refusal };
        let url = self.meant_by(asked, &host);
        self.egress.allowlist.check(&url).map_err(as_asked)?;
        let name = loopback::name_for_code(&host);
        if self.narrowing.as_ref().is_some_and(|all| !all.iter().any(|one| one.admits(&name, port)))
        {
            return Err(as_asked(Refusal::new("", "the request's `allow` leaves it out", None)));
        }
        Ok(Site::find(&self.egress.allowlist, &url).await.map_err(as_asked)?.known_as(asked))
    }

    /// The code's name for this machine means whichever of ours is allowed, and has the most secrets.
    fn meant_by(&self, asked: &Url, host: &Host) -> Url {
        let Egress { keys, allowlist, .. } = &self.egress;
        let spellings = loopback::is_alias(host).then(loopback::spellings).into_iter().flatten();
        let urls = spellings.filter_map(|host| {
            let mut url = asked.clone();
            url.set_host(Some(&host.to_string())).ok().map(|()| url)
        });
        let secrets_for = |url: &Url| keys.iter().filter(|key| key.is_for(url)).count();
        let rank = |url: &Url| (allowlist.check(url).is_err(), Reverse(secrets_for(url)));
        urls.min_by_key(rank).unwrap_or_else(|| asked.clone())
    }
}

#[async_trait]
impl gateway::Passage for Passage {
    async fn serve(&self, connection: Box<dyn Connection>) {
        let Policy { egress, meter, notes, .. } = &*self.0;
        if egress.places.available_permits() == 0 {
            notes.crowded();
        }
        let _place = egress.places.acquire().await;
        let this = self.clone();
        let answer = move |request, chores| this.clone().answer(request, chores);
        meter.watch(connection, |connection| server::serve(connection, answer)).await;
    }
}
