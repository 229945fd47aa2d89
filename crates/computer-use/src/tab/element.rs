//! What `guest/describe.js` says of an element.

use std::fmt;

use agent_tools::quoted;
use serde::Deserialize;

use crate::secrecy::Field;

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct Element {
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) leads_to: String,
    /// That of its frame.
    pub(crate) origin: String,
    /// Whether pressing it may do something that is hard to take back.
    pub(crate) commits: bool,
    /// Whether it is a link, a button or a field of any kind.
    pub(crate) is_widget: bool,
    pub(crate) is_multiline: bool,
    /// Disabled, or read-only.
    pub(crate) is_locked: bool,
    /// What the browser has against its value.
    pub(crate) complaint: String,
    pub(crate) field: Option<Field>,
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.40}", if self.kind == "a" { "link" } else { &self.kind })?;
        if !self.name.is_empty() {
            write!(f, " {}", quoted(&format!("{:.100}", self.name)))?;
        }
        if self.leads_to.is_empty() { Ok(()) } else { write!(f, ", to {:.200}", self.leads_to) }
    }
}
