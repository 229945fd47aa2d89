//! Puts secrets' values for their placeholders in a request.

use std::sync::Arc;

use aho_corasick::AhoCorasick;
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{
    Request,
    header::{ACCEPT_ENCODING, HeaderValue},
};
use regex::bytes::RegexBuilder;
use url::Url;

use super::{
    loopback,
    notes::Notes,
    scrub::{Hidden, Scrubber, Sought},
};
use crate::{
    allowlist::endpoint,
    rule::Rule,
    secrets::{Secret, spellings_of},
    server::Failure,
};

/// A value can be far longer than its placeholder.
const MAX_PER_REQUEST: usize = 32;
/// Of those with a secret in them. As much of the reply is held back, and searched for them.
const MAX_BASIC_BYTES: usize = 8192;

/// A secret, and one host that it is for.
pub(super) struct Key {
    pub(super) name: String,
    pub(super) rule: Rule,
    /// It is the same in every run, so that a file or a transcript that holds it goes on working.
    pub(super) placeholder: String,
    pub(super) hidden: Hidden,
    /// The same in base64, as Basic credentials have it.
    pub(super) encoded: Hidden,
    value: String,
}

impl Key {
    pub(super) fn all_of(secret: &Secret) -> Result<Vec<Self>, regex::Error> {
        let (name, value) = (&secret.name, secret.value.trim());
        let placeholder = format!("atlas-secret-{name}-placeholder");
        let spellings =
            RegexBuilder::new(secret.spellings.as_str()).case_insensitive(true).build()?;
        let hide = |sought| Hidden { name: name.clone(), sought, shown: placeholder.clone() };
        let hidden = hide(Sought::Spellings(spellings, longest_spelling(value)));
        let encoded = hide(in_base64(value)?);
        let key = |rule| Self {
            name: name.clone(),
            rule: loopback::as_host_knows(rule),
            placeholder: placeholder.clone(),
            hidden: hidden.clone(),
            encoded: encoded.clone(),
            value: value.into(),
        };
        Ok(secret.admitted.rules.iter().map(key).collect())
    }

    /// One for `localhost` is for its addresses too.
    pub(super) fn is_for(&self, url: &Url) -> bool {
        let Ok((host, port)) = endpoint(url) else { return false };
        let [localhost, addresses @ ..] = loopback::spellings();
        self.rule.admits(&host, port)
            || addresses.contains(&host) && self.rule.admits(&localhost, port)
    }
}

fn longest_spelling(text: &str) -> usize {
    text.bytes().map(|byte| if byte.is_ascii_alphanumeric() { 1 } else { 7 }).sum()
}

/// The code chooses the bytes around a value, and so which of three encodings it has, and whether
/// there is a `+`, `/` or `=` near it for a site to escape.
fn in_base64(value: &str) -> Result<Sought, regex::Error> {
    // The character at each end also has bits of the byte beside the value.
    let edge = format!("(?:[a-z0-9]|{}|{})?", spellings_of('+'), spellings_of('/'));
    let (mut patterns, mut longest) = (Vec::new(), 0);
    for before in 0..3_usize {
        let encoded = BASE64_STANDARD.encode(" ".repeat(before) + value);
        let own = &encoded[(8 * before).div_ceil(6)..8 * (before + value.len()) / 6];
        longest = longest.max(longest_spelling(&format!("/{own}/")));
        patterns
            .extend((!own.is_empty()).then(|| String::from_iter(own.chars().map(spellings_of))));
    }
    let mut regex = RegexBuilder::new(&format!("{edge}(?:{}){edge}", patterns.join("|")));
    Ok(Sought::Spellings(regex.case_insensitive(true).unicode(false).build()?, longest))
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
    let mut hidden: Vec<_> = keys.iter().map(|key| key.hidden.clone()).collect();
    for found in placeholders.find_iter(&request.uri().to_string()) {
        notes.not_replaced(&keys[found.pattern()].name, "in a URL");
    }
    let (mut count, mut basic_bytes) = (0, 0);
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
        if let Some((shown, _)) = basic {
            basic_bytes += text.len();
            if basic_bytes > MAX_BASIC_BYTES {
                let why = format!("Basic credentials may be {MAX_BASIC_BYTES} bytes; send less");
                return Err(Failure::bad_request(why));
            }
            let encoded = BASE64_STANDARD.encode(text);
            text = format!("Basic {encoded}").into();
            hidden.push(Hidden { name: key.name.clone(), sought: Sought::Exactly(encoded), shown });
        }
        *header = HeaderValue::from_bytes(&text).map_err(|error| failed(&error))?;
        header.set_sensitive(true);
    }
    if basic_bytes > 0 {
        hidden.extend(keys.iter().map(|key| key.encoded.clone()));
    }
    // A compressed reply could not be searched.
    request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    Ok(Scrubber::new(hidden, notes.clone()))
}

/// git and pip send a token so. Gives it encoded and decoded.
fn basic_credentials(header: &HeaderValue) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    scheme.eq_ignore_ascii_case("basic").then(|| (encoded.trim().into(), decoded))
}
