//! What the engine says of an image.

use std::{fmt, path::Path};

use crate::{client::Client, error::Fault};

/// Set on the images that we build, which resolve `localhost` without `/etc/hosts`.
pub(crate) const BASE_LABEL: &str = "atlas.sandbox.image.base";
pub(crate) const PYTHON_LABEL: &str = "atlas.sandbox.image.python";
pub(crate) const FALLBACK_LABEL: &str = "atlas.sandbox.image.fallback";

/// An image that the engine has.
#[derive(Debug, Clone)]
pub struct ImageInfo {
    pub(crate) name: String,
    pub(crate) id: String,
    pub(crate) base: Option<String>,
    pub(crate) python: Option<String>,
    pub(crate) on_fallback: bool,
    pub(crate) resolves_localhost: bool,
    pub(crate) environment: Vec<(String, String)>,
    pub(crate) volumes: Vec<String>,
}

impl ImageInfo {
    /// Its name in the engine.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it was built on, if it was built from a recipe.
    pub fn base(&self) -> Option<&str> {
        self.base.as_deref()
    }

    /// The version of its Python, if it was built from a recipe.
    pub fn python_version(&self) -> Option<&str> {
        self.python.as_deref()
    }

    #[cfg(test)]
    pub(crate) fn unknown() -> Self {
        Self::new("", Default::default())
    }

    pub(crate) async fn find(client: &Client, name: &str) -> Result<Option<Self>, Fault> {
        match client.image(name).await {
            // Podman calls that a fault of its own.
            Err(Fault::Refused { status, message, .. })
                if status == 400
                    || message.contains("lowercase")
                    || message.contains("invalid reference") =>
            {
                Err(Fault::invalid(format!("{name:?} is not an image's name: {message}")))
            }
            found => Ok(found?.map(|image| Self::new(name, image))),
        }
    }

    fn new(name: &str, image: bollard::models::ImageInspect) -> Self {
        let config = image.config.unwrap_or_default();
        let mut labels = config.labels.unwrap_or_default();
        let variables = config.env.unwrap_or_default();
        let volumes = config.volumes.unwrap_or_default();
        Self {
            name: name.to_owned(),
            id: image.id.unwrap_or_else(|| name.to_owned()),
            resolves_localhost: labels.contains_key(BASE_LABEL),
            on_fallback: labels.get(FALLBACK_LABEL).is_some_and(|value| value == "true"),
            base: labels.remove(BASE_LABEL),
            python: labels.remove(PYTHON_LABEL),
            environment: variables
                .iter()
                .filter_map(|variable| variable.split_once('='))
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            volumes: volumes.iter().map(|path| format!("/{}", path.trim_matches('/'))).collect(),
        }
    }

    /// Whether covering the volumes would hide Python or its packages.
    pub(crate) fn has_software_in_a_volume(&self) -> bool {
        let searched = self.environment.iter().filter(|(name, _)| name.ends_with("PATH"));
        let folders = searched.flat_map(|(_, value)| value.split(':')).chain(["/usr/bin"]);
        folders.map(Path::new).any(|folder| {
            let libraries = folder.with_file_name("lib");
            self.volumes
                .iter()
                .map(Path::new)
                .any(|v| folder.starts_with(v) || v.starts_with(&libraries))
        })
    }
}

impl fmt::Display for ImageInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.python, &self.base) {
            (Some(python), Some(base)) => write!(f, "{}: Python {python}, on {base}", self.name),
            _ => f.write_str(&self.name),
        }
    }
}
