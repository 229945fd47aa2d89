//! Values that one host may be given, and that nothing else may see.

use std::fmt;

use regex::{NoExpand, Regex, RegexBuilder};
use url::Url;

use crate::{Allowlist, Refusal, rule::is_local_name};

const MAX_VALUE_BYTES: usize = 4096;

/// Named values, each for certain hosts. For a browser, `{{NAME}}` stands for one wherever it must
/// not appear. Code is given them with [`Egress::secrets`](crate::Egress::secrets).
///
/// ```
/// let secrets = sandbox_egress::Secrets::new().with("PASSWORD", "example.com", "open sesame")?;
/// assert_eq!(secrets.hide("/login?p=open%20sesame"), "/login?p={{PASSWORD}}");
/// assert!(secrets.value("PASSWORD", &"https://example.com/".parse().unwrap()).is_some());
/// assert!(secrets.value("PASSWORD", &"https://example.org/".parse().unwrap()).is_none());
/// # Ok::<(), sandbox_egress::InvalidSecret>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Secrets(pub(crate) Vec<Secret>);

#[derive(Clone)]
pub(crate) struct Secret {
    pub(crate) name: String,
    host: String,
    pub(crate) admitted: Allowlist,
    pub(crate) value: String,
    pub(crate) spellings: Regex,
}

impl Secrets {
    /// No secrets.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value for `host`, which is written as for [`Allowlist::allow`]. The same name may be
    /// added again for another host.
    pub fn with(mut self, name: &str, host: &str, value: &str) -> Result<Self, InvalidSecret> {
        let invalid = |why: &dyn fmt::Display| InvalidSecret(format!("the secret {name:?} {why}"));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(invalid(&"needs a name of letters, digits and _"));
        }
        if value.trim().is_empty() {
            return Err(invalid(&"is empty; give it a value"));
        }
        if value.contains(char::is_control) {
            return Err(invalid(&"holds a line break or another control character; remove that"));
        }
        if value.len() > MAX_VALUE_BYTES {
            return Err(invalid(&format_args!("is over the limit of {MAX_VALUE_BYTES} bytes")));
        }
        let admitted = Allowlist::new().allow(host);
        let admitted =
            admitted.map_err(|error| invalid(&format_args!("has a bad host: {error}")))?;
        let spellings = spellings(value).map_err(|_| invalid(&"is too long to be searched for"))?;
        let (name, host, value) = (name.into(), host.trim().into(), value.into());
        self.0.push(Secret { name, host, admitted, value, spellings });
        // One value may be part of another, and the longer must be hidden whole.
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.value.len()));
        Ok(self)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each name, with a host that it is for.
    pub fn hosts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|secret| (secret.name.as_str(), secret.host.as_str()))
    }

    /// The value, if it is for this URL's host. Plain http will do only on loopback, or where the
    /// host was given with a port other than 443.
    pub fn value(&self, name: &str, url: &Url) -> Option<&str> {
        let is_loopback = match url.host()? {
            url::Host::Domain(name) => is_local_name(name),
            url::Host::Ipv4(address) => address.is_loopback(),
            url::Host::Ipv6(address) => address.is_loopback(),
        };
        let port = url.port_or_known_default()?;
        let fits = |secret: &&Secret| {
            let is_named_port = port != 443 && secret.host.ends_with(&format!(":{port}"));
            secret.name == name
                && secret.admitted.check(url).is_ok()
                && (url.scheme() == "https" || is_loopback || is_named_port)
        };
        self.0.iter().find(fits).map(|secret| secret.value.as_str())
    }

    /// Where in `text` there is a value, as ranges of bytes.
    pub fn find(&self, text: &str) -> Vec<std::ops::Range<usize>> {
        let found = self.0.iter().flat_map(|secret| secret.spellings.find_iter(text));
        found.map(|found| found.range()).collect()
    }

    /// Puts its placeholder for each value: in any case of letters, and as URLs, JSON and HTML
    /// escape it.
    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for Secret { name, spellings, .. } in &self.0 {
            text = spellings.replace_all(&text, NoExpand(&format!("{{{{{name}}}}}"))).into_owned();
        }
        text
    }

    /// A page can put a value in the name of a host.
    pub fn hide_in(&self, refusal: &Refusal) -> Refusal {
        let allow = refusal.allow.clone().filter(|pattern| self.find(pattern).is_empty());
        let (target, reason) = (self.hide(&refusal.target), self.hide(&refusal.reason));
        Refusal { target, reason, allow, ..*refusal }
    }
}

