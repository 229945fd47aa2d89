//! One module for each command.

mod ask;
mod batch;
mod browse;
mod check;
mod computer;
mod image;
mod mcp;
mod run;

use std::process::ExitCode;

use clap::{CommandFactory, Subcommand};

use crate::{args::Cli, context::Context, failure::Outcome, terminal};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Run(run::Run),
    Batch(batch::Batch),
    Check(check::Check),
    Ask(ask::Ask),
    Browse(browse::Browse),
    Computer(computer::Computer),
    Mcp(mcp::Mcp),
    Image(image::BuildImage),
    Clean(image::Clean),
    /// Print a shell's completion script
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        match self {
            Self::Run(command) => command.run(context).await,
            Self::Batch(command) => command.run(context).await,
            Self::Check(command) => command.run(context).await,
            Self::Ask(command) => command.run(context).await,
            Self::Browse(command) => command.run().await,
            Self::Computer(command) => command.run(context).await,
            Self::Mcp(command) => command.run(context).await,
            Self::Image(command) => command.run(context).await,
            Self::Clean(command) => command.run(context).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "atlas-sandbox", &mut script);
                terminal::print(String::from_utf8_lossy(&script))?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
