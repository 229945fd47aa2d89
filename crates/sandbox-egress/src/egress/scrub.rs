//! Takes secrets' values out of a reply, as it streams.

use std::{cmp::Reverse, future::ready, ops::Range};

use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    Response, Version,
    body::{Body, Bytes, Frame, Incoming},
    ext::ReasonPhrase,
    header::{self, HeaderValue},
};
use memchr::memmem;
use regex::bytes::Regex;

use super::notes::Notes;
use crate::server::Reply;

/// What is held back is a multiple of this, so that it says little of a value's length.
const HOLD_STEP: usize = 128;

/// What must not pass of the secret `name`, and what the code gets in its place.
#[derive(Clone)]
pub(super) struct Hidden {
    pub(super) name: String,
    pub(super) sought: Sought,
    pub(super) shown: String,
}

#[derive(Clone)]
pub(super) enum Sought {
    /// The ways to write a value, and the length of the longest that need be found in pieces.
    Spellings(Regex, usize),
    Exactly(String),
}

impl Sought {
    fn find(&self, bytes: &[u8], from: usize) -> Option<Range<usize>> {
        match self {
            Self::Spellings(regex, _) => regex.find_at(bytes, from).map(|found| found.range()),
            Self::Exactly(text) => {
                let start = from + memmem::find(&bytes[from..], text.as_bytes())?;
                Some(start..start + text.len())
            }
        }
    }

    fn longest(&self) -> usize {
        match self {
            Self::Spellings(_, longest) => *longest,
            Self::Exactly(text) => text.len(),
        }
    }
}

pub(super) struct Scrubber {
    hidden: Vec<Hidden>,
    /// The end of the body so far, which more could make into a value.
    held: Vec<u8>,
    notes: Notes,
}

impl Scrubber {
    pub(super) fn new(hidden: Vec<Hidden>, notes: Notes) -> Self {
        Self { hidden, held: Vec::new(), notes }
    }

