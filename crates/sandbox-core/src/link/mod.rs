//! The one connection to a container: frames over its standard streams, and lanes over frames.
//!
//! A *lane* is a stream in both directions, which either side may open with a JSON header. It
//! carries *parts*: some bytes, and a letter that says what they are. A side sends only as much as
//! the other has given it *credit* for, so a lane that nobody reads holds up no other.
//!
//! Both ends come from one build, so the protocol has no version and is never stored.
//! `guest/_atlas/link` is the other end, and `docs/architecture.md` has the whole protocol.

pub(crate) mod cause;
pub(crate) mod connection;
pub(crate) mod container;
pub(crate) mod frame;
pub(crate) mod lane;
mod table;
#[cfg(test)]
mod tests;
