//! The fixed limits of a run. Each is defined here alone, and the guest is told them in its hello.

use serde_json::{Value, json};

use crate::api::file::MAX_PATH_BYTES;

pub(crate) const MAX_FILES: usize = 1000;
/// How many entries of scratch are looked at after a run. One deep in a tree counts as several.
const MAX_ENTRIES: usize = 200_000;
pub(crate) const MAX_FIGURES: usize = 32;
/// What one cell shows, beside its last expression.
pub(crate) const MAX_DISPLAYS: usize = 1000;
pub(crate) const MAX_DISPLAY_BYTES: usize = 64 << 20;
pub(crate) const MAX_NOTES: usize = 16;
pub(crate) const MAX_RESULT_BYTES: usize = 16 << 20;
pub(crate) const MAX_RESULT_DEPTH: usize = 100;
/// Python's own JSON reader refuses integers of more than 4,300 digits.
pub(crate) const MAX_DIGITS: usize = 4000;
/// Writing out a longer integer can take minutes, which a last expression is not worth.
pub(crate) const MAX_UNASKED_DIGITS: usize = 500_000;
/// The last expression as text.
pub(crate) const MAX_TEXT_CHARS: usize = 100_000;
/// The answer, with room for that text, the report and the notes.
pub(crate) const MAX_RECORD_BYTES: usize = MAX_RESULT_BYTES + (1 << 20);
/// One call of a host function, as JSON. Its value may be as large as an answer.
pub(crate) const MAX_CALL_BYTES: usize = 4 << 20;
pub(crate) const MAX_CALLS_AT_ONCE: usize = 16;
pub(crate) const MAX_TYPE_CHARS: usize = 200;
pub(crate) const MAX_MESSAGE_CHARS: usize = 4_000;
pub(crate) const MAX_TRACEBACK_CHARS: usize = 12_000;
/// How many packages are described, and how many of those a note names.
const MAX_PACKAGES: usize = 1000;
pub(crate) const MAX_NAMED_PACKAGES: usize = 60;

/// The fields of `guest/_atlas/bounds.py`.
pub(crate) fn for_guest() -> Value {
    json!({
        "max_files": MAX_FILES,
        "max_entries": MAX_ENTRIES,
        "max_path_bytes": MAX_PATH_BYTES,
        "max_figures": MAX_FIGURES,
        "max_displays": MAX_DISPLAYS,
        "max_display_bytes": MAX_DISPLAY_BYTES,
        "max_notes": MAX_NOTES,
        "max_result_bytes": MAX_RESULT_BYTES,
        "max_result_depth": MAX_RESULT_DEPTH,
        "max_digits": MAX_DIGITS,
        "max_unasked_digits": MAX_UNASKED_DIGITS,
        "max_record_bytes": MAX_RECORD_BYTES,
        "max_call_bytes": MAX_CALL_BYTES,
        "max_text_chars": MAX_TEXT_CHARS,
        "max_type_chars": MAX_TYPE_CHARS,
        "max_message_chars": MAX_MESSAGE_CHARS,
        "max_traceback_chars": MAX_TRACEBACK_CHARS,
        "max_packages": MAX_PACKAGES,
        "max_named_packages": MAX_NAMED_PACKAGES,
    })
}
