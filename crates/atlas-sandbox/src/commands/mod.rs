//! The command line as a whole, and one module for each command.

mod ask;
mod batch;
mod browse;
mod check;
mod clean;
mod computer;
mod exec;
mod image;
mod mcp;
mod run;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::{context::Context, failure::Outcome, terminal};

const EXIT_STATUS: &str = "\
Start with:  atlas-sandbox run -c 'sum(range(101))'

Exit status: 0 success; 1 the code or a check failed, or the agent stopped short; 2 bad usage or \
input; 3 the engine or the model's service is unavailable. `exec` has statuses of its own.";

/// Run Python and a browser for AI agents, in locked-down containers
#[derive(Debug, Parser)]
#[command(name = "atlas-sandbox", version, after_help = EXIT_STATUS, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// Log what happens to containers and requests, on stderr; twice for more. RUST_LOG works too
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Options", display_order = 100)]
    pub(crate) verbose: u8,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Run(run::Run),
    Batch(batch::Batch),
    Exec(exec::Exec),
    Check(check::Check),
    Ask(ask::Ask),
    Browse(browse::Browse),
    Computer(computer::Computer),
    Mcp(mcp::Mcp),
    Serve(serve::Serve),
    Image(image::BuildImage),
    Clean(clean::Clean),
    /// Print a shell's completion script
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

/// Prints help, or what is wrong. The status of `exec` must not look like its command's.
pub(crate) fn refuse_usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    let command =
        std::env::args_os().skip(1).find(|word| !word.as_encoded_bytes().starts_with(b"-"));
    match error.use_stderr() && command.is_some_and(|name| name == "exec") {
        true => exec::OUR_FAILURE.into(),
        false => (error.exit_code() as u8).into(),
    }
}

impl Command {
    /// Whether it is left running, and so logs its warnings and decides what a signal means.
    pub(crate) fn is_a_service(&self) -> bool {
        matches!(self, Self::Serve(_))
    }

    pub(crate) async fn run(self, context: &Context) -> Outcome {
        match self {
            Self::Run(command) => command.run(context).await,
            Self::Batch(command) => command.run(context).await,
            Self::Exec(command) => command.run(context).await,
            Self::Check(command) => command.run(context).await,
            Self::Ask(command) => command.run(context).await,
            Self::Browse(command) => command.run().await,
            Self::Computer(command) => command.run(context).await,
            Self::Mcp(command) => command.run(context).await,
            Self::Serve(command) => command.run(context).await,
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
