//! Compares output as it streams in, holding no more of it than the size of what is expected.

use std::mem::take;

use bytes::{Buf, Bytes};

use super::value::is_close;
use crate::Compare;

/// How much is kept of what a test that failed gave.
pub(super) const SHOWN_CHARS: usize = 1000;
/// A number may be written with this many more characters than the one that is expected.
const NUMBER_BYTES: usize = 1024;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Where output went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Difference {
    AtLine(u64),
    EndsEarly,
}

/// The white space before a word, without what only ends lines.
#[derive(Debug, Default, PartialEq, Eq)]
struct Gap {
    line_breaks: u64,
    since_last_break: Vec<u8>,
}

impl Gap {
    fn push(&mut self, byte: u8, most: usize) {
        if byte == b'\n' {
            self.line_breaks += 1;
            self.since_last_break.clear();
        } else if self.since_last_break.len() <= most {
            self.since_last_break.push(byte);
        }
    }

    fn clear(&mut self) {
        self.line_breaks = 0;
        self.since_last_break.clear();
    }
}

pub(super) struct OutputCheck {
    /// What has yet to be matched.
    expected: Bytes,
    compare: Compare,
    tolerance: f64,
    pub(super) limit: u64,
    total: u64,
    start: Vec<u8>,
    line: u64,
    gap: Gap,
    word: Vec<u8>,
    /// What is expected began with a byte order mark, so the first word may too.
    may_have_mark: bool,
    difference: Option<Difference>,
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

fn number(word: &[u8]) -> Option<f64> {
    str::from_utf8(word).ok()?.parse().ok().filter(|number: &f64| number.is_finite())
}

impl OutputCheck {
    pub(super) fn new(mut expected: Bytes, compare: Compare, tolerance: f64, limit: u64) -> Self {
        let may_have_mark = compare != Compare::Exact && expected.starts_with(BYTE_ORDER_MARK);
        if may_have_mark {
            expected = expected.slice(BYTE_ORDER_MARK.len()..);
        }
        let (total, start, gap, word, difference) = Default::default();
        Self {
            expected,
            compare,
            tolerance,
            limit,
            total,
            start,
            line: 1,
            gap,
            word,
            may_have_mark,
            difference,
        }
    }

    /// Takes the next piece, and says whether the code may print more.
    pub(super) fn accept(&mut self, bytes: &[u8]) -> bool {
        self.total += bytes.len() as u64;
        self.start.extend(bytes.iter().take(4 * SHOWN_CHARS - self.start.len()));
        match self.compare {
            _ if self.difference.is_some() => {}
            Compare::Exact => self.match_bytes(bytes),
            Compare::Tokens | Compare::Lines => self.match_words(bytes),
        }
        !self.is_over_limit()
    }

    pub(super) fn is_over_limit(&self) -> bool {
        self.total > self.limit
    }

    pub(super) fn start(&self) -> String {
        String::from_utf8_lossy(&self.start).into_owned()
    }

    /// Call this once the output has ended.
    pub(super) fn difference(&mut self) -> Option<Difference> {
        self.end_word();
        let is_owed = |&byte: &u8| self.compare == Compare::Exact || !is_space(byte);
        self.difference.or(self.expected.iter().any(is_owed).then_some(Difference::EndsEarly))
    }

    fn match_bytes(&mut self, bytes: &[u8]) {
        let same = bytes.iter().zip(&self.expected).take_while(|(a, b)| a == b).count();
        self.line += bytes[..same].iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.expected = self.expected.slice(same..);
        if same < bytes.len() {
            self.difference = Some(Difference::AtLine(self.line));
        }
    }

    fn match_words(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if is_space(byte) {
                self.end_word();
                self.gap.push(byte, self.expected.len());
                self.line += u64::from(byte == b'\n');
            } else if self.word.len() < self.expected.len() + NUMBER_BYTES {
                self.word.push(byte);
            } else {
                self.difference = Some(Difference::AtLine(self.line));
            }
            if self.difference.is_some() {
                return;
            }
        }
    }

