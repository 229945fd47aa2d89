//! A run's result as a model sees it: compact, capped as a whole, and with every cut marked.
//!
//! It is JSON, so that nothing the code prints can pass for one of our notes.

use sandbox_core::{Limits, RunResult, Setting};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    ToolOutput,
    made::{Kept, Made},
    pictures::Pictures,
    terminal::{REDRAWN, Screen},
    view::{MAX_BYTES, cut, fitted},
};

const MAX_FILES: usize = 20;
const TOP_ROWS: usize = 10;
const NOTE_BYTES: usize = 3000;

#[derive(Serialize)]
struct View<'a> {
    status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    error: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stdout: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stderr: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    files: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    saved: Vec<&'a str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    notes: String,
}

/// A run, and what the tool has to add to it.
pub(super) struct Reply {
    pub(super) run: RunResult,
    pub(super) files: Vec<Made>,
    pub(super) notes: Vec<String>,
}

impl Reply {
    pub(super) async fn into_output(mut self, limits: Limits) -> ToolOutput {
        let figures = self.run.images().iter().map(|figure| figure.bytes().to_vec());
        let Pictures { pngs, notes } = Pictures::fitted(figures.collect()).await;
        if let made @ 1.. = self.run.images().len() {
            self.notes.push(format!("Figures made: {made}; attached: {}.", pngs.len()));
        }
        self.notes.extend(notes);
        let text = self.text(max_bytes(limits));
        ToolOutput { text, images: pngs, files: self.files, failed: !self.run.ok() }
    }

    fn text(&self, max_bytes: usize) -> String {
        let run = &self.run;
        let (stdout, stderr) =
            (Screen::of(run.stdout()), Screen::of(run.stderr()).without_repeats());
        let mut notes = run.notes().to_vec();
        let ways = run.remedies().filter_map(|remedy| way_around(remedy.setting()));
        notes.extend(ways.map(String::from).chain(self.notes.iter().cloned()));
        // What is redrawn on stderr is a progress bar. On stdout it could be data.
        notes.extend(stdout.is_redrawn.then(|| REDRAWN.into()));
        let is_silent =
            run.result_json().is_none() && run.text().is_none() && run.stdout().is_empty();
        if run.ok() && is_silent && run.files().is_empty() && notes.is_empty() {
            notes.push("To see a value, print it, end with it, or assign it to `result`.".into());
        }
        let mut files: Vec<_> =
            run.files().iter().take(MAX_FILES).map(|file| format!("{file:?}")).collect();
        if run.files().len() > MAX_FILES {
            files.push(format!("and {} more", run.files().len() - MAX_FILES));
        }
        let (notes, files) = (notes.join(" "), files.join(", "));

        let top =
            run.result_json().filter(|json| json.len() > max_bytes / 2).and_then(top_of_frame);

        fitted(max_bytes, |allowance| View {
            status: run.status().to_string(),
            result: run.result_json().and_then(|json| match json.len() <= allowance {
                true => RawValue::from_string(json.into()).ok(),
                false => to_raw_value(&cut(top.as_deref().unwrap_or(json), allowance)).ok(),
            }),
            text: cut(run.text_beside_result().unwrap_or_default(), allowance),
            error: cut(run.error().unwrap_or_default(), allowance),
            stdout: cut(&stdout.text, allowance),
            stderr: cut(&stderr.text, allowance),
            files: cut(&files, allowance),
            saved: self.saved(allowance),
            notes: cut(&notes, allowance.max(NOTE_BYTES)),
        })
    }

    /// As many whole paths as there is room for.
    fn saved(&self, mut room: usize) -> Vec<&str> {
        let paths = self.files.iter().take(MAX_FILES).filter_map(|file| match &file.place {
            Kept::OnHost(path) => path.to_str(),
            Kept::InSession { .. } => None,
        });
        let fits = |path: &&str| room.checked_sub(path.len()).map(|left| room = left).is_some();
        paths.take_while(fits).collect()
    }
}

/// Cut in the middle, a frame's JSON would show little but its index.
fn top_of_frame(json: &str) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Frame<'a> {
        #[serde(borrow)]
        columns: Vec<&'a RawValue>,
        index: Vec<&'a RawValue>,
        data: Vec<&'a RawValue>,
    }
    let Frame { columns, index, data } = serde_json::from_str(json).ok()?;
    let rows =
        index.iter().zip(&data).take(TOP_ROWS).map(|(label, row)| format!("{label}: {row}\n"));
    Some(format!(
        "{}\n{}[... cut: {} rows x {} columns in all ...]",
        serde_json::to_string(&columns).ok()?,
        rows.collect::<String>(),
        data.len(),
        columns.len()
    ))
}

/// A user who has raised the limit on output wants the model to read that much.
fn max_bytes(limits: Limits) -> usize {
    match limits.max_output_chars() {
        raised if raised > Limits::default().max_output_chars() => raised + NOTE_BYTES,
        _ => MAX_BYTES,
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
