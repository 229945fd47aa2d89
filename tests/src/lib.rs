//! What the suite, the benchmark and the soak share.

pub mod cli;
pub mod engine;
pub mod mcp;
pub mod model;
pub mod origin;
pub mod proxy;
pub mod tools;
pub mod web;

/// The manual's programs. They need an engine, so `cargo xtask test` asks for them by name.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// Ends a test early, and says so, if there is no engine. With `ATLAS_REQUIRE_DOCKER=1` it fails.
#[macro_export]
macro_rules! needs_engine {
    () => {
        if !$crate::is_present("a Docker engine", $crate::engine::is_running()) {
            return;
        }
    };
}

/// Gives a variable that `cargo xtask test` sets, or else ends the test as `needs_engine` does.
#[macro_export]
macro_rules! needs_variable {
    ($name:literal) => {{
        let value = std::env::var($name);
        if !$crate::is_present(concat!($name, ", which `cargo xtask test` sets"), value.is_ok()) {
            return;
        }
        value.unwrap()
    }};
}

pub fn is_present(what: &str, present: bool) -> bool {
    if !present {
        assert!(
            std::env::var("ATLAS_REQUIRE_DOCKER").as_deref() != Ok("1"),
            "this test needs {what}"
        );
        // Written directly, since the harness hides what a passing test prints.
        let name = std::thread::current().name().unwrap_or("a test").to_owned();
        let notice = format!("skipped {name}: it needs {what}\n");
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }
    present
}

/// A path from the root of the repository.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(relative)
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:016x}", fastrand::u64(..))
}

pub async fn eventually(what: &str, seconds: u64, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !holds().await {
        assert!(Instant::now() < deadline, "not within {seconds} s: {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// The resident size in KiB, which is all that other systems tell of another process.
#[cfg(not(target_os = "linux"))]
pub fn memory_kib(pid: u32, _name: &str) -> u64 {
    let ps = std::process::Command::new("ps").args(["-o", "rss=", "-p", &pid.to_string()]).output();
    String::from_utf8(ps.unwrap().stdout).unwrap().trim().parse().unwrap()
}

/// A figure in KiB from `/proc/PID/status`, such as `VmHWM`.
#[cfg(target_os = "linux")]
pub fn memory_kib(pid: u32, name: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(name)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}
