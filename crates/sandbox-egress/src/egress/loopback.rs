//! This machine's loopback has one name for the code, and three for the allowlist.

use std::net::{Ipv4Addr, Ipv6Addr};

use sandbox_core::gateway::HOST_NAME;
use url::Host;

use crate::rule::Rule;

pub(super) fn spellings() -> [Host; 3] {
    [
        Host::Domain("localhost".into()),
        Host::Ipv4(Ipv4Addr::LOCALHOST),
        Host::Ipv6(Ipv6Addr::LOCALHOST),
    ]
}

pub(super) fn is_alias(host: &Host) -> bool {
    matches!(host, Host::Domain(name) if name == HOST_NAME)
}

pub(super) fn name_for_code(host: &Host) -> Host {
    if spellings().contains(host) { Host::Domain(HOST_NAME.into()) } else { host.clone() }
}

pub(super) fn as_code_knows(rule: &Rule) -> Rule {
    if rule.subdomains { rule.clone() } else { Rule { host: name_for_code(&rule.host), ..*rule } }
}

pub(super) fn as_host_knows(rule: &Rule) -> Rule {
    if is_alias(&rule.host) && !rule.subdomains {
        return Rule { host: Host::Domain("localhost".into()), ..*rule };
    }
    rule.clone()
}