fn spellings(value: &str) -> Result<Regex, regex::Error> {
    let word = |word: &str| word.chars().map(spellings_of).collect::<String>();
    let words: Vec<_> = value.split_whitespace().map(word).collect();
    RegexBuilder::new(&words.join(r"(?:\s|\+|%(?:25)*(?:20|2b))+")).case_insensitive(true).build()
}

pub(crate) fn spellings_of(c: char) -> String {
    let plain = regex::escape(c.encode_utf8(&mut [0; 4]));
    if c.is_ascii_alphanumeric() {
        return plain;
    }
    // A URL inside a URL is escaped twice.
    let in_url: String = c.to_string().bytes().map(|byte| format!("%(?:25)*{byte:02x}")).collect();
    let in_json: String =
        c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect();
    let named = [('&', "|amp"), ('<', "|lt"), ('>', "|gt"), ('"', "|quot"), ('\'', "|apos")];
    let name = named.iter().find(|(other, _)| *other == c).map_or("", |(_, name)| name);
    let in_html = format!("&(?:#0*{0}|#x0*{0:x}{name});", u32::from(c));
    format!(r"(?:{in_url}|{in_json}|{in_html}|\\?{plain})")
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.hosts()).finish()
    }
}

/// A secret that cannot be used. The message never holds its value.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSecret(String);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_however_it_is_escaped() {
        let secrets = Secrets::new().with("A", "a.test", "pé \"$1").unwrap();
        let secrets = secrets.with("B", "a.test", "pé \"$1 more").unwrap();
        for text in ["PÉ \n \"$1", "p%C3%A9+%22%241", "p%25c3%25a9%2520%2522$1", r#"p\u00e9 \"$1"#]
        {
            assert_eq!(secrets.hide(&format!("<{text}>")), "<{{A}}>", "{text}");
        }
        assert_eq!(secrets.hide("pé \"$1 more"), "{{B}}");
        assert!(!format!("{secrets:?}").contains("$1"));
        let longest = "é/".repeat(MAX_VALUE_BYTES / 3);
        assert_eq!(Secrets::new().with("C", "a.test", &longest).unwrap().hide(&longest), "{{C}}");
    }

    #[test]
    fn a_value_is_for_its_host_alone_and_not_for_plain_http_by_accident() {
        for (host, url, is_given) in [
            ("a.test", "https://a.test/x", true),
            ("a.test", "http://a.test/", false),
            ("a.test", "http://a.test:443/", false),
            ("a.test", "https://a.test:8443/", false),
            ("a.test", "https://b.a.test/", false),
            ("a.test", "https://a.test@b.test/", false),
            ("a.test:80", "http://a.test/", true),
            ("localhost", "http://localhost/", true),
            ("127.0.0.1:81", "http://127.0.0.1:82/", false),
        ] {
            let secrets = Secrets::new().with("A", host, "value").unwrap();
            assert_eq!(secrets.value("A", &url.parse().unwrap()).is_some(), is_given, "{url}");
        }
    }

    #[test]
    fn a_bad_secret_is_refused_without_being_shown() {
        for (name, host, value, why) in [
            ("A-B", "a.test", "hush", "name"),
            ("A", "https://a.test", "hush", "bad host"),
            ("A", "a.test", " ", "empty"),
            ("A", "a.test", "hush\r", "line break"),
            ("A", "a.test", &"hush".repeat(2000), "limit"),
        ] {
            let error = Secrets::new().with(name, host, value).unwrap_err().to_string();
            assert!(error.contains(why) && !error.contains("hush"), "{error}");
        }
    }
}
