//! Which request gets which container, and when. Nothing here knows what the containers run.

pub(crate) mod guest;
pub(crate) mod pool;
