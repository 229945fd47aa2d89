//! Which hosts may be reached. This is enforced in code, and never left to a prompt.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use hyper_util::client::proxy::matcher::Matcher;
use tokio::{net::TcpStream, time::timeout};
use url::{Host, Url};

use crate::{
    Refusal,
    resolver::{Resolver, SystemResolver},
    rule::{Rule, canonical, host_of, is_local_name},
    upstream::Upstream,
};

/// How long an address of the local network has to answer, before the upstream proxy is used.
const NEARBY_TIME: Duration = Duration::from_secs(2);

/// The hosts and ports that may be reached, over http and https. It starts empty.
///
/// A name that resolves to a loopback, private or link-local address is refused, unless that
/// address is allowed too. Allowing `localhost` allows its loopback addresses.
///
/// ```
/// let allowlist = sandbox_egress::Allowlist::new().allow("*.example.com")?.allow("localhost:8000")?;
/// assert!(allowlist.check(&"https://docs.example.com/a".parse().unwrap()).is_ok());
/// assert!(allowlist.check(&"http://localhost:8001".parse().unwrap()).is_err());
/// # Ok::<(), sandbox_egress::InvalidPattern>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Allowlist {
    pub(crate) rules: Vec<Rule>,
    resolver: Arc<dyn Resolver>,
    upstreams: Option<Arc<Matcher>>,
}

/// How to reach a URL that is allowed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// At one of these addresses, and not by its name.
    Direct(Vec<SocketAddr>),
    /// Through the proxy that the environment names, which is at this host and port.
    Upstream(String),
}

impl Allowlist {
    /// A list that allows nothing.
    pub fn new() -> Self {
        Self { rules: Vec::new(), resolver: Arc::new(SystemResolver), upstreams: None }
    }

    /// Allows `HOST` on ports 80 and 443, or `HOST:PORT`. `*.example.com` covers every subdomain,
    /// and not `example.com` itself.
    pub fn allow(mut self, pattern: &str) -> Result<Self, InvalidPattern> {
        self.rules.push(parse(pattern)?);
        Ok(self)
    }

    /// Allows exactly the host and port of a URL.
    pub fn allow_url(mut self, url: &Url) -> Result<Self, Refusal> {
        let (host, port) = endpoint(url)?;
        self.rules.push(Rule { host, subdomains: false, port: Some(port) });
        Ok(self)
    }

    /// Uses a resolver other than the system's.
    pub fn resolver(self, resolver: impl Resolver) -> Self {
        Self { resolver: Arc::new(resolver), ..self }
    }

    /// Reaches what is allowed through the proxy that `HTTP_PROXY`, `HTTPS_PROXY` or `ALL_PROXY`
    /// names, unless `NO_PROXY` lists it, or it is a local or private address that answers.
    ///
    /// That proxy looks a name up for itself, so only it can keep the name from leading inward.
    pub fn obey_proxy_variables(self) -> Self {
        Self { upstreams: Some(Arc::new(Matcher::from_env())), ..self }
    }

    /// Checks a URL as [`resolve`](Self::resolve) does, and says how to reach it.
    pub async fn route(&self, url: &Url) -> Result<Route, Refusal> {
        let route = self.find_route(url).await;
        // Code or a page chose the host's name, which may therefore hold data or a secret.
        let is_met =
            |rule: &&Rule| endpoint(url).is_ok_and(|(host, port)| rule.admits(&host, port));
        let rule = || self.rules.iter().find(is_met).map(ToString::to_string);
        tracing::debug!(rule = rule(), allowed = route.is_ok(), "checked a destination");
        route
    }

    async fn find_route(&self, url: &Url) -> Result<Route, Refusal> {
        let Some(upstream) = self.upstream(url) else {
            return self.resolve(url).await.map(Route::Direct);
        };
        let addresses = match self.resolve(url).await {
            // Behind a proxy, it is usual that no outside name resolves.
            Err(refusal) if refusal.is_unresolved && !url.domain().is_some_and(is_local_name) => {
                Vec::new()
            }
            found => found?,
        };
        // To a proxy on another machine, our loopback would mean its own.
        if addresses.iter().any(|address| address.ip().is_loopback()) && !upstream.is_local() {
            return Ok(Route::Direct(addresses));
        }
        for address in addresses.into_iter().filter(|address| !is_public(address.ip())).take(4) {
            if let Ok(Ok(_)) = timeout(NEARBY_TIME, TcpStream::connect(address)).await {
                return Ok(Route::Direct(vec![address]));
            }
        }
        Ok(Route::Upstream(upstream.address()))
    }

