//! Reads Python literals as `repr` writes them, and JSON, which is nearly a part of that language.

use std::fmt;

use super::value::{Real, Rules, Value, sorted};
use crate::{api::submission::Expectation, python::bounds::MAX_RESULT_DEPTH};

/// Why a text is not a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    At(usize),
    TooDeep,
    TooManyItems,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(at) => write!(
                f,
                "is not a literal at byte {at}; write built-in values as repr does, as in (1, {{2: 'x'}})"
            ),
            Self::TooDeep => write!(f, "is nested over {MAX_RESULT_DEPTH} deep; flatten it"),
            Self::TooManyItems => f.write_str("has too many items"),
        }
    }
}

/// Gives the value, and how many values it is made of.
pub(super) fn expected(expectation: &Expectation) -> Result<(Value, usize), Fault> {
    match expectation {
        Expectation::Json(text) => Reader::read(text, true, usize::MAX),
        Expectation::Literal(text) => Reader::read(text, false, usize::MAX),
    }
}

/// Compares the literal that the code gave. Gives `None` if that would be as JSON, and cannot be.
pub(super) fn matches(given: &str, expectation: &Expectation, tolerance: f64) -> Option<bool> {
    let Ok((expected, count)) = expected(expectation) else { return Some(false) };
    // One that has more parts cannot be the same, so the code cannot make us hold more.
    let Ok((given, _)) = Reader::read(given, false, count) else { return Some(false) };
    let rules = Rules { as_json: matches!(expectation, Expectation::Json(_)), tolerance };
    match rules.as_json {
        true => Some(rules.is_same(&given.into_json()?, &expected.into_json()?)),
        false => Some(rules.is_same(&given, &expected)),
    }
}

struct Reader<'a> {
    whole: &'a str,
    rest: &'a str,
    is_json: bool,
    values_left: usize,
}

impl<'a> Reader<'a> {
    fn read(text: &'a str, is_json: bool, most: usize) -> Result<(Value, usize), Fault> {
        let mut reader = Self { whole: text, rest: text, is_json, values_left: most };
        let value = reader.value(0)?;
        reader.require(reader.rest.trim_start().is_empty())?;
        Ok((value, most - reader.values_left))
    }

    fn fault(&self) -> Fault {
        Fault::At(self.whole.len() - self.rest.len())
    }

    fn require(&self, holds: bool) -> Result<(), Fault> {
        if holds { Ok(()) } else { Err(self.fault()) }
    }

    /// Passes over white space, and then over `mark` if that is next.
    fn eat(&mut self, mark: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: &str) -> Result<(), Fault> {
        let found = self.eat(mark);
        self.require(found)
    }

    fn value(&mut self, depth: usize) -> Result<Value, Fault> {
        self.values_left = self.values_left.checked_sub(1).ok_or(Fault::TooManyItems)?;
        if depth > MAX_RESULT_DEPTH {
            return Err(Fault::TooDeep);
        }
        let [none, yes, no] =
            if self.is_json { ["null", "true", "false"] } else { ["None", "True", "False"] };
        Ok(match () {
            () if self.eat("[") => Value::List(self.items(Vec::new(), "]", depth)?),
            () if self.eat("(") => self.in_parentheses(depth)?,
            () if self.eat("{") => self.in_braces(depth)?,
            () if self.eat("set()") => Value::Set(Vec::new()),
            () if self.eat("frozenset()") => Value::FrozenSet(Vec::new()),
            () if self.eat("frozenset({") => {
                let items = self.set(Vec::new(), depth)?;
                self.expect(")")?;
                Value::FrozenSet(items)
            }
            () if self.eat(none) => Value::None,
            () if self.eat(yes) => Value::Bool(true),
            () if self.eat(no) => Value::Bool(false),
            () if self.eat("b") => Value::Bytes(self.text()?),
            () if self.rest.starts_with(['\'', '"']) => Value::Text(self.text()?),
            () => self.number()?,
        })
    }

    /// Reads on to `end`, from the start or from just after the last of `items`.
    fn items(
        &mut self,
        mut items: Vec<Value>,
        end: &str,
        depth: usize,
    ) -> Result<Vec<Value>, Fault> {
        while self.goes_on(items.is_empty(), end)? {
            items.push(self.value(depth + 1)?);
        }
        Ok(items)
    }

