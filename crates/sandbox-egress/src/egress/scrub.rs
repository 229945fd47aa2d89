//! Takes secrets' values out of a reply, as it streams.

use std::future::ready;

use aho_corasick::{AhoCorasick, BuildError, MatchKind};
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    Response, Version,
    body::{Body, Bytes, Frame, Incoming},
    ext::ReasonPhrase,
    header::{self, HeaderName, HeaderValue},
};

use super::notes::Notes;
use crate::server::Reply;

/// One way to write the secret `name`, and what the code gets in its place.
pub(super) struct Spelling {
    pub(super) name: String,
    pub(super) hidden: Vec<u8>,
    pub(super) shown: Vec<u8>,
}

pub(super) struct Scrubber {
    spellings: Vec<Spelling>,
    finder: AhoCorasick,
    /// The end of the body so far, if more could make it a value.
    held: Vec<u8>,
    notes: Notes,
}

impl Scrubber {
    pub(super) fn new(spellings: Vec<Spelling>, notes: Notes) -> Result<Self, BuildError> {
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(spellings.iter().map(|spelling| &spelling.hidden))?;
        Ok(Self { spellings, finder, held: Vec::new(), notes })
    }

    /// Trailers and the site's own reason phrase are left out.
    pub(super) fn clean(mut self, reply: Response<Incoming>) -> Reply {
        let (mut head, body) = reply.into_parts();
        head.extensions.remove::<ReasonPhrase>();
        let sent = std::mem::take(&mut head.headers);
        for (name, value) in &sent {
            if !self.is_in_name(name)
                && let Ok(value) = HeaderValue::from_bytes(&self.next(value.as_bytes(), true))
            {
                head.headers.append(name, value);
            }
        }
        if body.is_end_stream() {
            return Response::from_parts(head, body.boxed_unsync());
        }
        // The length may change. With chunks, a client can still tell a body that was cut short.
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.remove(header::TRAILER);
        head.version = Version::HTTP_11;
        let parts = body.into_data_stream().map_ok(|part| (part, false));
        let frames = parts
            .chain(stream::once(ready(Ok((Bytes::new(), true)))))
            .map_ok(move |(part, is_last)| Frame::data(self.next(&part, is_last).into()));
        Response::from_parts(head, BodyExt::boxed_unsync(StreamBody::new(frames)))
    }

    /// A name is in lower case here, and is passed on as it was written.
    fn is_in_name(&self, name: &HeaderName) -> bool {
        self.spellings.iter().any(|Spelling { hidden, .. }| {
            name.as_str()
                .as_bytes()
                .windows(hidden.len())
                .any(|part| part.eq_ignore_ascii_case(hidden))
        })
    }

    /// Gives what may be passed on, now that `part` has come.
    fn next(&mut self, part: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend_from_slice(part);
        let settled = if is_last { self.held.len() } else { self.start_of_unfinished() };
        let (mut clean, mut done) = (Vec::with_capacity(settled), 0);
        for found in self.finder.find_iter(&self.held).take_while(|found| found.start() < settled) {
            let spelling = &self.spellings[found.pattern()];
            self.notes.scrubbed(&spelling.name);
            clean.extend_from_slice(&self.held[done..found.start()]);
            clean.extend_from_slice(&spelling.shown);
            done = found.end();
        }
        clean.extend_from_slice(&self.held[done..settled.max(done)]);
        self.held.drain(..settled.max(done));
        clean
    }

    /// Nothing else is held back, so a stream of events arrives as it is sent.
    fn start_of_unfinished(&self) -> usize {
        let end = self.held.len();
        let begins_value = |&at: &usize| {
            let tail = &self.held[at..];
            self.spellings
                .iter()
                .any(|one| one.hidden.len() > tail.len() && one.hidden.starts_with(tail))
        };
        (end.saturating_sub(self.finder.max_pattern_len())..end).find(begins_value).unwrap_or(end)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;

    fn scrubber() -> Scrubber {
        let spelling = |(hidden, shown): (&str, &str)| Spelling {
            name: shown.into(),
            hidden: hidden.into(),
            shown: shown.into(),
        };
        let spellings = [("aab", "1"), ("aabab", "2"), ("bca", "3")].map(spelling);
        Scrubber::new(spellings.into(), Notes(Arc::new(|_, _| ()))).unwrap()
    }

    #[test]
    fn only_what_could_begin_a_value_is_held_back() {
        let mut scrubber = scrubber();
        assert_eq!(scrubber.next(b"data: x\n\n", false), b"data: x\n\n");
        assert_eq!(scrubber.next(b"xaa", false), b"x");
        assert_eq!(scrubber.next(b"bab aab", false), b"2 ");
        assert_eq!(scrubber.next(b"", true), b"1");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn where_a_body_is_cut_makes_no_difference(parts in prop::collection::vec("[abc]{0,5}", 0..8)) {
            let mut in_parts = scrubber();
            let mut clean: Vec<u8> = parts.iter().flat_map(|part| in_parts.next(part.as_bytes(), false)).collect();
            clean.extend(in_parts.next(b"", true));
            prop_assert!(!in_parts.finder.is_match(&clean));
            prop_assert_eq!(clean, scrubber().next(parts.concat().as_bytes(), true));
        }
    }
}
