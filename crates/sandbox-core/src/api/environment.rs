//! Variables that a caller gives to the code. They travel over the link, and never to the engine.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use crate::{Error, ErrorKind, Message, Setting, text::quoted};

/// A backend whose engine adds variables of its own sets this one: to the program's name and
/// those of the wanted variables, with `=` between them. The guest starts again with only those.
pub const KEPT_VARIABLES: &str = "ATLAS_KEPT_VARIABLES";
/// Linux starts no program that has a variable of more than this, or much more of them in all.
const MAX_BYTES: usize = 128 * 1024;
/// These, and names that start with [`READ_AT_START_PREFIXES`], are read only as a process starts.
const READ_AT_START: [&str; 8] = [
    "GLIBC_TUNABLES",
    "LANG",
    "PYTHON_CONTEXT_AWARE_WARNINGS",
    "PYTHON_CPU_COUNT",
    "PYTHON_FROZEN_MODULES",
    "PYTHON_GIL",
    "PYTHON_JIT",
    "PYTHON_THREAD_INHERIT_CONTEXT",
];
const READ_AT_START_PREFIXES: [&str; 3] = ["LC_", "LD_", "MALLOC_"];

#[derive(Clone, Default, Serialize)]
pub(crate) struct Environment(BTreeMap<String, String>);

impl Environment {
    pub(crate) fn set(&mut self, name: String, value: String) {
        self.0.insert(name, value);
    }

    pub(crate) fn extend(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        self.0.extend(variables);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        for (name, value) in self.iter() {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(Error::invalid(format!(
                    "`env` cannot hold {}: a name may not be empty or have `=`, and nothing may \
                     have a NUL",
                    quoted(name)
                )));
            }
        }
        if self.get(KEPT_VARIABLES).is_some() {
            let message =
                format!("`env` cannot hold {KEPT_VARIABLES}, which is reserved; rename it");
            return Err(Error::invalid(message));
        }
        if self.iter().map(|(name, value)| name.len() + value.len() + 2).sum::<usize>() > MAX_BYTES
        {
            let message = format!("`env` is over {} KiB; send it as a file", MAX_BYTES >> 10);
            return Err(Error::new(ErrorKind::InputTooLarge, message));
        }
        Ok(())
    }

    /// Refuses a variable that would have no effect on a Python that has started with others.
    pub(crate) fn check_against<'a>(
        &self,
        at_start: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<(), Error> {
        let is_too_late =
            |&(name, value): &(&str, &str)| is_read_at_start(name) && at_start(name) != Some(value);
        let Some((name, value)) = self.iter().find(is_too_late) else { return Ok(()) };
        let message = Message::from(format!(
            "`env` has {}, which Python reads as it starts, before the request comes",
            quoted(name)
        ));
        let assignment = format!("{name:.60}={value:.60}").escape_debug().to_string();
        let advice = "; set it for the whole sandbox, with {}";
        Err(Error::invalid(message.advise(advice, [Setting::ENV.to(assignment)])))
    }
}

fn is_read_at_start(name: &str) -> bool {
    // The worker applies PYTHONPATH itself.
    let is_pythons =
        name.starts_with("PYTHON") && !name.starts_with("PYTHON_") && name != "PYTHONPATH";
    is_pythons
        || READ_AT_START.contains(&name)
        || READ_AT_START_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

// Values may be secrets.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