    fn end_word(&mut self) {
        if !self.word.is_empty()
            && take(&mut self.may_have_mark)
            && self.word.starts_with(BYTE_ORDER_MARK)
        {
            self.word.drain(..BYTE_ORDER_MARK.len());
        }
        if self.word.is_empty() || self.difference.is_some() {
            return;
        }
        let spaces = self.expected.iter().take_while(|&&byte| is_space(byte)).count();
        let (space, rest) = self.expected.split_at(spaces);
        let word = rest.split(|&byte| is_space(byte)).next().unwrap_or_default();
        if !self.is_same_gap(space) || !self.is_same_word(word) {
            self.difference = Some(Difference::AtLine(self.line));
        }
        let matched = spaces + word.len();
        self.expected.advance(matched);
        self.word.clear();
        self.gap.clear();
    }

    fn is_same_gap(&self, space: &[u8]) -> bool {
        if self.compare == Compare::Tokens {
            return true;
        }
        let mut expected = Gap::default();
        space.iter().for_each(|&byte| expected.push(byte, usize::MAX));
        self.gap == expected
    }

    fn is_same_word(&self, expected: &[u8]) -> bool {
        let is_near = || Some(is_close(number(&self.word)?, number(expected)?, self.tolerance));
        self.word == expected || (self.tolerance > 0.0 && is_near() == Some(true))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn compare(given: &str, expected: &str, how: Compare, piece: usize) -> Option<Difference> {
        let mut check = OutputCheck::new(expected.to_owned().into(), how, 0.0, u64::MAX);
        given.as_bytes().chunks(piece).for_each(|bytes| assert!(check.accept(bytes)));
        check.difference()
    }

    fn lines(text: &str) -> Vec<&str> {
        text.trim_end().split('\n').map(str::trim_end).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, ..crate::seeded() })]

        #[test]
        fn streaming_agrees_with_comparing_whole_texts(a in "[ab \r\n]{0,6}", b in "[ab \r\n]{0,6}", piece in 1..4_usize) {
            let is_same = |how| compare(&a, &b, how, piece).is_none();
            prop_assert_eq!(is_same(Compare::Exact), a == b);
            prop_assert_eq!(is_same(Compare::Lines), lines(&a) == lines(&b));
            prop_assert_eq!(is_same(Compare::Tokens), a.split_whitespace().eq(b.split_whitespace()));
        }
    }

    #[test]
    fn a_difference_has_its_line() {
        for how in [Compare::Tokens, Compare::Lines, Compare::Exact] {
            assert_eq!(compare("1\n2\n4\n", "1\n2\n3\n", how, 2), Some(Difference::AtLine(3)));
            assert_eq!(compare("1\n2\n", "1\n", how, 2), Some(Difference::AtLine(2)));
            assert_eq!(compare("1\n", "1\n2\n", how, 2), Some(Difference::EndsEarly));
        }
    }

    #[test]
    fn tolerance_is_absolute_or_relative_and_only_for_finite_numbers() {
        for (given, expected, is_same) in [
            ("0.3333", "0.333333", true),
            ("0.33", "0.333333", false),
            ("1000500", "1e6", true),
            ("1002000", "1e6", false),
            ("-0.0001 x", "\u{feff}0 x\r\n", true),
            ("\u{feff}1", "\u{feff}1", true),
            ("nan", "1", false),
            ("inf", "1e308", false),
            ("1e999", "1e998", false),
            ("nan", "nan", true),
            ("1,", "1.0,", false),
        ] {
            let mut check = OutputCheck::new(expected.into(), Compare::Lines, 1e-3, u64::MAX);
            check.accept(given.as_bytes());
            assert_eq!(check.difference().is_none(), is_same, "{given} against {expected}");
        }
    }

    #[test]
    fn little_is_held_of_a_flood() {
        for flood in [b'7', b' ', b'\n'] {
            let mut check = OutputCheck::new("7".into(), Compare::Lines, 0.5, 1 << 20);
            let pieces = std::iter::repeat_n([flood; 1024], 2000);
            assert_eq!(pieces.take_while(|piece| check.accept(piece)).count(), 1024);
            assert!(check.word.len() + check.gap.since_last_break.len() + check.start.len() < 6000);
        }
    }
}
