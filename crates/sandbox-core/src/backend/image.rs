//! Which image to run in, and the recipes of our own.

use std::{convert::Infallible, fmt, path::PathBuf, str::FromStr, sync::Arc};

use crate::bundle;

const PYTEST: &str = "pytest==9.2.0";
const DATA_PACKAGES: [&str; 5] =
    ["numpy==2.4.6", "pandas==3.1.2", "matplotlib==3.11.2", "openpyxl==3.1.5", "tabulate==0.10.0"];
const ANALYSIS_PACKAGES: [&str; 14] = [
    "pyarrow==27.0.0",
    "scipy==1.17.1",
    "statsmodels==0.15.0",
    "scikit-learn==1.9.1",
    "seaborn==0.13.2",
    "xlsxwriter==3.3.7",
    "xlrd==2.0.2",
    "lxml==6.2.1",
    "jinja2==3.1.6",
    "pypdf==7.4.2",
    "tqdm==4.70.2",
    "python-docx==1.2.0",
    "beautifulsoup4==4.15.0",
    "reportlab==5.2.0",
];

/// The image that containers start from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Image(Inner);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Inner {
    Named(String),
    Built(Arc<Steps>),
    NamedOrBuilt(Arc<Steps>),
}

impl Image {
    /// Python and its standard library, built on first use. This is the default.
    pub fn python() -> Self {
        Recipe::python().into()
    }

    /// Python with numpy, pandas, matplotlib, openpyxl, tabulate and a font for Chinese, Japanese
    /// and Korean, built on first use.
    pub fn data() -> Self {
        Recipe::data().into()
    }

    /// Python with pip, venv, pytest, git, curl, make, patch and procps, built on first use. If
    /// the engine has an image of its own named `dev`, it is that one. Workspaces default to this.
    pub fn dev() -> Self {
        Self(Inner::NamedOrBuilt(Arc::new(Recipe::dev().0)))
    }

    /// [`data`](Self::data) and [`dev`](Self::dev) together, with pyarrow, scipy, statsmodels,
    /// scikit-learn, seaborn, xlsxwriter, xlrd, lxml, jinja2, pypdf, tqdm, python-docx,
    /// beautifulsoup4 and reportlab, built on first use. If the engine has an image of its own
    /// named `analysis`, it is that one.
    pub fn analysis() -> Self {
        Self(Inner::NamedOrBuilt(Arc::new(Recipe::analysis().0)))
    }

    /// An image that the engine already has, with CPython 3.10 or later on its `PATH`.
    pub fn named(reference: impl Into<String>) -> Self {
        Self(Inner::Named(reference.into()))
    }

    pub(crate) fn source(&self) -> Source<'_> {
        match &self.0 {
            Inner::Named(name) => Source::Named(name),
            Inner::Built(steps) => Source::Built(steps),
            Inner::NamedOrBuilt(steps) => Source::NamedOrBuilt(steps),
        }
    }
}

impl Default for Image {
    fn default() -> Self {
        Self::python()
    }
}

/// Reads `python`, `data`, `dev` and `analysis` as the built-in images, and anything else as the
/// name of the engine's.
impl FromStr for Image {
    type Err = Infallible;

    fn from_str(name: &str) -> Result<Self, Infallible> {
        Ok(match name {
            "python" => Self::python(),
            "data" => Self::data(),
            "dev" => Self::dev(),
            "analysis" => Self::analysis(),
            _ => Self::named(name),
        })
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match &self.0 {
            Inner::Named(name) => name,
            Inner::Built(steps) | Inner::NamedOrBuilt(steps) => &steps.name,
        })
    }
}

impl From<Recipe> for Image {
    fn from(recipe: Recipe) -> Self {
        Self(Inner::Built(Arc::new(recipe.0)))
    }
}

/// How to build an image. A changed recipe is a new image.
///
/// ```
/// use sandbox_core::{Image, Recipe};
///
/// let image = Image::from(Recipe::data().pip("scipy"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Recipe(Steps);