    pub(crate) fn upstream(&self, url: &Url) -> Option<Upstream> {
        let origin = url.origin().ascii_serialization().parse().ok()?;
        self.upstreams.as_ref()?.intercept(&origin).map(Upstream)
    }

    /// Checks the scheme, host and port, without looking anything up.
    pub fn check(&self, url: &Url) -> Result<(), Refusal> {
        let (host, port) = endpoint(url)?;
        if self.admits(&host, port) {
            return Ok(());
        }
        let target = format!("{host}:{port}");
        let allow = Some(if matches!(port, 80 | 443) { host.to_string() } else { target.clone() });
        Err(Refusal::new(target, "it is not on the allowlist", allow))
    }

    /// Checks a URL, and gives the addresses that may be connected to for it. Connect to these,
    /// and not to the name, which could resolve differently a second time.
    pub async fn resolve(&self, url: &Url) -> Result<Vec<SocketAddr>, Refusal> {
        // Even a look-up would carry a name, chosen by the page, off this machine.
        self.check(url)?;
        let (host, port) = endpoint(url)?;
        let target = format!("{host}:{port}");
        let unresolved = |why| Refusal { is_unresolved: true, ..Refusal::new(&target, why, None) };
        let name = match &host {
            Host::Ipv4(address) => return Ok(vec![(*address, port).into()]),
            Host::Ipv6(address) => return Ok(vec![(*address, port).into()]),
            Host::Domain(name) => name,
        };
        let found = timeout(Duration::from_secs(10), self.resolver.resolve(name)).await;
        let found = found.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let found =
            found.map_err(|error| unresolved(format!("its name does not resolve: {error}")))?;
        let (admitted, others): (Vec<_>, Vec<_>) = found
            .iter()
            .map(|address| SocketAddr::new(address.to_canonical(), port))
            .partition(|address| {
                let ip = address.ip();
                is_public(ip)
                    || (is_local_name(name) && ip.is_loopback())
                    || self.admits(&host_of(ip), port)
            });
        match others.first() {
            _ if !admitted.is_empty() => Ok(admitted),
            Some(inner) => {
                let reason =
                    format!("it resolves to {}, which is not a public address", inner.ip());
                Err(Refusal::new(target, reason, Some(inner.to_string())))
            }
            None => Err(unresolved("its name has no address".into())),
        }
    }

    fn admits(&self, host: &Host, port: u16) -> bool {
        self.rules.iter().any(|rule| rule.admits(host, port))
    }
}

impl Default for Allowlist {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Allowlist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.rules).finish()
    }
}

/// Text that is not a host with perhaps a port.
#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "{0:?} cannot be allowed; give a host and perhaps a port, with no scheme or path, such as \
     example.com, '*.example.com' or 127.0.0.1:8000"
)]
pub struct InvalidPattern(String);

pub(crate) fn parse(pattern: &str) -> Result<Rule, InvalidPattern> {
    Rule::parse(pattern.trim()).ok_or_else(|| InvalidPattern(pattern.to_owned()))
}

pub(crate) fn endpoint(url: &Url) -> Result<(Host, u16), Refusal> {
    let host = url.host().filter(|_| matches!(url.scheme(), "http" | "https"));
    let port = url.port_or_known_default().filter(|&port| port > 0);
    host.and_then(|host| canonical(host.to_owned())).zip(port).ok_or_else(|| {
        let reason = "only http and https URLs with a plain host and port can be opened";
        Refusal::new(format!("{:.200}", url.as_str()), reason, None)
    })
}

