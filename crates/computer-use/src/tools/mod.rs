//! The two kinds of tool that a model can be given.

mod calls;
mod computer;
mod functions;

pub use computer::agent;

use crate::{BrowserBuilder, secrecy::placeholder};
use agent_tools::quoted;

/// What a model needs to know of the secrets and the files that the user has given.
fn provisions(settings: &BrowserBuilder) -> String {
    let mut text = String::new();
    for (name, host) in settings.secrets.hosts() {
        let typed = placeholder(name);
        text += &format!(" To enter the secret {name} on {host}, type {typed} with its braces.");
    }
    if !settings.uploads.is_empty() {
        let names: Vec<_> =
            settings.uploads.iter().take(20).map(|file| quoted(file.name())).collect();
        let names = names.join(", ");
        text += &format!(" To upload one of [{names}], click a page's file field or button.");
    }
    text
}

/// Whether the model can go on after an error, or the run is over.
fn is_survivable(error: &agent_tools::Error) -> bool {
    matches!(error.kind(), agent_tools::ErrorKind::Page | agent_tools::ErrorKind::InvalidInput)
}
