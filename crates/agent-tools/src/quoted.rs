//! Text from outside, inside a sentence of ours.

/// The text in quotes, on one line. The letters and signs of every script stay as they are, and
/// characters that cannot be seen are escaped, so that a person can tell what they approve.
///
/// ```
/// assert_eq!(agent_tools::quoted("मूल्य: l'été\n\u{202e}"), r#""मूल्य: l'été\n\u{202e}""#);
/// ```
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.escape_debug()).replace("\\'", "'")
}
