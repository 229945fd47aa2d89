//! Takes an object's fields one by one, with a message that names any that is wrong.

use std::{collections::BTreeMap, fmt, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Error, text::quoted};

pub(super) struct Fields<'a>(pub(super) BTreeMap<String, &'a RawValue>);

/// Text, or any bytes.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Contents {
    Text(String),
    Binary { base64: String },
}

impl Contents {
    pub(super) fn into_bytes(self, name: impl fmt::Display) -> Result<Vec<u8>, Error> {
        match self {
            Self::Text(text) => Ok(text.into_bytes()),
            Self::Binary { base64 } => BASE64_STANDARD
                .decode(base64)
                .map_err(|error| Error::invalid(format!("{name} is not base64: {error}"))),
        }
    }
}

impl<'a> Fields<'a> {
    /// `null` counts as absent, here and in all that take a field.
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|json| json.get() != "null")
    }

    pub(super) fn take<T: Deserialize<'a>>(
        &mut self,
        name: &str,
        expected: &str,
    ) -> Result<Option<T>, Error> {
        let Some(json) = self.0.remove(name).map(RawValue::get) else { return Ok(None) };
        serde_json::from_str(json).map_err(|error| {
            Error::invalid(match error.is_syntax() {
                true => format!("`{name}` is not valid: {error}"),
                false => format!("`{name}` must be {expected}, not {json:.60}"),
            })
        })
    }

    pub(super) fn bytes(&mut self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let contents = self.take::<Contents>(name, "a string or {\"base64\": ...}")?;
        contents.map(|contents| contents.into_bytes(format_args!("`{name}`"))).transpose()
    }

    pub(super) fn count(&mut self, name: &str) -> Result<Option<u64>, Error> {
        let expected = "a whole number above 0";
        match self.take::<f64>(name, expected)? {
            Some(number) if number < 0.0 || number.fract() != 0.0 => {
                Err(Error::invalid(format!("`{name}` must be {expected}, not {number}")))
            }
            number => Ok(number.map(|number| number as u64)),
        }
    }

    pub(super) fn time(&mut self, name: &str) -> Result<Option<Duration>, Error> {
        let Some(seconds) = self.take::<f64>(name, "a number of seconds")? else { return Ok(None) };
        let refused =
            |_| Error::invalid(format!("`{name}` must be a time above 0, not {seconds:?}"));
        Duration::try_from_secs_f64(seconds).map(Some).map_err(refused)
    }

    /// Refuses any field that is left. A misspelt limit would otherwise be silently ignored.
    pub(super) fn finish(self, known: &[&str]) -> Result<(), Error> {
        let is_wrong = |name: &&String| self.has(name) || !known.contains(&name.as_str());
        let Some(name) = self.0.keys().find(is_wrong) else { return Ok(()) };
        let (name, (most, last)) = (quoted(name), known.split_at(known.len() - 1));
        let (most, last) = (most.join(", "), last.concat());
        Err(Error::invalid(format!("{name} is not a field; the fields are {most} and {last}")))
    }
}
