//! Which of the host's files are left out: by the caller's patterns, and by git's.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{Error, Message, Setting, text::quoted};

/// Patterns for files that are not to be sent, written as in `.gitignore`.
///
/// ```
/// let exclusions = sandbox_core::Exclusions::new([".venv", "*.log", "/build"]);
/// assert!(exclusions.is_ok());
/// ```
#[derive(Debug, Clone, Default)]
pub struct Exclusions(Option<Gitignore>);

impl Exclusions {
    /// Reads the patterns.
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let bad = |pattern: &str, error: ignore::Error| {
            let text = format!("has the pattern {}, which is not valid: {error}", quoted(pattern));
            Error::invalid(Message::about(Setting::EXCLUDE, text))
        };
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            let pattern = pattern.as_ref();
            // A shell completes names so.
            let anchored = if pattern.starts_with("./") { &pattern[1..] } else { pattern };
            builder.add_line(None, anchored).map_err(|error| bad(pattern, error))?;
        }
        Ok(Self(Some(builder.build().map_err(|error| bad("", error))?)))
    }

    /// A pattern may start from inside the folder that was named, or with its name.
    pub(crate) fn cover(&self, folder: &str, inside: &str, is_dir: bool) -> bool {
        let paths = [inside.to_owned(), format!("{folder}/{inside}")];
        self.0
            .iter()
            .any(|matcher| paths.iter().any(|path| matcher.matched(path, is_dir).is_ignore()))
    }
}

/// What git ignores in one folder. Paths are absolute, and the host's.
#[derive(Debug, Clone, Default)]
pub(crate) struct GitRules(Vec<Arc<Gitignore>>);

impl GitRules {
    /// The rules that reach a folder from outside it, and whether they ignore the folder itself.
    pub(crate) fn around(folder: &Path) -> Result<(Self, bool), Error> {
        Self::between(top_of_repository(folder).unwrap_or(folder), folder)
    }

    /// The same, for a repository that starts at `top`.
    pub(crate) fn between(top: &Path, folder: &Path) -> Result<(Self, bool), Error> {
        let of_user = Self(vec![Arc::new(GitignoreBuilder::new(top).build_global().0)]);
        let mut rules = of_user.with_file(top, &git_folder(top).join("info/exclude"))?;
        let mut reached = PathBuf::from(top);
        for part in folder.strip_prefix(top).unwrap_or(folder) {
            rules = rules.inside(&reached)?;
            reached.push(part);
            if rules.ignore(&reached, true) {
                return Ok((of_user, true));
            }
        }
        Ok((rules, false))
    }

    /// Adds the `.gitignore` of a folder of the host.
    pub(crate) fn inside(&self, folder: &Path) -> Result<Self, Error> {
        self.with_file(folder, &folder.join(".gitignore"))
    }

    fn with_file(&self, folder: &Path, file: &Path) -> Result<Self, Error> {
        if !file.is_file() {
            return Ok(self.clone());
        }
        // Going on without its rules could send a secret.
        let refuse = |why: &str| Error::invalid(format!("cannot read {}: {why}", file.display()));
        let text = fs::read(file).map_err(|error| refuse(&error.to_string()))?;
        if text.contains(&0) {
            return Err(refuse("it is UTF-16, which git does not obey either; save it as UTF-8"));
        } else if text.trim_ascii().contains(&b'\r') && !text.trim_ascii().contains(&b'\n') {
            return Err(refuse("its lines end in CR, which git does not obey either; use LF"));
        }
        Ok(self.with_text(folder, &text))
    }

    pub(crate) fn with_text(&self, folder: &Path, text: &[u8]) -> Self {
        let mut builder = GitignoreBuilder::new(folder);
        for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
            // git passes over a bad pattern too.
            let _ = builder.add_line(None, line);
        }
        let mut rules = self.clone();
        rules.0.extend(builder.build().ok().map(Arc::new));
        rules
    }

    /// The nearest rule that speaks of it decides. Its folders are taken as not ignored.
    pub(crate) fn ignore(&self, path: &Path, is_dir: bool) -> bool {
        let mut matches = self.0.iter().rev().map(|matcher| matcher.matched(path, is_dir));
        matches.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
    }
}

pub(crate) fn top_of_repository(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// Where a repository keeps its settings. In a worktree or a submodule, `.git` only points there.
pub(crate) fn git_folder(top: &Path) -> PathBuf {
    let pointer = fs::read_to_string(top.join(".git")).unwrap_or_default();
    let own = top.join(pointer.strip_prefix("gitdir:").map_or(".git", str::trim));
    own.join(fs::read_to_string(own.join("commondir")).unwrap_or_default().trim())
}
