//! What a cell shows.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;
use serde_json::value::RawValue;

/// One thing that a [cell](crate::Request::cell) showed, in each form that it has. All of it comes
/// from the code, and is untrusted.
#[derive(Clone)]
pub struct Displayed(Record);

#[derive(Clone, Deserialize)]
struct Record {
    is_value: bool,
    formats: BTreeMap<String, Box<RawValue>>,
}

impl Displayed {
    /// The media type of a data frame's contents: an object with an array for each column.
    pub const TABLE: &str = "application/x-table+json";

    pub(crate) fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().map(Self)
    }

    /// Whether it is the value of the last expression.
    pub fn is_value(&self) -> bool {
        self.0.is_value
    }

    /// Each form by its media type, as JSON: text is a string, and bytes are a string in base64.
    /// The forms are those of the object's `_repr_html_` and its like, and its `repr` as
    /// `text/plain`. A list or a dict of plain data has `application/json`.
    pub fn formats(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.formats.iter().map(|(media_type, json)| (media_type.as_str(), &**json))
    }
}

impl fmt::Debug for Displayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Displayed").field(&self.0.formats.keys()).finish()
    }
}
