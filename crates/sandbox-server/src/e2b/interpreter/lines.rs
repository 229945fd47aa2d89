//! The lines of a cell's reply, each a JSON object with a `type`.

use std::{collections::BTreeMap, fmt::Write};

use jiff::Timestamp;
use sandbox_core::Displayed;
use serde::Serialize;
use serde_json::{json, value::RawValue};

use crate::e2b::kernel::Failure;

/// The field of a result for each media type. Any other goes in `extra`.
const FIELDS: [(&str, &str); 10] = [
    ("text/html", "html"),
    ("text/markdown", "markdown"),
    ("text/latex", "latex"),
    ("image/svg+xml", "svg"),
    ("image/png", "png"),
    ("image/jpeg", "jpeg"),
    ("application/pdf", "pdf"),
    ("application/json", "json"),
    ("application/javascript", "javascript"),
    (Displayed::TABLE, "data"),
];

/// It is all ASCII, since the SDK also breaks lines at such characters as U+2028. JSON that is
/// passed on as it came from the code may have line breaks, though never inside a string.
fn line(event: impl Serialize) -> Vec<u8> {
    // Our values have no map whose keys are not text, so this cannot fail.
    let json = serde_json::to_string(&event).unwrap_or_default();
    let mut line = String::with_capacity(json.len() + 1);
    for letter in json.chars() {
        match letter {
            '\n' | '\r' => line.push(' '),
            _ if letter.is_ascii() => line.push(letter),
            _ => {
                for unit in letter.encode_utf16(&mut [0; 2]) {
                    let _ = write!(line, "\\u{unit:04x}");
                }
            }
        }
    }
    (line + "\n").into_bytes()
}

pub(super) fn bare(kind: &str) -> Vec<u8> {
    line(json!({"type": kind}))
}

pub(super) fn count(count: u64) -> Vec<u8> {
    line(json!({"type": "number_of_executions", "execution_count": count}))
}

/// A line for each of stdout and stderr that has any text.
pub(super) fn output(texts: [String; 2]) -> Vec<u8> {
    let now = Timestamp::now().as_nanosecond() as i64;
    let said = ["stdout", "stderr"].into_iter().zip(texts).filter(|(_, text)| !text.is_empty());
    said.flat_map(|(kind, text)| line(json!({"type": kind, "text": text, "timestamp": now})))
        .collect()
}

pub(super) fn error(Failure { name, value, traceback }: &Failure) -> Vec<u8> {
    line(json!({"type": "error", "name": name, "value": value, "traceback": traceback}))
}

#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "result")]
struct Shown<'a> {
    is_main_result: bool,
    text: Option<String>,
    #[serde(flatten)]
    fields: BTreeMap<&'static str, &'a RawValue>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    extra: BTreeMap<&'a str, &'a RawValue>,
}

pub(super) fn result(displayed: &Displayed) -> Vec<u8> {
    let mut shown = Shown { is_main_result: displayed.is_value(), ..Shown::default() };
    for (media_type, json) in displayed.formats() {
        if media_type == "text/plain" {
            shown.text = serde_json::from_str(json.get()).ok().map(without_quotes);
        } else if let Some((_, field)) = FIELDS.iter().find(|(known, _)| *known == media_type) {
            shown.fields.insert(field, json);
        } else {
            shown.extra.insert(media_type, json);
        }
    }
    line(shown)
}

/// E2B gives a string's `repr` so.
fn without_quotes(text: String) -> String {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote).map(String::from);
    inside('\'').or_else(|| inside('"')).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_from_the_code_can_break_a_line() {
        let forged = RawValue::from_string("[\r\n\"\u{2028}\u{85}🙂\"\n]".into()).unwrap();
        assert_eq!(line(forged), b"[  \"\\u2028\\u0085\\ud83d\\ude42\" ]\n");
    }
}
