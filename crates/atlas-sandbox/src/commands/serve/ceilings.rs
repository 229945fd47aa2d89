//! The flags for the most that a request may ask for.

use std::time::Duration;

use clap::Args;
use sandbox_core::Limits;
use sandbox_server::Ceilings;

use crate::{
    failure::Failure,
    values::{above_zero, seconds},
};

#[derive(Debug, Args)]
#[command(next_help_heading = "Ceilings, which no request can pass")]
pub(super) struct CeilingArgs {
    /// Wall time of a run, a test or a command [default: 3600, or --timeout if that is more]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    ceiling_timeout: Option<Duration>,

    /// Memory [default: 4096, or --memory]
    #[arg(long, value_name = "MB", value_parser = above_zero)]
    ceiling_memory: Option<u64>,

    /// Scratch [default: 2048, or --scratch]
    #[arg(long, value_name = "MB", value_parser = above_zero)]
    ceiling_scratch: Option<u64>,

    /// Characters kept of each output stream
    #[arg(long, value_name = "CHARS", default_value_t = 10_000_000, value_parser = above_zero)]
    ceiling_output: u64,

    /// The size of a request, or of a file for a workspace, as it is sent
    #[arg(long, value_name = "MB", default_value_t = 128, value_parser = above_zero)]
    ceiling_body: u64,
}

impl CeilingArgs {
    /// One that is not given leaves room for the defaults of a run.
    pub(super) fn over(&self, defaults: Limits) -> Result<Ceilings, Failure> {
        let timeout = defaults.timeout().max(Duration::from_secs(3600));
        let ceilings = Ceilings::default()
            .timeout(self.ceiling_timeout.unwrap_or(timeout))
            .memory_mb(self.ceiling_memory.unwrap_or(defaults.memory_mb().max(4096)))
            .scratch_mb(self.ceiling_scratch.unwrap_or(defaults.scratch_mb().max(2048)))
            .output_chars(self.ceiling_output as usize)
            .body_mb(self.ceiling_body);
        let too_low =
            |error| Failure::from(error).leading_with("a ceiling leaves no room for a run");
        ceilings.lower(defaults).validate().map(|()| ceilings).map_err(too_low)
    }
}
