//! The bytes between the host and the guest, without any I/O.
//!
//! Both ends come from one build, so the protocol has no version and is never stored.

pub(crate) mod frame;

/// The guest broke the protocol. The text is ours, and quotes nothing of the guest's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Violation(pub(crate) &'static str);
