//! One entry of an allowlist.

use std::{fmt, net::IpAddr};

use url::Host;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Rule {
    pub(crate) host: Host,
    pub(crate) subdomains: bool,
    /// Without one, 80 and 443.
    pub(crate) port: Option<u16>,
}

impl Rule {
    pub(crate) fn parse(pattern: &str) -> Option<Self> {
        let (subdomains, rest) =
            pattern.strip_prefix("*.").map_or((false, pattern), |rest| (true, rest));
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().filter(|&port| port > 0)?)),
            None => (rest, None),
        };
        let host = canonical(Host::parse(host).ok()?)?;
        (!subdomains || matches!(host, Host::Domain(_))).then_some(Self { host, subdomains, port })
    }

    pub(crate) fn admits(&self, host: &Host, port: u16) -> bool {
        self.has_host(host) && self.has_port(port)
    }

    /// Whether anything is admitted by both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let covers = |wide: &Self, narrow: &Self| wide.subdomains && wide.has_host(&narrow.host);
        let is_same = self.host == other.host && self.subdomains == other.subdomains;
        (is_same || covers(self, other) || covers(other, self))
            && (self.has_port(other.port.unwrap_or(80)) || other.has_port(self.port.unwrap_or(80)))
    }

    fn has_host(&self, host: &Host) -> bool {
        match (host, &self.host) {
            (Host::Domain(name), Host::Domain(parent)) if self.subdomains => {
                name.strip_suffix(parent).is_some_and(|rest| rest.len() > 1 && rest.ends_with('.'))
            }
            _ => *host == self.host,
        }
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.map_or(matches!(port, 80 | 443), |allowed| allowed == port)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.subdomains { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// One spelling for each host. A name is also kept to what is safe to paste into a shell, since we
/// suggest that of names which a page has chosen.
pub(crate) fn canonical(host: Host) -> Option<Host> {
    match host {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let is_label = |label: &str| {
                !label.is_empty()
                    && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
            };
            let is_plain =
                name.len() < 254 && !name.starts_with('-') && name.split('.').all(is_label);
            is_plain.then(|| Host::Domain(name.into()))
        }
        Host::Ipv6(address) => Some(host_of(address.to_canonical())),
        address => Some(address),
    }
}

pub(crate) fn is_local_name(name: &str) -> bool {
    name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
}

pub(crate) fn host_of(address: IpAddr) -> Host {
    match address {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_rules_overlap_if_some_host_and_port_is_in_both() {
        for (one, other, is_overlap) in [
            ("a.test", "A.test:443", true),
            ("a.test", "a.test:81", false),
            ("a.test:80", "a.test:443", false),
            ("*.a.test", "a.test", false),
            ("*.a.test", "b.a.test", true),
            ("*.a.test", "*.b.a.test", true),
            ("*.a.test:81", "*.a.test:81", true),
            ("*.b.a.test", "b.a.test", false),
        ] {
            let (one, other) = (Rule::parse(one).unwrap(), Rule::parse(other).unwrap());
            assert_eq!([one.overlaps(&other), other.overlaps(&one)], [is_overlap; 2], "{one}");
        }
    }
}
