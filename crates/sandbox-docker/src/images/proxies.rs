//! The proxies that a build's commands are given.

use std::collections::HashMap;

use url::{Host, Url};

/// Each variable, and its name in the `docker` command's settings.
const NAMES: [(&str, &str); 3] =
    [("http_proxy", "httpProxy"), ("https_proxy", "httpsProxy"), ("no_proxy", "noProxy")];

/// Takes each from our variables, or else from those settings. Also gives the names of any that
/// are left out for being on a loopback that the build cannot reach.
pub(super) fn for_build(
    variable: impl Fn(&str) -> Option<String>,
    configured: impl Fn(&str) -> Option<String>,
    reaches_loopback: bool,
) -> (HashMap<String, String>, Vec<&'static str>) {
    let (mut proxies, mut left_out) = (HashMap::new(), Vec::new());
    for (name, setting) in NAMES {
        let mut own = variable(name).or_else(|| variable(&name.to_uppercase()));
        let is_out_of_reach =
            |proxy: &mut String| name != "no_proxy" && !reaches_loopback && is_on_loopback(proxy);
        let dropped = own.take_if(is_out_of_reach);
        match own.or_else(|| configured(setting)) {
            Some(proxy) => drop(proxies.insert(name.to_owned(), proxy)),
            None => left_out.extend(dropped.map(|_| name)),
        }
    }
    (proxies, left_out)
}

fn is_on_loopback(proxy: &str) -> bool {
    let address = proxy.split_once("://").map_or(proxy, |(_, rest)| rest);
    Url::parse(&format!("http://{address}")).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_on_our_loopback_goes_only_where_it_can_be_reached() {
        let given = |own: &str, configured: Option<&str>, reaches_loopback| {
            let variable = |name: &str| (name == "HTTP_PROXY").then(|| own.to_owned());
            let configured =
                |name: &str| configured.filter(|_| name == "httpProxy").map(Into::into);
            let (mut proxies, left_out) = for_build(variable, configured, reaches_loopback);
            (proxies.remove("http_proxy"), left_out)
        };
        for own in ["http://127.0.0.1:1", "localhost:1", "socks5h://u:p@[::1]:1", "http://127.1/"] {
            assert_eq!(given(own, Some("other"), true), (Some(own.into()), vec![]));
            assert_eq!(given(own, Some("other"), false), (Some("other".into()), vec![]));
            assert_eq!(given(own, None, false), (None, vec!["http_proxy"]));
        }
        assert_eq!(given("localhost.test:1", None, false).0.unwrap(), "localhost.test:1");
    }
}
