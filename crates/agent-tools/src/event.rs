//! The one stream of events that the terminal, the transcript and the report all read.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use serde::Serialize;
use serde_json::Value;

use crate::{Decider, Outcome, Question, Refusal, Usage};

/// Something that happened in a run. Text in it comes from a model or a page, and is untrusted.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The run began.
    #[non_exhaustive]
    Started {
        /// The model's name.
        model: String,
        /// What it was asked.
        task: String,
    },
    /// A request to the model failed, and will be made again.
    #[non_exhaustive]
    Retrying {
        /// What went wrong.
        cause: String,
        /// The pause before the next attempt.
        seconds: f64,
    },
    /// The model responded. The events up to the next of these belong to this step.
    #[non_exhaustive]
    Step {
        /// Counted from 1.
        number: u32,
        /// What the model said on the way, if anything.
        commentary: String,
        /// The totals so far.
        usage: Usage,
    },
    /// The model called a tool.
    #[non_exhaustive]
    ToolCall {
        /// The tool's name.
        name: String,
        /// The arguments as sent, which may not be valid JSON. For a tool that
        /// [takes secrets](crate::Tool::takes_secrets), `{}`.
        arguments: String,
    },
    /// What went back to the model.
    #[non_exhaustive]
    ToolResult {
        /// The tool's name.
        name: String,
        /// The text.
        text: String,
        /// Whether the call, or the code that it ran, failed.
        failed: bool,
    },
    /// A question was settled.
    #[non_exhaustive]
    Approval {
        /// What was asked.
        question: Question,
        /// Whether it was approved, by the approver or by an earlier yes for the site.
        approved: bool,
        /// Who settled it.
        by: Decider,
        /// When, in UTC, as RFC 3339 writes it.
        at: String,
    },
    /// The browser did or refused something that its screen does not show. The model is told too.
    #[non_exhaustive]
    Notice {
        /// What happened, with the remedy if there is one.
        text: String,
    },
    /// The allowlist refused a connection.
    #[non_exhaustive]
    Blocked {
        /// Where to, and why.
        refusal: Refusal,
    },
    /// A browser action is about to run.
    #[non_exhaustive]
    Action {
        /// The action in the Responses API's form. Text that may be secret is masked.
        action: Value,
        /// The same in words.
        summary: String,
    },
    /// The model was shown the screen.
    #[non_exhaustive]
    Screenshot {
        /// The page's address.
        url: String,
        /// The image, which a transcript leaves out.
        #[serde(skip)]
        png: Arc<[u8]>,
    },
    /// The run ended with an outcome.
    #[non_exhaustive]
    Finished {
        /// How, and at what cost.
        #[serde(flatten)]
        outcome: Outcome,
    },
    /// The run ended with an error, or was cancelled.
    #[non_exhaustive]
    Failed {
        /// Why.
        error: String,
    },
}

impl Event {
    /// The last event of a run that failed before its agent could start.
    pub fn failed(error: String) -> Self {
        Self::Failed { error }
    }
}

/// A file of events, one JSON object a line. Each line has the format's `version`, which is 1.
#[derive(Debug)]
pub struct Transcript(File);

impl Transcript {
    /// Opens the file to add to it, so that an earlier run's lines are kept.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        File::options().append(true).create(true).open(path).map(Self)
    }

    /// Writes one event, at once.
    pub fn write(&self, event: &Event) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            version: u32,
            #[serde(flatten)]
            event: &'a Event,
        }
        let line = serde_json::to_string(&Line { version: 1, event })? + "\n";
        (&self.0).write_all(line.as_bytes())
    }
}
