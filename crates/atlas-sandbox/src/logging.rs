//! `-v` and `RUST_LOG`: what the libraries are doing, on stderr.

use std::{env, io};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    Layer,
    filter::{Targets, filter_fn},
    fmt,
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::terminal;

/// Only these are heard. Our dependencies would log code, pages and typed passwords.
const OUR_CRATES: [&str; 4] = ["sandbox_", "agent_tools", "computer_use", "atlas_sandbox"];

pub(crate) fn start(verbosity: u8, shows_warnings: bool) {
    let wanted = match (verbosity, env::var("RUST_LOG")) {
        (0, Ok(filter)) if !filter.is_empty() => match filter.parse() {
            Ok(targets) => targets,
            // The variable may be meant for another program.
            Err(error) => {
                return terminal::say(format_args!(
                    "warning: RUST_LOG is ignored: {error}; write it like debug or sandbox_core=trace"
                ));
            }
        },
        (0, _) if shows_warnings => Targets::new().with_default(LevelFilter::WARN),
        (0, _) => return,
        (1, _) => Targets::new().with_default(LevelFilter::DEBUG),
        _ => Targets::new().with_default(LevelFilter::TRACE),
    };
    let is_ours = filter_fn(|event| OUR_CRATES.iter().any(|ours| event.target().starts_with(ours)));
    let lines = fmt::layer().with_timer(fmt::time::uptime()).with_writer(|| Stderr);
    tracing_subscriber::registry().with(lines.with_filter(wanted).with_filter(is_ours)).init();
}

/// Is given one event at a time.
struct Stderr;

impl io::Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        terminal::say(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
