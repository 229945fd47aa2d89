//! Finds one cell's text in a stream of the shell's. A mark is the byte 0x1e, the cell's id, and
//! three digits.

use std::mem;

use encoding_rs::UTF_8;

/// The first mark has this in place of a status.
pub(super) const BEGUN: &str = "999";

pub(super) struct Marks {
    mark: String,
    decoder: encoding_rs::Decoder,
    /// What may be the start of a mark.
    held: String,
    pub(super) has_begun: bool,
}

impl Marks {
    pub(super) fn new(id: &str) -> Self {
        let decoder = UTF_8.new_decoder_without_bom_handling();
        Self { mark: format!("\x1e{id}"), decoder, held: String::new(), has_begun: false }
    }

    /// Gives the cell's new text, and its status once it has ended.
    pub(super) fn add(&mut self, bytes: &[u8]) -> (String, Option<u16>) {
        self.held.reserve(3 * bytes.len() + 4);
        let _ = self.decoder.decode_to_string(bytes, &mut self.held, false);
        let whole = self.mark.len() + BEGUN.len();
        if !self.has_begun
            && let Some(at) = self.held.find(&(self.mark.clone() + BEGUN))
        {
            (self.held, self.has_begun) = (self.held.split_off(at + whole), true);
        }
        let may_be_mark = |&at: &usize| {
            self.held[at..].starts_with(&self.mark) || self.mark.starts_with(&self.held[at..])
        };
        let at = self.held.match_indices('\x1e').map(|(at, _)| at).find(may_be_mark);
        let rest = self.held.split_off(at.unwrap_or(self.held.len()));
        let text = mem::replace(&mut self.held, rest);
        if !self.has_begun {
            self.held.truncate(self.held.floor_char_boundary(whole));
            return (String::new(), None);
        }
        let is_whole = self.held.len() >= whole;
        let digits = self.held.get(self.mark.len()..whole);
        (text, is_whole.then(|| digits.and_then(|digits| digits.parse().ok()).unwrap_or(1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_found_however_its_stream_is_cut() {
        let stream = "old\x1eother000\x1eid999é\x1ei\x1e\n\x1eid042late".as_bytes();
        for size in 1..=stream.len() {
            let (mut marks, mut printed, mut pieces) =
                (Marks::new("id"), String::new(), stream.chunks(size));
            let status = loop {
                let (text, status) = marks.add(pieces.next().unwrap());
                printed += &text;
                if let Some(status) = status {
                    break status;
                }
            };
            assert_eq!((printed.as_str(), status), ("é\x1ei\x1e\n", 42), "in pieces of {size}");
        }
    }
}