    /// Trailers, the site's own reason phrase, and a header that is named for a value are left out.
    pub(super) fn clean(mut self, reply: Response<Incoming>) -> Reply {
        let (mut head, body) = reply.into_parts();
        head.extensions.remove::<ReasonPhrase>();
        for (name, value) in &std::mem::take(&mut head.headers) {
            if self.next(name.as_ref(), true) == name.as_str().as_bytes()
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

    /// Gives what may be passed on, now that `part` has come.
    fn next(&mut self, part: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend_from_slice(part);
        let settled = if is_last { self.held.len() } else { self.start_of_unsettled() };
        let (mut clean, mut done) = (Vec::with_capacity(settled), 0);
        let find = |hidden: &Hidden, from| hidden.sought.find(&self.held, from);
        let mut next: Vec<_> = self.hidden.iter().map(|hidden| find(hidden, 0)).collect();
        while let Some((place, hidden)) = (next.iter().zip(&self.hidden))
            .filter_map(|(place, hidden)| Some((place.clone()?, hidden)))
            .min_by_key(|(place, _)| (place.start, Reverse(place.end)))
            .filter(|(place, _)| place.start < settled)
        {
            self.notes.scrubbed(&hidden.name);
            clean.extend_from_slice(&self.held[done..place.start]);
            clean.extend_from_slice(hidden.shown.as_bytes());
            done = place.end;
            for (place, hidden) in next.iter_mut().zip(&self.hidden) {
                if place.as_ref().is_some_and(|place| place.start < done) {
                    *place = find(hidden, done);
                }
            }
        }
        clean.extend_from_slice(&self.held[done..settled.max(done)]);
        self.held.drain(..settled.max(done));
        clean
    }

    /// This must not depend on the values. If only what begins one were held, code could spell it
    /// out, by having a site repeat its guesses. No value has a control character, so lines and
    /// events still arrive as they are sent.
    fn start_of_unsettled(&self) -> usize {
        let longest = self.hidden.iter().map(|hidden| hidden.sought.longest()).max().unwrap_or(0);
        let start = self.held.len().saturating_sub(longest.next_multiple_of(HOLD_STEP));
        start + self.held[start..].iter().rposition(u8::is_ascii_control).map_or(0, |at| at + 1)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use base64::{Engine, prelude::BASE64_STANDARD};
    use proptest::{prelude::*, sample::select};

    use super::{super::swap::Key, *};
    use crate::Secrets;

    fn scrubber(values: &[&str]) -> Scrubber {
        let hidden = |(at, value): (usize, &&str)| {
            let secrets = Secrets::new().with("A", "a.test", value).unwrap();
            Hidden { shown: at.to_string(), ..Key::all_of(&secrets.0[0]).unwrap().remove(0).hidden }
        };
        Scrubber::new(values.iter().enumerate().map(hidden).collect(), Notes(Arc::new(|_, _| ())))
    }

    #[test]
    fn what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one() {
        for (before, passed) in [("data: x\n\n".into(), 9), ("y".repeat(200), 203 - HOLD_STEP)] {
            for guess in ["hus", "hux", "xxx"] {
                let part = format!("{before}{guess}");
                assert_eq!(scrubber(&["hush"]).next(part.as_bytes(), false).len(), passed);
            }
        }
    }

    #[test]
    fn a_value_is_found_however_a_server_escapes_each_of_its_characters() {
        let mut scrubber = scrubber(&["t/A+b~="]);
        for text in [
            "t/A+b~=",
            "t/A%2Bb~%3D",
            "t%2fA%2bb%7E%3d",
            "t%252FA%252Bb~%253D",
            r"t\/A+b~\u003d",
            "t&#x2F;A&#43;b~=",
            "t/a+b~=",
        ] {
            let mut clean: Vec<u8> =
                text.bytes().flat_map(|byte| scrubber.next(&[byte], false)).collect();
            clean.extend(scrubber.next(b"!", true));
            assert_eq!(clean, b"0!", "{text}");
        }
    }

    #[test]
    fn the_longest_value_can_be_sought() {
        for value in ["?".repeat(4096), "é/".repeat(1365)] {
            assert_eq!(scrubber(&[&value]).next(value.as_bytes(), true), b"0");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(200) })]

        #[test]
        fn where_a_body_is_cut_makes_no_difference(parts in prop::collection::vec("[abc]{0,40}\n?|[abc]{0,5}", 0..40)) {
            let mut scrubber = scrubber(&["aab", "aabab", "bca"]);
            let mut clean: Vec<u8> = parts.iter().flat_map(|part| scrubber.next(part.as_bytes(), false)).collect();
            clean.extend(scrubber.next(b"", true));
            prop_assert!(scrubber.hidden.iter().all(|hidden| hidden.sought.find(&clean, 0).is_none()));
            prop_assert_eq!(clean, scrubber.next(parts.concat().as_bytes(), true));
        }

        #[test]
        fn basic_credentials_that_a_site_escapes_give_no_bit_of_the_value_away(
            before in "[?>a]{0,5}",
            after in "[?>a]{0,5}",
            values in ["[!-~]{12}", "[!-~]{12}"],
            escapes in select(vec![[r"\/", "+", r"\u003d"], ["%2F", "%2B", "%3D"], ["/", "&#43;", "="]]),
        ) {
            let [one, other] = values.map(|value| {
                let keys = Key::all_of(&Secrets::new().with("A", "a.test", &value).unwrap().0[0]);
                let encoded = BASE64_STANDARD.encode([&*before, &value, &after].concat());
                let reflected = ["/", "+", "="].iter().zip(escapes).fold(encoded, |text, (from, to)| text.replace(from, to));
                let mut scrubber = Scrubber::new(vec![keys.unwrap().remove(0).encoded], Notes(Arc::new(|_, _| ())));
                let mut clean: Vec<u8> = reflected.bytes().flat_map(|byte| scrubber.next(&[byte], false)).collect();
                clean.extend(scrubber.next(b"", true));
                String::from_utf8(clean).unwrap()
            });
            prop_assert_eq!(one, other);
        }
    }
}