    fn goes_on(&mut self, is_first: bool, end: &str) -> Result<bool, Fault> {
        let is_parted = is_first || self.eat(",");
        if self.eat(end) {
            return Ok(false);
        }
        self.require(is_parted).map(|()| true)
    }

    fn set(&mut self, first: Vec<Value>, depth: usize) -> Result<Vec<Value>, Fault> {
        let mut items = sorted(self.items(first, "}", depth)?);
        items.dedup();
        Ok(items)
    }

    fn in_parentheses(&mut self, depth: usize) -> Result<Value, Fault> {
        if self.eat(")") {
            return Ok(Value::Tuple(Vec::new()));
        }
        // These parentheses may turn out to hold one value, and so not to be one themselves.
        self.values_left += 1;
        let first = self.value(depth + 1)?;
        if self.eat(")") {
            return Ok(first);
        }
        self.values_left = self.values_left.checked_sub(1).ok_or(Fault::TooManyItems)?;
        self.items(vec![first], ")", depth).map(Value::Tuple)
    }

    fn in_braces(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut pairs = Vec::new();
        while self.goes_on(pairs.is_empty(), "}")? {
            let key = self.value(depth + 1)?;
            if !self.eat(":") {
                self.require(pairs.is_empty())?;
                return self.set(vec![key], depth).map(Value::Set);
            }
            pairs.push((key, self.value(depth + 1)?));
        }
        Ok(Value::Dict(sorted(pairs)))
    }

    fn number(&mut self) -> Result<Value, Fault> {
        let is_part = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
        let (word, rest) =
            self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()));
        let digits = word.strip_prefix('-').unwrap_or(word);
        let value = if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            Some(Value::Int(match digits.trim_start_matches('0') {
                "" => "0".into(),
                significant => [&word[..word.len() - digits.len()], significant].concat(),
            }))
        } else if let Some(word) = word.strip_suffix('j') {
            complex(word)
        } else {
            word.parse().ok().map(Real::new).map(Value::Float)
        };
        let value = value.ok_or(self.fault())?;
        self.rest = rest;
        Ok(value)
    }

    fn next_char(&mut self) -> Result<char, Fault> {
        let next = self.rest.chars().next().ok_or(self.fault())?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    fn text(&mut self) -> Result<Vec<u32>, Fault> {
        self.require(self.rest.starts_with(['\'', '"']))?;
        let quote = self.next_char()?;
        let mut points: Vec<u32> = Vec::new();
        loop {
            let point = match self.next_char()? {
                '\\' => self.escape()?,
                end if end == quote => return Ok(points),
                other => other.into(),
            };
            match (points.last_mut(), point) {
                // JSON writes as a pair what Python holds as one.
                (Some(high @ 0xd800..0xdc00), 0xdc00..0xe000) if self.is_json => {
                    *high = 0x10000 + ((*high - 0xd800) << 10) + (point - 0xdc00);
                }
                _ => points.push(point),
            }
        }
    }

    fn escape(&mut self) -> Result<u32, Fault> {
        let digits = match self.next_char()? {
            'x' => 2,
            'u' => 4,
            'U' => 8,
            same @ ('\\' | '\'' | '"') => return Ok(same.into()),
            '/' if self.is_json => return Ok('/'.into()),
            letter => {
                let at = "abtnvfr".find(letter).ok_or(self.fault())?;
                return Ok(u32::from(b'\x07') + at as u32);
            }
        };
        let (digits, rest) = self.rest.split_at_checked(digits).ok_or(self.fault())?;
        let point = u32::from_str_radix(digits, 16).map_err(|_| self.fault())?;
        self.rest = rest;
        Ok(point)
    }
}

