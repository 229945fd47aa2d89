//! `clean`: removes what dead processes left.

use std::process::ExitCode;

use clap::Args;

use crate::{context::Context, failure::Outcome, terminal};

/// Remove containers whose owner has died. Those of live processes are spared
#[derive(Debug, Args)]
pub(crate) struct Clean {
    /// Also remove the images that were built, except those in use or named with --tag
    #[arg(long)]
    images: bool,
}

impl Clean {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let docker = context.docker(None).await?;
        terminal::print(format_args!("containers removed: {}", docker.sweep().await?))?;
        if self.images {
            terminal::print(format_args!("images removed: {}", docker.remove_images().await?))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
