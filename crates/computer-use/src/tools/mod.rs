//! The tools that a model is given.

pub(crate) mod computer;
