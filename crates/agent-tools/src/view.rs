//! Fits what a model reads into a number of bytes, with every cut marked.

use serde::Serialize;

pub(crate) const MAX_BYTES: usize = 12_000;

/// Each part of a view gets the same allowance of bytes, which shrinks until the whole fits.
pub(crate) fn fitted<V: Serialize>(max_bytes: usize, view: impl Fn(usize) -> V) -> String {
    let mut allowance = max_bytes;
    loop {
        let text = serde_json::to_string(&view(allowance)).unwrap_or_default();
        if text.len() <= max_bytes || allowance == 0 {
            return text;
        }
        allowance = allowance * max_bytes / text.len() * 99 / 100;
    }
}

/// Keeps about `bytes` of a text, from both ends.
pub(crate) fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(bytes / 2), text.ceil_char_boundary(text.len() - bytes / 2));
    // The middle may have held the sandbox's own mark, so no count given here would be the whole.
    format!("{}[... cut: too long to show ...]{}", &text[..head], &text[tail..])
}
