//! What the operator decides about E2B's sandboxes.

use std::{collections::BTreeMap, time::Duration};

use sandbox_core::Image;

/// Settings for serving E2B's protocol. Each of its sandboxes is one of the server's workspaces.
#[derive(Debug, Clone)]
#[must_use]
pub struct E2b {
    pub(crate) templates: BTreeMap<String, Image>,
    pub(super) keep_paused: Duration,
}

impl Default for E2b {
    fn default() -> Self {
        Self { templates: BTreeMap::new(), keep_paused: Duration::from_secs(3600) }
            .template("base", Image::dev())
            .template("code-interpreter-v1", Image::analysis())
    }
}

impl E2b {
    /// Adds a template, or changes its image. By default `base` is [`Image::dev`], and
    /// `code-interpreter-v1` is [`Image::analysis`].
    pub fn template(mut self, name: impl Into<String>, image: impl Into<Image>) -> Self {
        self.templates.insert(name.into(), image.into());
        self
    }

    /// Sets how long a sandbox may stay paused before it is killed, since it holds its memory
    /// meanwhile. The default is an hour.
    pub fn keep_paused(self, keep_paused: Duration) -> Self {
        Self { keep_paused, ..self }
    }
}
