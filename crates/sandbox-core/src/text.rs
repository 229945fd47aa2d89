//! Small helpers for messages.

/// Keeps both ends of a long text, around a mark.
pub(crate) fn shorten(text: &str, max_chars: usize) -> String {
    const MARK: &str = " [...] ";
    let count = text.chars().count();
    if count <= max_chars {
        return text.to_owned();
    }
    let half = (max_chars - MARK.len()) / 2;
    text.chars().take(half).chain(MARK.chars()).chain(text.chars().skip(count - half)).collect()
}

/// The start of a caller's text, in quotes.
pub(crate) fn quoted(text: &str) -> String {
    quoted_in_full(&format!("{text:.60}"))
}

/// As a JSON string. `{:?}` would escape the vowel signs of Hindi or Thai.
pub(crate) fn quoted_in_full(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A count as people write it, such as 1,024.
pub(crate) fn thousands(count: usize) -> String {
    match count / 1000 {
        0 => count.to_string(),
        higher => format!("{},{:03}", thousands(higher), count % 1000),
    }
}
