//! Where the user has said not to go.

use std::collections::HashSet;

use url::Url;

/// The targets of links whose click was declined, which a model may then not reach by their
/// address. Another query or spelling is the same target.
#[derive(Debug, Default)]
pub struct DeclinedLinks(HashSet<String>);

impl DeclinedLinks {
    /// Adds a target.
    pub fn insert(&mut self, url: &Url) {
        self.0.insert(key(url));
    }

    /// Whether a URL leads to one.
    pub fn contains(&self, url: &Url) -> bool {
        self.0.contains(&key(url))
    }
}

fn key(url: &Url) -> String {
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    format!("{host}:{}/{}", url.port().unwrap_or(0), parts.join("/"))
}
