//! `mcp`: the sandbox as a server for any MCP client.

use std::{process::ExitCode, time::Duration};

use agent_tools::{RunPython, mcp};
use clap::Args;

use crate::{
    args::{FileArgs, SandboxArgs, seconds},
    context::Context,
    failure::Outcome,
    spelling::FLAGS,
};

/// Serve run_python and reset_python to an MCP client, on standard input and output
#[derive(Debug, Args)]
pub(crate) struct Mcp {
    #[command(flatten)]
    files: FileArgs,

    /// Expire the session when it goes unused for this long
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds)]
    session_idle: Duration,

    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Mcp {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let files = self.files.open()?;
        let sandbox = context
            .sandbox(&self.sandbox, |builder| builder.warm(0).session_idle(self.session_idle));
        mcp::serve_stdio(RunPython::builder(sandbox.await?).files(files).spelling(FLAGS)).await?;
        Ok(ExitCode::SUCCESS)
    }
}
