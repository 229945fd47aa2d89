//! For each boundary, a function that panics if some input breaks a promise. `tests/seeded.rs`
//! gives each a fixed series of inputs, and `targets/` gives them to libFuzzer.

pub mod frames;
pub mod intercept;
pub mod lanes;
pub mod patch;
pub mod proxy;
pub mod server;

mod model;
mod replay;
mod wire;

/// The clock moves on whenever all are waiting, so a deadline costs no time.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().start_paused(true).build().unwrap().block_on(work)
}
