//! Running Python in a container: from a request to a verdict.

pub(crate) mod classify;
pub(crate) mod describe;
pub(crate) mod exchange;
pub(crate) mod json;
pub(crate) mod mail;
pub(crate) mod note;
pub(crate) mod order;
pub(crate) mod program;
pub(crate) mod reply;
pub(crate) mod session;
pub(crate) mod source;