fn is_public(address: IpAddr) -> bool {
    let embedded = |high: u16, low: u16| {
        is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
    };
    match address {
        IpAddr::V4(v4) => {
            let is_reserved = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(is_reserved || v4.is_loopback() || v4.is_private() || v4.is_link_local())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use async_trait::async_trait;
    use proptest::prelude::*;

    use super::*;

    fn list(patterns: &str) -> Allowlist {
        patterns.split(' ').try_fold(Allowlist::new(), Allowlist::allow).unwrap()
    }

    fn admits(allowlist: &Allowlist, url: &str) -> bool {
        url.parse().is_ok_and(|url| allowlist.check(&url).is_ok())
    }

    #[test]
    fn scheme_host_and_port_must_all_match() {
        let allowlist = list("Docs.test *.wild.test:8080 127.0.0.1:81 [::1] bücher.test");
        let admitted = "https://DOCS.test./a http://a.b.wild.test:8080 http://0x7f.1:81 http://[::1] \
                        http://[::ffff:127.0.0.1]:81 http://xn--bcher-kva.test";
        let refused = "http://docs.test:81 http://a.docs.test http://docs.test.evil.test ftp://docs.test:80 \
                       http://docs.test@evil.test http://evil.test\\@docs.test http://evil.test#@docs.test \
                       http://wild.test:8080 http://awild.test:8080 http://a.wild.test file:///etc/passwd \
                       http://localhost:81 javascript:alert(1) http://.wild.test:8080";
        admitted.split_whitespace().for_each(|url| assert!(admits(&allowlist, url), "{url}"));
        refused.split_whitespace().for_each(|url| assert!(!admits(&allowlist, url), "{url}"));
        for bad in [
            "",
            "*",
            "*.",
            "a.*.test",
            "*.1.2.3.4",
            "http://a.test",
            "a.test/b",
            "a.test:0",
            "a:b",
            "::1",
        ] {
            assert!(Allowlist::new().allow(bad).is_err(), "{bad}");
        }
    }

    #[tokio::test]
    async fn loopback_is_never_left_to_a_proxy_on_another_machine() {
        let upstreams = Some(Arc::new(Matcher::builder().all("http://proxy.test:3128").build()));
        let list = Allowlist { upstreams, ..Allowlist::new().allow("127.0.0.1:8000").unwrap() };
        let route = list.route(&"http://127.0.0.1:8000/".parse().unwrap()).await;
        assert!(matches!(route, Ok(Route::Direct(_))));
        let list = list.allow("app.localhost").unwrap().resolver(Always(Vec::new()));
        assert!(list.route(&"http://app.localhost./".parse().unwrap()).await.is_err());
    }

    #[test]
    fn no_advice_is_given_that_the_command_line_would_refuse() {
        for url in ["http://a.test:0", "http://-a.test", "http://a$b.test"] {
            let refusal = list("docs.test").check(&url.parse().unwrap()).unwrap_err();
            assert_eq!(refusal.allow(), None, "{url}");
        }
    }

    struct Always(Vec<IpAddr>);

    #[async_trait]
    impl Resolver for Always {
        async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
            Ok(self.0.clone())
        }
    }

    /// Nothing is connected to: `resolve` only says where a connection could go.
    #[tokio::test]
    async fn a_name_that_leads_inward_needs_its_address_allowed() {
        let url = "http://docs.test".parse().unwrap();
        let inward = "127.0.0.2 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 0.0.0.0 ::1 :: \
                      fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        for address in inward.split_whitespace() {
            let allowlist = list("docs.test").resolver(Always(vec![address.parse().unwrap()]));
            let refusal = allowlist.resolve(&url).await.unwrap_err();
            assert!(
                allowlist.allow(refusal.allow().unwrap()).unwrap().resolve(&url).await.is_ok(),
                "{address}"
            );
        }
        let outward = list("docs.test").resolver(Always(vec![[192, 0, 2, 1].into()]));
        assert_eq!(outward.resolve(&url).await.unwrap(), [([192, 0, 2, 1], 80).into()]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn no_spelling_reaches_another_host(text in "https?://(a\\.test|b|\\.|@|:|80|81|/|\\\\|#|%2e|。|\\$|\\[::1\\]){1,7}") {
            let Ok(url) = Url::parse(&text) else { return Ok(()) };
            let (host, port) = (url.host_str().unwrap(), url.port_or_known_default().unwrap());
            match list("*.a.test").check(&url) {
                Ok(()) => prop_assert!(host.trim_end_matches('.').ends_with(".a.test") && matches!(port, 80 | 443)),
                Err(Refusal { allow: Some(advice), .. }) => prop_assert!(admits(&list(&advice), &text) && !advice.contains('$')),
                Err(_) => {}
            }
        }
    }
}
