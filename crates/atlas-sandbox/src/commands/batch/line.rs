//! One line of a batch.

use sandbox_core::{Error, ErrorKind, JsonRequest, ReplyTo};

use crate::text;

#[derive(Debug)]
pub(super) struct Line {
    pub(super) number: u64,
    pub(super) bytes: usize,
    pub(super) json: JsonRequest,
}

impl Line {
    pub(super) fn parse(number: u64, bytes: Vec<u8>) -> Self {
        let json = match text::utf8(&bytes) {
            Ok(text) => JsonRequest::parse(text),
            Err((_, why)) => JsonRequest::refused(
                ReplyTo::find(&bytes[..]),
                Error::new(ErrorKind::InvalidInput, why),
            ),
        };
        Self { number, bytes: bytes.len(), json }
    }
}
