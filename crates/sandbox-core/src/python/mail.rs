//! The records that the worker left in its mailbox. The code can write these too.

use serde::Deserialize;

use super::bounds::{MAX_DISPLAYS, MAX_FIGURES, MAX_NOTES, MAX_RESULT_BYTES, MAX_TEXT_CHARS};
use crate::{
    Displayed, Exception, Figure, api::file::Binary, api::result::Text, python::note::Claim,
    text::shorten,
};

/// A report has a capped message and traceback, in JSON's longest escapes.
const MAX_REPORT_BYTES: usize = 128 * 1024;
const MAX_CLAIM_BYTES: usize = 8 * 1024;
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

/// How the code's top level ended, by the worker's account.
#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Report {
    pub(crate) completed: bool,
    pub(crate) exit_code: u8,
    pub(crate) exit_message: Option<String>,
    pub(crate) exception: Option<Exception>,
}

/// How far the worker came with what it sends unasked once the code is over: the last expression,
/// and the figures that were left open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Extras {
    #[default]
    None,
    Begun,
    Sent,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Mail {
    pub(crate) report: Option<Report>,
    /// The worker began to convert an answer, and has not said how that went.
    pub(crate) capturing: bool,
    pub(crate) extras: Extras,
    pub(crate) answer: Option<Vec<u8>>,
    pub(crate) text: Option<Text>,
    /// What a function that a test called has returned.
    pub(crate) literal: Option<String>,
    pub(crate) claims: Vec<Claim>,
    pub(crate) figures: Vec<Figure>,
    pub(crate) displays: Vec<Displayed>,
    /// The whole message of a cell's exception.
    pub(crate) message: Option<String>,
}

impl Mail {
    /// Takes the records that make sense, and passes over the rest.
    pub(crate) fn parse(mut bytes: &[u8]) -> Self {
        let mut mail = Self::default();
        while let Some((&[kind, length @ ..], rest)) = bytes.split_first_chunk::<5>()
            && let Some((payload, rest)) =
                rest.split_at_checked(u32::from_be_bytes(length) as usize)
        {
            bytes = rest;
            mail.add(kind, payload);
        }
        mail
    }

    fn add(&mut self, kind: u8, payload: &[u8]) {
        match kind {
            b'R' if payload.len() <= MAX_REPORT_BYTES => {
                self.report = serde_json::from_slice(payload).ok();
            }
            b'C' => self.capturing = true,
            b'L' => self.literal = str::from_utf8(payload).ok().map(String::from),
            b'T' | b'O' => {
                let repr = shorten(&String::from_utf8_lossy(payload), MAX_TEXT_CHARS);
                self.text = Some(Text { repr, is_of_answer: kind == b'O' });
            }
            b'X' => self.extras = Extras::Begun,
            b'Y' => self.extras = Extras::Sent,
            b'V' => (self.answer, self.capturing) = (Some(payload.to_vec()), false),
            b'I' if payload.starts_with(PNG) && self.figures.len() < MAX_FIGURES => {
                self.figures.push(Figure(Binary(payload.to_vec())));
            }
            b'D' if self.displays.len() <= MAX_DISPLAYS => {
                self.displays.extend(Displayed::parse(payload));
            }
            b'M' if payload.len() <= MAX_RESULT_BYTES => {
                self.message = Some(String::from_utf8_lossy(payload).into());
            }
            b'N' if payload.len() <= MAX_CLAIM_BYTES && self.claims.len() <= MAX_NOTES => {
                if let Ok(claim) = serde_json::from_slice(payload) {
                    self.capturing &= !matches!(claim, Claim::Unsendable { .. });
                    self.claims.push(claim);
                }
            }
            _ => {}
        }
    }
}
