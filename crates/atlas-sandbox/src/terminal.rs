//! All printing goes through here, so that text from code, pages and models stays text.

use std::{
    borrow::Cow,
    fmt::{Display, Write as _},
    io::{self, IsTerminal, Write},
};

use serde::Serialize;

/// Characters that a terminal acts on, or that reorder the text around them.
fn is_active(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(
    text: &str,
    is_escaped: fn(char) -> bool,
    escape: fn(&mut String, char),
) -> Cow<'_, str> {
    if !text.contains(is_escaped) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_escaped(c) { escape(&mut safe, c) } else { safe.push(c) });
    safe.into()
}

pub(crate) fn inert(text: &str) -> String {
    // The csv module ends its lines so.
    let text = text.replace("\r\n", "\n");
    escaped(&text, is_active, |safe, c| safe.extend(c.escape_default())).into_owned()
}

/// Makes text of a stream of bytes, whose pieces may end inside a character or a line's end.
pub(crate) struct Decoder {
    decoder: encoding_rs::Decoder,
    text: String,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(), text: String::new() }
    }
}

impl Decoder {
    /// An empty piece is the end.
    pub(crate) fn inert(&mut self, piece: &[u8]) -> String {
        self.text.reserve(self.decoder.max_utf8_buffer_length(piece.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(piece, &mut self.text, piece.is_empty());
        let held = usize::from(self.text.ends_with('\r') && !piece.is_empty());
        inert(self.text.drain(..self.text.len() - held).as_str())
    }
}

/// JSON has such characters only in strings, where an escape means the same.
pub(crate) fn inert_json(json: &str) -> Cow<'_, str> {
    escaped(json, |c| c > ' ' && is_active(c), |safe, c| _ = write!(safe, "\\u{:04x}", c as u32))
}

pub(crate) fn json_line(value: &impl Serialize) -> io::Result<String> {
    Ok(format!("{}\n", inert_json(&serde_json::to_string(value)?)))
}

/// A pipe or a file gets the text exactly.
pub(crate) fn write(mut stream: impl Write + IsTerminal, text: &str) -> io::Result<()> {
    let text = if stream.is_terminal() { inert(text).into() } else { Cow::from(text) };
    stream.write_all(text.as_bytes())?;
    stream.flush()
}

/// Prints a line of the answer, on stdout.
pub(crate) fn print(line: impl Display) -> io::Result<()> {
    write(io::stdout().lock(), &format!("{line}\n"))
}

pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    write(io::stdout().lock(), &json_line(value)?)
}

/// Prints a line of progress or diagnosis, on stderr. Failing to is no reason to stop.
pub(crate) fn say(line: impl Display) {
    let _ = io::stderr().write_all(inert(&format!("{line}\n")).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_reads_the_same_a_byte_at_a_time() {
        let (mut decoder, bytes) = (Decoder::default(), b"\xc3\xa9\r\n\xc2\x9b\xff\r");
        let pieces = bytes.chunks(1).chain([&[][..]]);
        assert_eq!(
            pieces.map(|piece| decoder.inert(piece)).collect::<String>(),
            "é\n\\u{9b}\u{fffd}\\r"
        );
    }

    #[test]
    fn control_characters_are_spelled_out() {
        let text = "é\t\u{1b}[2J\u{9b}\u{202e}\rx\r\n";
        assert_eq!(inert(text), "é\t\\u{1b}[2J\\u{9b}\\u{202e}\\rx\n");
        let line = json_line(&text).unwrap();
        assert!(!line.contains(is_active));
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
