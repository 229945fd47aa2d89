//! The notes of a gateway, kept until a result takes them. The code can cause them without end.

use std::collections::VecDeque;

use crate::{Message, api::result::WordedNote};

/// A result has so many, and then says that there were more.
const MAX_GIVEN: usize = 32;
const MAX_KEPT: usize = 256;

/// A moment in a journal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(u64);

#[derive(Debug, Default)]
pub(super) struct Journal {
    /// Each note once, by when it last applied.
    notes: VecDeque<(Mark, WordedNote)>,
    pub(super) now: Mark,
}

impl Journal {
    pub(super) fn add(&mut self, code: &'static str, message: Message) {
        let note = WordedNote { code, message };
        self.notes.retain(|(_, earlier)| *earlier != note);
        if self.notes.len() == MAX_KEPT {
            self.notes.pop_front();
        }
        self.notes.push_back((self.now, note));
        self.now.0 += 1;
    }

    pub(super) fn since(&self, mark: Mark) -> Vec<WordedNote> {
        let mut later = self.notes.iter().filter(|(at, _)| *at >= mark).map(|(_, note)| note);
        let mut notes: Vec<_> = later.by_ref().take(MAX_GIVEN).cloned().collect();
        if later.next().is_some() {
            let text = format!("There were more notes on connections than the {MAX_GIVEN} here.");
            notes.push(WordedNote { code: "egress_notes_omitted", message: text.into() });
        }
        notes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_is_given_once_for_each_span_in_which_it_applied_and_a_flood_is_cut() {
        let mut journal = Journal::default();
        let texts = |notes: Vec<WordedNote>| -> Vec<_> {
            notes.iter().map(|note| note.message.to_string()).collect()
        };
        ["a", "b", "b"].into_iter().for_each(|text| journal.add("code", text.into()));
        let mark = journal.now;
        assert_eq!(journal.since(mark), []);
        journal.add("code", "a".into());
        assert_eq!(texts(journal.since(mark)), ["a"]);
        assert_eq!(texts(journal.since(Mark::default())), ["b", "a"]);

        (0..10_000).for_each(|n| journal.add("code", n.to_string().into()));
        assert_eq!(journal.notes.len(), MAX_KEPT);
        assert_eq!(journal.since(mark)[MAX_GIVEN].code, "egress_notes_omitted");
    }
}
