//! The browser's only way out: lanes over the container's streams, and a proxy at their end.

pub(crate) mod lanes;
pub(crate) mod proxy;
