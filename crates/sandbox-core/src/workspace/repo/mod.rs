//! Sends a repository and files to a workspace, and brings back what has changed.
//!
//! The patch is made on the host, from the bytes that were sent and those that come back. So the
//! image needs no git, and nothing inside can choose what the patch says of itself.

mod baseline;
mod names;
mod patch;
mod sending;
mod source;
mod spool;
mod survey;

pub use baseline::{Baseline, Changes};
pub use source::Repo;
