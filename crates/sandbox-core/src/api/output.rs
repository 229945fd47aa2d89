//! The cap on an output stream: exact up to the limit, and past it head and tail around a mark.

use std::sync::Arc;

/// A piece of what the code printed. Pieces end on whole characters, and not always on lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output<'a> {
    /// From standard output.
    Stdout(&'a str),
    /// From standard error.
    Stderr(&'a str),
}

pub(crate) type Listener = Arc<dyn Fn(Output<'_>) + Send + Sync>;

/// What is kept of a stream.
#[derive(Debug, Clone, Default)]
pub(crate) struct Kept {
    pub(crate) text: String,
    pub(crate) omitted_bytes: u64,
}

/// The guest counts bytes and we count characters, so it keeps enough bytes for any characters.
pub(crate) fn bytes_to_keep(max_chars: usize) -> usize {
    4 * (max_chars + 1)
}

/// Gathers the head and the tail that the guest sends.
#[derive(Debug)]
pub(crate) struct Stream {
    max_chars: usize,
    bytes: Vec<u8>,
    shown_bytes: usize,
    shown_chars: usize,
}

impl Stream {
    pub(crate) fn new(max_chars: usize) -> Self {
        Self { max_chars, bytes: Vec::new(), shown_bytes: 0, shown_chars: 0 }
    }

    /// Returns false, and keeps nothing, if this is more than a head and a tail can be.
    pub(crate) fn push(&mut self, data: &[u8]) -> bool {
        let fits = self.bytes.len() + data.len() <= 2 * bytes_to_keep(self.max_chars);
        if fits {
            self.bytes.extend_from_slice(data);
        }
        fits
    }

    /// The whole characters that have come since the last call, up to the limit.
    pub(crate) fn take_new(&mut self) -> String {
        if self.shown_chars == self.max_chars {
            return String::new();
        }
        let rest = &self.bytes[self.shown_bytes..];
        let unfinished = rest.utf8_chunks().last().map_or(0, |chunk| {
            let may_go_on = str::from_utf8(chunk.invalid()).is_err_and(|e| e.error_len().is_none());
            if may_go_on { chunk.invalid().len() } else { 0 }
        });
        let whole = &rest[..rest.len() - unfinished];
        let end = widths(whole).take(self.max_chars - self.shown_chars).sum();
        let text = String::from_utf8_lossy(&whole[..end]).into_owned();
        self.shown_bytes += end;
        self.shown_chars += text.chars().count();
        text
    }

    /// What a listener has yet to be shown, now that the stream has ended.
    pub(crate) fn unshown(&self, dropped: u64) -> String {
        cap(&self.bytes[self.shown_bytes..], 0, self.max_chars.div_ceil(2), dropped).text
    }

    /// `dropped` is what the guest left out between head and tail.
    pub(crate) fn kept(&self, dropped: u64) -> Kept {
        cap(&self.bytes, self.max_chars / 2, self.max_chars.div_ceil(2), dropped)
    }
}

/// The length in bytes of each character, as lossy decoding reads them.
fn widths(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let invalid = Some(chunk.invalid().len()).filter(|&length| length > 0);
        chunk.valid().chars().map(char::len_utf8).chain(invalid)
    })
}

fn cap(bytes: &[u8], head_chars: usize, tail_chars: usize, dropped: u64) -> Kept {
    let chars = widths(bytes).count();
    if chars <= head_chars + tail_chars {
        return Kept { text: String::from_utf8_lossy(bytes).into_owned(), omitted_bytes: 0 };
    }
    let head_end = widths(bytes).take(head_chars).sum();
    let tail_start = widths(bytes).take(chars - tail_chars).sum();
    let omitted_bytes = dropped.saturating_add((tail_start - head_end) as u64);
    let [head, tail] = [&bytes[..head_end], &bytes[tail_start..]].map(String::from_utf8_lossy);
    Kept { text: format!("{head}\n[... {omitted_bytes} bytes omitted ...]\n{tail}"), omitted_bytes }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Sends `printed` as the guest does, in pieces, and returns what is shown and what is kept.
    fn through(printed: &[u8], max_chars: usize, piece: usize) -> (String, Kept) {
        let keep = bytes_to_keep(max_chars);
        let (head, rest) = printed.split_at(keep.min(printed.len()));
        let (dropped, tail) = rest.split_at(rest.len().saturating_sub(keep));
        let mut stream = Stream::new(max_chars);
        let mut shown = String::new();
        for data in head.chunks(piece).chain([tail]) {
            assert!(stream.push(data));
            shown += &stream.take_new();
        }
        (shown + &stream.unshown(dropped.len() as u64), stream.kept(dropped.len() as u64))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_is_exact_or_accounted_for(printed in "[aé日🙂\n]{0,120}", max in 1..20_usize, piece in 1..9_usize) {
            let (shown, kept) = through(printed.as_bytes(), max, piece);
            let chars: Vec<char> = printed.chars().collect();
            if chars.len() <= max {
                prop_assert_eq!((&shown, &kept.text, kept.omitted_bytes), (&printed, &printed, 0));
            } else {
                let head = String::from_iter(&chars[..max / 2]);
                let tail = String::from_iter(&chars[chars.len() - max.div_ceil(2)..]);
                let omitted = printed.len() - head.len() - tail.len();
                prop_assert_eq!(kept.text, format!("{head}\n[... {omitted} bytes omitted ...]\n{tail}"));
                prop_assert!(shown.starts_with(&String::from_iter(&chars[..max])) && shown.ends_with(&tail));
            }
        }

        #[test]
        fn invalid_bytes_are_replaced_however_they_are_split(printed in prop::collection::vec(0x70..=0xff_u8, 0..40), piece in 1..5_usize) {
            let (shown, kept) = through(&printed, 40, piece);
            prop_assert_eq!(&shown, &String::from_utf8_lossy(&printed));
            prop_assert_eq!(shown, kept.text);
        }
    }
}
