//! What any route may need of HTTP: its guards, its request's parts, and streamed replies.

pub(crate) mod body;
pub(crate) mod events;
pub(crate) mod guards;
pub(crate) mod parts;
