//! The allowlist of `sandbox-egress`, with this crate's [`Error`].

use std::{fmt, net::SocketAddr};

use sandbox_egress::{Refusal, Resolver};
use url::Url;

use crate::Error;

/// The hosts and ports that may be reached, over http and https. It starts empty.
///
/// A name that resolves to a loopback, private or link-local address is refused, unless that
/// address is allowed too. Allowing `localhost` allows its loopback addresses.
///
/// ```
/// let allowlist = agent_tools::Allowlist::new().allow("*.example.com")?.allow("localhost:8000")?;
/// assert!(allowlist.check(&"https://docs.example.com/a".parse().unwrap()).is_ok());
/// assert!(allowlist.check(&"http://localhost:8001".parse().unwrap()).is_err());
/// # Ok::<(), agent_tools::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Allowlist(sandbox_egress::Allowlist);

impl Allowlist {
    /// A list that allows nothing.
    pub fn new() -> Self {
        Self(sandbox_egress::Allowlist::new())
    }

    /// Allows `HOST` on ports 80 and 443, or `HOST:PORT`. `*.example.com` covers every subdomain,
    /// and not `example.com` itself.
    pub fn allow(self, pattern: &str) -> Result<Self, Error> {
        self.0
            .allow(pattern)
            .map(Self)
            .map_err(|error| Error::invalid(error.to_string()).with_source(error))
    }

    /// Allows exactly the host and port of a URL.
    pub fn allow_url(self, url: &Url) -> Result<Self, Error> {
        self.0
            .allow_url(url)
            .map(Self)
            .map_err(|refusal| Error::invalid(refusal.explain()).with_source(refusal))
    }

    /// Uses a resolver other than the system's.
    pub fn resolver(self, resolver: impl Resolver) -> Self {
        Self(self.0.resolver(resolver))
    }

    /// Reaches what is allowed through the proxy that `HTTP_PROXY`, `HTTPS_PROXY` or `ALL_PROXY`
    /// names. See [`sandbox_egress::Allowlist::obey_proxy_variables`].
    pub fn obey_proxy_variables(self) -> Self {
        Self(self.0.obey_proxy_variables())
    }

    /// Checks the scheme, host and port, without looking anything up.
    pub fn check(&self, url: &Url) -> Result<(), Refusal> {
        self.0.check(url)
    }

    /// Checks a URL, and gives the addresses that may be connected to for it. Connect to these,
    /// and not to the name, which could resolve differently a second time.
    pub async fn resolve(&self, url: &Url) -> Result<Vec<SocketAddr>, Refusal> {
        self.0.resolve(url).await
    }
}

impl Default for Allowlist {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Allowlist> for sandbox_egress::Allowlist {
    fn from(allowlist: Allowlist) -> Self {
        allowlist.0
    }
}

impl fmt::Debug for Allowlist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
