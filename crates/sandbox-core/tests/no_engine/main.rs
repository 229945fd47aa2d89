//! The host's logic against guests that are a few lines of Rust, on a clock of the tests' own.
#![allow(clippy::unwrap_used, unreachable_pub)]

mod fake;
mod lying_guest;
mod lying_workspace;
mod pool;
mod sessions;
mod wire;