/// Reads what stands before the `j`.
fn complex(word: &str) -> Option<Value> {
    let signs = word.rmatch_indices(['+', '-']).map(|(at, _)| at);
    let at = signs.into_iter().find(|&at| !word[..at].ends_with(['e', 'E'])).unwrap_or(0);
    let real = if at == 0 { 0.0 } else { word[..at].parse().ok()? };
    Some(Value::Complex(Real::new(real), Real::new(word[at..].parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_literal_is_compared_with_its_types() {
        for (given, expected, is_same) in [
            ("(1, {1: 'x'},)", "(1,{1:\"x\"})", true),
            ("(1, 2,)", "[1, 2]", false),
            ("(1,)", "(1)", false),
            ("1", "((1))", true),
            ("1", "1.0", false),
            ("True", "1", false),
            ("{2, 1}", "{1, 2}", true),
            ("{'b': 1, 'a': 2}", "{'a': 2, 'b': 1}", true),
            ("frozenset({1})", "{1}", false),
            ("set()", "{}", false),
            ("[nan, -inf, -0.0, 1e+16]", "[nan, -inf, 0.0, 10000000000000000.0]", true),
            ("[(1+2j), -1e-07j]", "[1+2j, (-0-1e-07j)]", true),
            (r"'é\n\ud800\''", r#""\xe9\x0a\ud800'""#, true),
            ("b'a'", "'a'", false),
            ("100000000000000000001", "100000000000000000000", false),
            ("[1, 2", "[1, 2]", false),
            ("1 1", "1", false),
        ] {
            let found = matches(given, &Expectation::Literal(expected.into()), 0.0);
            assert_eq!(found, Some(is_same), "{given} against {expected}");
        }
    }

    #[test]
    fn json_is_compared_without_them() {
        for (given, expected, tolerance, is_same) in [
            ("(1, {2: None, True: 3.0},)", r#"[1.0, {"true": 3, "2": null}]"#, 0.0, Some(true)),
            ("True", "1", 0.0, Some(false)),
            ("0", "false", 0.5, Some(false)),
            ("'1'", "1", 0.5, Some(false)),
            ("{10, 9}", "[10, 9]", 0.0, Some(true)),
            ("{frozenset({1, 4}), frozenset({2, 3})}", "[[4, 1], [2, 3]]", 0.0, Some(true)),
            ("{0.5, 1.9999999999}", "[0.5, 2.0]", 1e-6, Some(true)),
            (
                "{1e-05: 1, 1.5e+16: 1, -inf: 1}",
                r#"{"1e-05": 1, "1.5e+16": 1, "-Infinity": 1}"#,
                0.0,
                Some(true),
            ),
            ("{1, 2}", "[1, 1]", 0.0, Some(false)),
            ("{1}", "[1, 1]", 0.0, Some(false)),
            ("[9, 10]", "[10, 9]", 0.0, Some(false)),
            ("{1: 0, '1': 0}", r#"{"1": 0}"#, 0.0, Some(false)),
            ("['🙂/', inf]", r#"["\ud83d\ude42\/", "Infinity"]"#, 0.0, Some(true)),
            ("0.30000000000000004", "0.3", 0.0, Some(false)),
            ("[0.30000000000000004, 1.9999999999]", "[0.3, 2]", 1e-9, Some(true)),
            ("nan", "1", 9.0, Some(false)),
            ("9007199254740993", "9007199254740992.0", 0.0, Some(false)),
            ("b'a'", r#""a""#, 0.0, None),
        ] {
            let found = matches(given, &Expectation::Json(expected.into()), tolerance);
            assert_eq!(found, is_same, "{given} against {expected}");
        }
    }

    #[test]
    fn what_is_not_plain_data_is_refused_with_its_place() {
        let fault = |text: &str| expected(&Expectation::Literal(text.into())).unwrap_err();
        assert_eq!(fault("[1, Counter({})]"), Fault::At(4));
        assert_eq!(fault("{1: 2, 3}"), Fault::At(8));
        assert_eq!(fault("'a"), Fault::At(2));
        assert_eq!(fault(""), Fault::At(0));
        assert_eq!(fault(&"(".repeat(1 << 20)), Fault::TooDeep);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::seeded() })]

        #[test]
        fn any_text_is_refused_or_is_the_same_as_itself(text in r#"(\[|\]|\(|\)|\{|\}|,|:|'|\\|x|é|1|-|\+|e|j|\.| |b|None|set\(\)){0,9}"#) {
            let expectation = Expectation::Literal(text.clone());
            prop_assert_eq!(matches(&text, &expectation, 0.0), Some(expected(&expectation).is_ok()));
        }
    }
}
