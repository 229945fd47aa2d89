//! A run's result as a model sees it: compact, capped as a whole, and with every cut marked.
//!
//! It is JSON, so that nothing the code prints can pass for one of our notes.

use sandbox_core::{RunResult, Setting};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

pub(crate) const MAX_BYTES: usize = 12_000;
const MAX_FILES: usize = 20;

#[derive(Serialize)]
struct View {
    status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    error: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stdout: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stderr: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    files: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    notes: String,
}

/// `figures_sent` is how many of the run's figures go with the text.
pub(crate) fn compact(run: &RunResult, figures_sent: usize) -> String {
    let mut notes = run.notes().to_vec();
    notes
        .extend(run.remedies().filter_map(|remedy| way_around(remedy.setting())).map(String::from));
    if !run.images().is_empty() {
        notes.push(format!("Figures made: {}; attached: {figures_sent}.", run.images().len()));
    } else if run.ok() && run.result_json().is_none() && run.stdout().is_empty() && notes.is_empty()
    {
        notes.push("To see a value, print it, end with it, or assign it to `result`.".into());
    }
    let mut files: Vec<_> =
        run.files().iter().take(MAX_FILES).map(|file| format!("{file:?}")).collect();
    if run.files().len() > MAX_FILES {
        files.push(format!("and {} more", run.files().len() - MAX_FILES));
    }
    let (notes, files) = (notes.join(" "), files.join(", "));

    fitted(|allowance| View {
        status: run.status().to_string(),
        result: run.result_json().and_then(|json| match json.len() <= allowance {
            true => RawValue::from_string(json.into()).ok(),
            false => to_raw_value(&cut(json, allowance)).ok(),
        }),
        error: cut(run.error().unwrap_or_default(), allowance),
        stdout: cut(run.stdout(), allowance),
        stderr: cut(run.stderr(), allowance),
        files: cut(&files, allowance),
        notes: cut(&notes, allowance.max(3000)),
    })
}

/// Each part of a view gets the same allowance of bytes, which shrinks until the whole fits.
pub(crate) fn fitted<V: Serialize>(view: impl Fn(usize) -> V) -> String {
    let mut allowance = MAX_BYTES;
    loop {
        let text = serde_json::to_string(&view(allowance)).unwrap_or_default();
        if text.len() <= MAX_BYTES {
            return text;
        }
        allowance = allowance * 4 / 5;
    }
}

/// What a model can do about a setting, given that it cannot change it.
fn way_around(setting: Setting) -> Option<&'static str> {
    match setting {
        Setting::MEMORY => Some("Work on less data at a time."),
        Setting::SCRATCH => Some("Delete files that you no longer need."),
        Setting::PIDS => Some("Start fewer processes and threads at once."),
        Setting::STDIN => Some("Put the values in the code, and do not read them."),
        _ => None,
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
