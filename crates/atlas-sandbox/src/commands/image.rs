//! `image`: builds an image ahead of its use.

use std::{ffi::OsStr, path::PathBuf, process::ExitCode};

use clap::{
    Arg, Args, Command,
    builder::{PossibleValue, StringValueParser, TypedValueParser},
};
use sandbox_core::Recipe;

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    requirements, terminal,
};

/// Build an image now rather than on first use, or one with packages of your own
#[derive(Debug, Args)]
#[command(after_help = "Example:  atlas-sandbox image dev -r requirements.txt --tag project")]
pub(crate) struct BuildImage {
    /// The image to build, or to build on. Any image with Python that the engine has can be named
    #[arg(value_parser = AnyImage)]
    kind: String,

    /// A package from PyPI, such as scipy or pandas==2.2.3, or a local .whl; may be repeated
    #[arg(long, value_name = "NAME")]
    pip: Vec<String>,

    /// A requirements file for pip; may be repeated
    #[arg(short, long, value_name = "FILE")]
    requirement: Vec<PathBuf>,

    /// A package to add from Debian; may be repeated
    #[arg(long, value_name = "NAME")]
    apt: Vec<String>,

    /// A name for the image, to pass to --image
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,

    /// Build it again with today's packages, such as a newer Chromium. If that fails, the old stays
    #[arg(long)]
    rebuild: bool,
}

/// Lists the built-in images in the help and for completion, and takes any other name too.
#[derive(Clone)]
struct AnyImage;

impl TypedValueParser for AnyImage {
    type Value = String;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let built_in = [
            ("python", "Python and its standard library"),
            ("data", "Python with numpy, pandas, matplotlib and openpyxl"),
            ("dev", "Python with pip, venv, pytest, git, curl, make, patch and procps"),
            (
                "analysis",
                "data and dev, with pyarrow, scipy, statsmodels, scikit-learn and seaborn",
            ),
            ("browser", "Chromium and Playwright, for `computer` and `mcp --browser`"),
        ];
        Some(Box::new(built_in.into_iter().map(|(name, help)| PossibleValue::new(name).help(help))))
    }
}

impl BuildImage {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        if let Some(tag @ ("python" | "data")) = self.tag.as_deref() {
            return Err(Failure::input(format_args!(
                "--image {tag} means the built-in image; choose another --tag"
            )));
        }
        let adds = !(self.pip.is_empty() && self.requirement.is_empty() && self.apt.is_empty());
        let mut recipe = match self.kind.as_str() {
            "python" => Recipe::python(),
            "data" => Recipe::data(),
            "dev" => Recipe::dev(),
            "analysis" => Recipe::analysis(),
            "browser" if adds => {
                return Err(Failure::input(
                    "no package can be added to browser; choose python, data, dev or analysis",
                ));
            }
            "browser" => computer_use::recipe(),
            name => Recipe::on(name),
        };
        for name in &self.pip {
            recipe = if name.ends_with(".whl") && !name.contains("://") {
                recipe.wheel(name)
            } else {
                recipe.pip(name)
            };
        }
        for path in &self.requirement {
            recipe = requirements::add(recipe, path).await?;
        }
        for name in &self.apt {
            recipe = recipe.debian(name);
        }
        if adds {
            let kind = &self.kind;
            terminal::say(format_args!("This makes an image of its own; {kind} stays as it is."));
        }
        let docker = context.docker(None).await?;
        let image = match self.rebuild {
            true => docker.rebuild(&recipe.into()).await?,
            false => docker.prepare(&recipe.into()).await?,
        };
        if let Some(tag) = &self.tag {
            docker.tag(&image, tag).await?;
        }
        let name = self.tag.as_deref().unwrap_or(image.name());
        terminal::say(format_args!("Ready: {image}"));
        if self.tag.is_some() || adds {
            terminal::say(format_args!("Use it with --image {name}"));
        }
        terminal::print(name)?;
        Ok(ExitCode::SUCCESS)
    }
}