impl Recipe {
    /// Debian with Python, and nothing more.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Steps { name: name.into(), ..Steps::default() })
    }

    /// The recipe of [`Image::python`].
    pub fn python() -> Self {
        Self::new("python").with_guest()
    }

    /// The recipe of [`Image::data`].
    pub fn data() -> Self {
        Self::new("data").debian("libstdc++6").with_guest().with_data_packages()
    }

    /// The recipe of [`Image::dev`].
    pub fn dev() -> Self {
        let mut recipe = Self::new("dev").pip(PYTEST);
        for package in ["ca-certificates", "curl", "git", "libstdc++6", "make", "patch", "procps"] {
            recipe = recipe.debian(package);
        }
        let script = "/opt/atlas-sandbox/dev.py";
        recipe
            .with_guest()
            .file(script, include_str!("../../image/dev.py"))
            .command(["python3", script])
    }

    /// The recipe of [`Image::analysis`].
    pub fn analysis() -> Self {
        let recipe = Self(Steps { name: "analysis".into(), ..Self::dev().0 }).with_data_packages();
        ANALYSIS_PACKAGES.into_iter().fold(recipe, Self::pip)
    }

    /// An image that the engine has, with Python, and nothing more.
    pub fn based_on(image: impl Into<String>) -> Self {
        Self(Steps { name: "custom".into(), base: Some(image.into()), ..Steps::default() })
            .with_guest()
    }

    /// Adds a requirement for pip, such as `scipy` or `pandas==2.2.3`. It takes the place of an
    /// earlier one for the same package.
    pub fn pip(mut self, requirement: impl Into<String>) -> Self {
        let requirement = requirement.into();
        self.0.pip_packages.retain(|earlier| package_of(earlier) != package_of(&requirement));
        self.0.pip_packages.push(requirement);
        self
    }

    /// Adds the text of a requirements file for pip. It may not name other files.
    pub fn requirements(mut self, text: impl Into<String>) -> Self {
        self.0.requirements.push(text.into());
        self
    }

    /// Adds a wheel on the host, and what that depends on. A changed file is a new image.
    pub fn wheel(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.wheels.push(path.into());
        self
    }

    /// Adds a Debian package.
    pub fn debian(mut self, package: impl Into<String>) -> Self {
        self.0.debian_packages.push(package.into());
        self
    }

    /// Adds a text file at an absolute path.
    pub fn file(mut self, path: impl Into<String>, text: impl Into<String>) -> Self {
        self.0.files.push((path.into(), text.into()));
        self
    }

    /// Adds a program on the host, as `/usr/local/bin/NAME`. A changed file is a new image.
    pub fn program(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.0.programs.push((name.into(), path.into()));
        self
    }

    /// Adds a program and its arguments, to run as root once the packages and files are in place.
    pub fn command(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.commands.push(words.into_iter().map(Into::into).collect());
        self
    }

    fn with_data_packages(self) -> Self {
        let (script, fallback) =
            ("/opt/atlas-sandbox/fonts.py", "/opt/atlas-sandbox/font_fallback.py");
        DATA_PACKAGES
            .into_iter()
            .fold(self, Self::pip)
            .debian("fonts-wqy-microhei")
            .file("/opt/atlas-sandbox/preload", "numpy numpy.random pandas matplotlib.pyplot")
            .file(fallback, include_str!("../../image/font_fallback.py"))
            .file(script, include_str!("../../image/fonts.py"))
            .command(["python3", script, fallback])
    }

    fn with_guest(self) -> Self {
        let (boot, sources) = ("/opt/atlas-sandbox/boot.py", "/opt/atlas-sandbox/guest.sources");
        self.file(boot, bundle::BOOT)
            .file(sources, bundle::SOURCES)
            .command(["python3", boot, sources])
    }
}

/// The parts of a [`Recipe`], in the order in which a backend applies them to a
/// Debian base that has Python.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Steps {
    /// The image's short name.
    pub name: String,
    /// The engine's image to build on, in place of that base.
    pub base: Option<String>,
    /// Debian packages to install.
    pub debian_packages: Vec<String>,
    /// Requirements for pip.
    pub pip_packages: Vec<String>,
    /// Wheels on the host.
    pub wheels: Vec<PathBuf>,
    /// The texts of requirements files.
    pub requirements: Vec<String>,
    /// Absolute paths, and the text to put there.
    pub files: Vec<(String, String)>,
    /// Names in `/usr/local/bin`, and the programs on the host to put there.
    pub programs: Vec<(String, PathBuf)>,
    /// Commands to run as root, each a program and its arguments.
    pub commands: Vec<Vec<String>>,
}

/// Where an [`Image`] comes from.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Source<'a> {
    /// The engine is expected to have it under this name.
    Named(&'a str),
    /// The backend builds it when it is first needed.
    Built(&'a Steps),
    /// The same, unless the engine has an image under the recipe's name.
    NamedOrBuilt(&'a Steps),
}

impl<'a> From<&'a Image> for Source<'a> {
    fn from(image: &'a Image) -> Self {
        image.source()
    }
}

fn package_of(requirement: &str) -> String {
    let name = requirement.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next();
    name.unwrap_or_default().to_lowercase().replace(['_', '.'], "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_replaces_the_pin_of_the_same_package() {
        let recipe = Recipe::new("x").pip("pandas==3.1.2").pip("pandas-stubs").pip("Pandas<3");
        assert_eq!(recipe.0.pip_packages, ["pandas-stubs", "Pandas<3"]);
    }
}
