//! Checks on JSON text that is passed along without being parsed into values.

use serde_json::value::RawValue;

use super::bounds::{MAX_DIGITS, MAX_RESULT_BYTES, MAX_RESULT_DEPTH};

#[derive(Default)]
struct Outline {
    depth: usize,
    longest_number: usize,
    /// A line break, which would split a line of `batch`, or an escaped half of a surrogate pair.
    awkward: bool,
}

fn outline(json: &[u8]) -> Outline {
    let mut found = Outline::default();
    let (mut depth, mut digits, mut in_string, mut at) = (0_usize, 0, false, 0);
    while let Some(&byte) = json.get(at) {
        at += 1;
        digits = if !in_string && byte.is_ascii_digit() { digits + 1 } else { 0 };
        found.longest_number = found.longest_number.max(digits);
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => {
                found.awkward |= matches!(json[at..], [b'u', b'd' | b'D', b'8'..=b'f', ..]);
                at += 1;
            }
            b'\n' | b'\r' => found.awkward = true,
            b'[' | b'{' if !in_string => {
                depth += 1;
                found.depth = found.depth.max(depth);
            }
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    found
}

pub(crate) fn depth(json: &[u8]) -> usize {
    outline(json).depth
}

/// Accepts an answer only if it is such as our own encoder writes.
pub(crate) fn answer(json: &[u8]) -> Option<Box<RawValue>> {
    let found = outline(json);
    let acceptable = json.len() <= MAX_RESULT_BYTES
        && found.depth <= MAX_RESULT_DEPTH
        && found.longest_number <= MAX_DIGITS
        && !found.awkward;
    acceptable.then(|| serde_json::from_slice(json).ok()).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_would_break_its_reader_is_refused() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        for good in [&nested(100), r#"{"b":1,"a":"[[\"\\ud800"}"#, &"9".repeat(4000)] {
            assert_eq!(answer(good.as_bytes()).unwrap().get(), good);
        }
        for bad in [&nested(101), "[1,\n2]", r#""\ud800""#, &"9".repeat(4001), "1 2", "NaN", "\\"] {
            assert!(answer(bad.as_bytes()).is_none(), "{bad:.20}");
        }
    }
}
