//! Puts secrets' values for their placeholders in a request.

use std::sync::Arc;

use aho_corasick::AhoCorasick;
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{
    Request,
    header::{ACCEPT_ENCODING, HeaderValue},
};
use url::{Url, form_urlencoded};

use super::{
    loopback,
    notes::Notes,
    scrub::{Scrubber, Spelling},
};
use crate::{allowlist::endpoint, rule::Rule, secrets::Secret, server::Failure};

/// A value can be far longer than its placeholder.
const MAX_PER_REQUEST: usize = 32;

/// A secret, and one host that it is for.
pub(super) struct Key {
    pub(super) name: String,
    pub(super) rule: Rule,
    /// It is the same in every run, so that a file or a transcript that holds it goes on working.
    pub(super) placeholder: String,
    value: String,
}

impl Key {
    pub(super) fn all_of(secret: &Secret) -> impl Iterator<Item = Self> {
        secret.admitted.rules.iter().map(|rule| Self {
            name: secret.name.clone(),
            rule: loopback::as_host_knows(rule),
            placeholder: format!("atlas-secret-{}-placeholder", secret.name),
            // A server strips a header, and would send back what no longer matched.
            value: secret.value.trim().into(),
        })
    }

    pub(super) fn is_for(&self, url: &Url) -> bool {
        endpoint(url).is_ok_and(|(host, port)| self.rule.admits(&host, port))
    }

    /// As it is, and as servers commonly escape it in JSON and in URLs.
    fn spellings(&self) -> impl Iterator<Item = Spelling> {
        let in_json = self.value.replace('\\', r"\\").replace('"', "\\\"");
        let in_form: String = form_urlencoded::byte_serialize(self.value.as_bytes()).collect();
        let in_path = in_form.replace('+', "%20");
        [self.value.clone(), in_json.replace('/', r"\/"), in_json, in_form, in_path]
            .into_iter()
            .map(|text| self.spelling(text, &self.placeholder))
    }

    fn spelling(&self, hidden: impl Into<Vec<u8>>, shown: impl AsRef<[u8]>) -> Spelling {
        Spelling { name: self.name.clone(), hidden: hidden.into(), shown: shown.as_ref().into() }
    }
}

/// Unless the way to the site `is_private`, the placeholders stay. Gives what cleans the reply.
pub(super) fn put_values<B>(
    request: &mut Request<B>,
    keys: &[Arc<Key>],
    is_private: bool,
    notes: &Notes,
) -> Result<Scrubber, Failure> {
    let failed = |error: &dyn std::error::Error| Failure::bad_request(error.to_string());
    let placeholders = AhoCorasick::new(keys.iter().map(|key| &key.placeholder));
    let placeholders = placeholders.map_err(|error| failed(&error))?;
    let values: Vec<_> = keys.iter().map(|key| &key.value).collect();
    let mut spellings: Vec<_> = keys.iter().flat_map(|key| key.spellings()).collect();
    for found in placeholders.find_iter(&request.uri().to_string()) {
        notes.not_replaced(&keys[found.pattern()].name, "in a URL");
    }
    let mut count = 0;
    for header in request.headers_mut().values_mut() {
        let basic = basic_credentials(header);
        let text = basic.as_ref().map_or(header.as_bytes(), |(_, decoded)| decoded);
        let Some(key) = placeholders.find(text).map(|found| &keys[found.pattern()]) else {
            continue;
        };
        if !is_private {
            notes.not_replaced(&key.name, "over plain HTTP");
            continue;
        }
        count += placeholders.find_iter(text).count();
        if count > MAX_PER_REQUEST {
            let why = format!("a request may hold {MAX_PER_REQUEST} placeholders; send fewer");
            return Err(Failure::bad_request(why));
        }
        let mut text = placeholders.replace_all_bytes(text, &values);
        if let Some((as_sent, _)) = basic {
            let encoded = BASE64_STANDARD.encode(text);
            text = format!("Basic {encoded}").into();
            spellings.push(key.spelling(encoded, as_sent));
        }
        *header = HeaderValue::from_bytes(&text).map_err(|error| failed(&error))?;
        header.set_sensitive(true);
    }
    // A compressed reply could not be searched.
    request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    Scrubber::new(spellings, notes.clone()).map_err(|error| failed(&error))
}

/// git and pip send a token so. Gives it encoded and decoded.
fn basic_credentials(header: &HeaderValue) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    scheme.eq_ignore_ascii_case("basic").then(|| (encoded.trim().into(), decoded))
}
