//! What a sandbox has, asked of the sandbox itself.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;

use super::note::Name;
use crate::{Limits, OutputFile};

/// What the supervisor says of its image.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Software {
    python: Name,
    packages: BTreeMap<Name, Name>,
}

/// The Python, packages, limits and files of a sandbox. It displays as a few sentences for a model.
#[derive(Debug, Clone)]
pub struct Description {
    software: Software,
    limits: Limits,
    files: Vec<OutputFile>,
    /// How many more files there are than a list holds.
    unlisted: usize,
    is_context: bool,
    /// What the gateway says of itself.
    reach: Option<String>,
}

impl Description {
    pub(crate) fn new(
        software: Software,
        limits: Limits,
        is_context: bool,
        reach: Option<String>,
    ) -> Self {
        Self { software, limits, files: Vec::new(), unlisted: 0, is_context, reach }
    }

    pub(crate) fn with_files(self, files: Vec<OutputFile>, unlisted: usize) -> Self {
        Self { files, unlisted, ..self }
    }

    /// The version of Python, such as `3.12.8`.
    pub fn python_version(&self) -> &str {
        &self.software.python.0
    }

    /// The name and version of each package beyond the standard library.
    pub fn packages(&self) -> impl Iterator<Item = (&str, &str)> {
        self.software.packages.iter().map(|(name, version)| (name.0.as_str(), version.0.as_str()))
    }

    /// The limits of a request that has none of its own.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The files in a session's working directory.
    pub fn files(&self) -> &[OutputFile] {
        &self.files
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Python {} with the standard library", self.software.python)?;
        let packages = self.packages().map(|(name, version)| format!("{name} {version}"));
        match listed(packages.collect(), 60, 0) {
            None => f.write_str(" only.")?,
            Some(packages) => write!(f, " and {packages}.")?,
        }
        let cpu = self.limits.cpu_limit().map(|cpu| format!("{} s of CPU, ", cpu.as_secs_f64()));
        match &self.reach {
            Some(reach) => write!(f, " {reach}")?,
            None if self.is_context => {}
            None => f.write_str(" No network, and nothing can be installed.")?,
        }
        if self.is_context {
            let seconds = self.limits.timeout().as_secs_f64();
            return write!(f, " It shares the workspace's files. A run may take {seconds} s.");
        }
        write!(
            f,
            " Limits: {} s a run, {}{} MB of memory, {} MB of new files in the working directory \
             /tmp.",
            self.limits.timeout().as_secs_f64(),
            cpu.unwrap_or_default(),
            self.limits.memory_mb(),
            self.limits.scratch_mb(),
        )?;
        match listed(self.files.iter().map(|file| format!("{file:?}")).collect(), 30, self.unlisted)
        {
            None => Ok(()),
            Some(files) => write!(f, " Files there: {files}."),
        }
    }
}

fn listed(mut items: Vec<String>, most: usize, unlisted: usize) -> Option<String> {
    let more = items.len().saturating_sub(most) + unlisted;
    items.truncate(most);
    if more > 0 {
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}
