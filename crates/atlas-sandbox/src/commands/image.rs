//! `image`: builds an image ahead of its use.

use std::{env, ffi::OsStr, path::PathBuf, process::ExitCode};

use clap::{
    Arg, Args, Command,
    builder::{PossibleValue, StringValueParser, TypedValueParser},
};
use sandbox_core::{Image, Recipe};
use sandbox_kubernetes::{DEFAULT_REGISTRY, image_name};

use crate::{
    backend::REGISTRY,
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

    /// Push it for a cluster: to --registry, or under the name that --tag gives
    #[arg(long)]
    push: bool,

    /// Write it to a new archive, to load on a cluster's nodes
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// Where the cluster will look for it, such as registry.example/team
    #[arg(long, value_name = "PREFIX", env = REGISTRY, hide_env_values = true)]
    registry: Option<String>,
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
            ("server", "This program, to run `serve` in a cluster"),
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
            kind @ ("browser" | "server") if adds => {
                return Err(Failure::input(format_args!(
                    "no package can be added to {kind}; choose python, data, dev or analysis"
                )));
            }
            "server" => server()?,
            "browser" => computer_use::recipe(),
            name => Recipe::based_on(name),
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
        let wanted = Image::from(recipe);
        let tag = self.tag(&wanted)?;
        let docker = context.docker().await?;
        let image = match self.rebuild {
            true => docker.rebuild(&wanted).await?,
            false => docker.prepare(&wanted).await?,
        };
        if let Some(tag) = &tag {
            docker.tag(&image, tag).await?;
        }
        let name = tag.as_deref().unwrap_or(image.name());
        if let Some(path) = &self.save {
            docker.save(name, path).await?;
        }
        if self.push {
            docker.push(name).await?;
        }
        terminal::say(format_args!("Ready: {image}"));
        if (self.tag.is_some() || adds) && self.kind != "server" {
            terminal::say(format_args!("Use it with --image {name}"));
        }
        terminal::print(name)?;
        Ok(ExitCode::SUCCESS)
    }

    /// An image that leaves this machine takes the name under which a cluster will ask for it.
    fn tag(&self, image: &Image) -> Result<Option<String>, Failure> {
        if self.tag.is_some() || !(self.push || self.save.is_some()) {
            return Ok(self.tag.clone());
        }
        let registry = match self.registry.as_deref().filter(|prefix| !prefix.is_empty()) {
            None if self.push => return Err(Failure::input("say where to push with --registry")),
            registry => registry.unwrap_or(DEFAULT_REGISTRY).trim_end_matches('/'),
        };
        if self.kind == "server" {
            return Ok(Some(format!("{registry}/server:{}", env!("CARGO_PKG_VERSION"))));
        }
        let name = image_name(registry, image).map_err(|_| {
            Failure::input(format_args!(
                "this image needs a name of your own; add one such as --tag {registry}/mine:1"
            ))
        });
        name.map(Some)
    }
}

/// The build runs the program once, so one that the image cannot run is found out here.
fn server() -> Result<Recipe, Failure> {
    let program =
        env::current_exe().ok().filter(|_| cfg!(target_os = "linux")).ok_or_else(|| {
            Failure::input("the server's image holds this very program; build it on Linux")
        })?;
    let recipe = Recipe::new("server").debian("ca-certificates").program("atlas-sandbox", program);
    Ok(recipe.command(["atlas-sandbox", "--version"]))
}
