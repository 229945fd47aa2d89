//! Reads the values of flags.

use std::{num::NonZeroU64, time::Duration};

const GIVE_A_COUNT: &str = "give a whole number above 0, without a unit";

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    duration.ok_or("give a number of seconds above 0, such as 2.5")
}

pub(crate) fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').ok_or("give NAME=VALUE; no variable is ever copied from here")?;
    Ok((name.into(), value.into()))
}

/// Zero is left for the library to refuse, which says what the least is.
pub(crate) fn count(text: &str) -> Result<u64, &'static str> {
    text.parse().map_err(|_| GIVE_A_COUNT)
}

pub(crate) fn above_zero(text: &str) -> Result<u64, &'static str> {
    text.parse().map(NonZeroU64::get).map_err(|_| GIVE_A_COUNT)
}
