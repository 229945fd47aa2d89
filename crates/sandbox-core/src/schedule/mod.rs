//! Which request gets which container, and when. Nothing here knows what the containers run.

mod demand;
pub(crate) mod guest;
pub(crate) mod launcher;
pub(crate) mod pool;
pub(crate) mod queue;
