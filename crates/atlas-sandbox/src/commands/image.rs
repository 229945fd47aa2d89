//! `image`: builds an image ahead of its use.

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use sandbox_core::Recipe;

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    terminal,
};

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Kind {
    /// Python and its standard library
    Python,
    /// Python with numpy, pandas, matplotlib and openpyxl
    Data,
    /// Chromium and Playwright, for `computer`
    Browser,
}

/// Build an image now rather than on first use, or one with packages of your own
#[derive(Debug, Args)]
#[command(after_help = "Example:  atlas-sandbox image data --pip scipy --tag science")]
pub(crate) struct BuildImage {
    /// The image to build, or to build on
    kind: Kind,

    /// A package to add from PyPI, such as scipy or pandas==2.2.3; may be repeated
    #[arg(long, value_name = "NAME")]
    pip: Vec<String>,

    /// A package to add from Debian; may be repeated
    #[arg(long, value_name = "NAME")]
    apt: Vec<String>,

    /// A name for the image, to pass to --image
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,
}

impl BuildImage {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if let Some(tag @ ("python" | "data")) = self.tag.as_deref() {
            return Err(Failure::input(format_args!(
                "--image {tag} means ours; choose another --tag"
            )));
        }
        let recipe = match self.kind {
            Kind::Python => Recipe::python(),
            Kind::Data => Recipe::data(),
            Kind::Browser if self.pip.is_empty() && self.apt.is_empty() => computer_use::recipe(),
            Kind::Browser => {
                return Err(Failure::input("packages can be added only to python or data"));
            }
        };
        let recipe =
            self.apt.iter().fold(self.pip.iter().fold(recipe, Recipe::pip), Recipe::debian);
        let docker = context.docker(None).await?;
        let image = docker.prepare(&recipe.into()).await?;
        if let Some(tag) = &self.tag {
            docker.tag(&image, tag).await?;
        }
        let name = self.tag.as_deref().unwrap_or(image.name());
        terminal::say(format_args!("Ready: {image}"));
        if self.tag.is_some() || !self.pip.is_empty() || !self.apt.is_empty() {
            terminal::say(format_args!("Use it with --image {name}"));
        }
        terminal::print(name)?;
        Ok(ExitCode::SUCCESS)
    }
}
