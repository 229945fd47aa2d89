//! What a request that came as JSON comes to.

use serde::Serialize;

use crate::{Error, Judgement, RunResult, Spelling};

/// The reply to a [`JsonRequest`](crate::JsonRequest). It serializes as what it holds.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Answer {
    /// To a run or a step.
    Run(Box<RunResult>),
    /// To a request with `tests`.
    Judged(Judgement),
}

impl Answer {
    /// Why no code was run, if none was.
    pub fn refusal(&self) -> Option<&Error> {
        match self {
            Self::Run(result) => result.refusal(),
            Self::Judged(judgement) => judgement.refusal(),
        }
    }

    /// Words the error and the notes for one door.
    #[must_use]
    pub fn spelled(self, spelling: Spelling) -> Self {
        match self {
            Self::Run(result) => Self::Run(result.spelled(spelling).into()),
            Self::Judged(judgement) => Self::Judged(judgement.spelled(spelling)),
        }
    }
}
