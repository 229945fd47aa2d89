//! How a run ended, and what it cost.

use std::fmt;

use sandbox_core::Message;
use serde::Serialize;

use crate::settings::{MAX_STEPS, MAX_TOKENS, PRICE};

/// How a run ended. Only [`Answered`](Self::Answered) holds an answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", content = "text", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The model gave this answer.
    Answered(String),
    /// The model was still calling tools at the last step.
    StepCap,
    /// The token budget ran out.
    Budget,
    /// The model refused the task, in these words.
    Refused(String),
    /// The response was cut short or empty, for this reason.
    Incomplete(String),
    /// This action or safety check was not approved.
    Declined(String),
}

impl Ending {
    /// The answer, or why there is none and what would help.
    pub fn message(&self) -> Message {
        match self {
            Self::Answered(answer) => answer.as_str().into(),
            Self::StepCap => Message::from("no answer: the step cap was reached")
                .advise("; raise {}", [MAX_STEPS]),
            Self::Budget => Message::from("no answer: the token budget ran out")
                .advise("; raise {}", [MAX_TOKENS]),
            Self::Refused(words) => format!("no answer: the model refused: {words}").into(),
            Self::Incomplete(why) => format!("no answer: the response is incomplete: {why}").into(),
            Self::Declined(what) => format!("no answer: approval was declined for {what}").into(),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

/// The tokens of a run so far, and their cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Usage {
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    pub(crate) estimated: bool,
    pub(crate) cost_usd: Option<f64>,
    #[serde(skip)]
    pub(crate) microdollars: f64,
}

impl Usage {
    /// The tokens that the model read.
    pub fn input_tokens(&self) -> u64 {
        self.input_tokens
    }

    /// The tokens that the model wrote, reasoning included.
    pub fn output_tokens(&self) -> u64 {
        self.output_tokens
    }

    /// Whether the service left out some counts, which were then estimated from the text's length.
    pub fn is_estimated(&self) -> bool {
        self.estimated
    }

    /// The cost in US dollars, if the price is known.
    pub fn cost_usd(&self) -> Option<f64> {
        self.cost_usd
    }

    /// The counts and the cost, in words.
    pub fn message(&self) -> Message {
        let about = if self.estimated { "about " } else { "" };
        let tokens = format!("{about}{} tokens in, {} out", self.input_tokens, self.output_tokens);
        match self.cost_usd {
            Some(cost) => format!("{tokens}, ${cost:.5}").into(),
            None => {
                Message::from(format!("{tokens}, cost unknown")).advise(" ({} gives it)", [PRICE])
            }
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

/// What a run came to.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub(crate) ending: Ending,
    pub(crate) steps: u32,
    pub(crate) usage: Usage,
}

impl Outcome {
    /// The answer, if there is one.
    pub fn answer(&self) -> Option<&str> {
        match &self.ending {
            Ending::Answered(answer) => Some(answer),
            _ => None,
        }
    }

    /// How the run ended.
    pub fn ending(&self) -> &Ending {
        &self.ending
    }

    /// How many responses the model gave.
    pub fn steps(&self) -> u32 {
        self.steps
    }

    /// The tokens and their cost.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}
