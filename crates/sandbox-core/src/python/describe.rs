//! What a sandbox has, asked of the sandbox itself.

use std::{collections::BTreeMap, fmt, time::Duration};

use crate::{Error, Limits, OutputFile, Request, Sandbox, python::note::Name};

const QUESTION: &str = "\
import sys
from _atlas.worker import imports
[sys.version.split()[0], dict(list(imports.installed().items())[:1000])]";

/// The Python, packages, limits and files of a sandbox. It displays as a few sentences for a model.
#[derive(Debug, Clone)]
pub struct Description {
    python: Name,
    packages: BTreeMap<Name, Name>,
    limits: Limits,
    files: Vec<OutputFile>,
}

impl Description {
    pub(crate) async fn ask(sandbox: &Sandbox) -> Result<Self, Error> {
        let request = Request::new(QUESTION).timeout(Duration::from_secs(30));
        let (python, packages) = sandbox.run(request).await?.result()?;
        Ok(Self { python, packages, limits: sandbox.limits(), files: Vec::new() })
    }

    pub(crate) fn with_files(self, files: Vec<OutputFile>) -> Self {
        Self { files, ..self }
    }

    /// The version of Python, such as `3.12.8`.
    pub fn python_version(&self) -> &str {
        &self.python.0
    }

    /// The name and version of each package beyond the standard library.
    pub fn packages(&self) -> impl Iterator<Item = (&str, &str)> {
        self.packages.iter().map(|(name, version)| (name.0.as_str(), version.0.as_str()))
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
        write!(f, "Python {} with the standard library", self.python)?;
        let packages = self.packages().map(|(name, version)| format!("{name} {version}"));
        match listed(packages.collect(), 60) {
            None => f.write_str(" only.")?,
            Some(packages) => write!(f, " and {packages}.")?,
        }
        write!(
            f,
            " No network, and nothing can be installed. Limits: {} s a run, {} MB of memory, {} MB \
             of new files in the working directory /tmp.",
            self.limits.timeout().as_secs_f64(),
            self.limits.memory_mb(),
            self.limits.scratch_mb(),
        )?;
        match listed(self.files.iter().map(|file| format!("{file:?}")).collect(), 30) {
            None => Ok(()),
            Some(files) => write!(f, " Files there: {files}."),
        }
    }
}

fn listed(mut items: Vec<String>, most: usize) -> Option<String> {
    if items.len() > most {
        let more = items.split_off(most).len();
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}
