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
            // Braces are also read as a shell reads them, since to leave too much out is safe.
            for reading in [anchored, &as_git_reads(anchored)] {
                builder.add_line(None, reading).map_err(|error| bad(pattern, error))?;
            }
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
            let _ = builder.add_line(None, &as_git_reads(line));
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

/// Our matcher takes braces for alternatives, as git does not, and knows no classes by name.
fn as_git_reads(pattern: &str) -> String {
    // No class starts with `!`, which would negate it, or spells `/`, which would anchor the pattern.
    const REWRITTEN: [(&str, &str); 16] = [
        (r"\{", "{"),
        (r"\}", "}"),
        ("{", r"\{"),
        ("}", r"\}"),
        ("[:alnum:]", "0-9A-Za-z"),
        ("[:alpha:]", "A-Za-z"),
        ("[:blank:]", " \t"),
        ("[:cntrl:]", "\x01-\x1f\x7f"),
        ("[:digit:]", "0-9"),
        ("[:graph:]", "0-~!-."),
        ("[:lower:]", "a-z"),
        ("[:print:]", "0-~ -."),
        ("[:punct:]", ":-@!-.[-`{-~"),
        ("[:space:]", " \t\n\r"),
        ("[:upper:]", "A-Z"),
        ("[:xdigit:]", "0-9A-Fa-f"),
    ];
    REWRITTEN.iter().fold(pattern.into(), |pattern, (from, to)| pattern.replace(from, to))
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

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    const FILES: &str = "a b 1 a.b ab {a} {a,b} a,b #a !a d/a d/b d/e/a {{d}}/a";
    const LINE: &str = r"!?/?((\*\*|d|e|\*|\{\{d\}\})/){0,2}(\*\*|(a|b|\.|\?|\{a\}|\\\{a\\\}|\{a,b\}|\[a-b\]|\[[!^]a\]|\[\[:digit:\]\]|\\[#!]|#){1,2}\*?|\*)/? ?\r?";

    fn git(folder: &Path, arguments: &[&str]) -> String {
        let output = Command::new("git").args(arguments).current_dir(folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn each_named_class_has_the_characters_that_it_has_in_git() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path();
        git(top, &["init", "--quiet"]);
        // The number keeps names apart where case does not.
        let name = |byte: u8| format!("{byte}x{}", char::from(byte));
        let files: Vec<_> = (1..128).filter(|&byte| byte != b'/').map(name).collect();
        files.iter().for_each(|file| fs::write(top.join(file), "").unwrap());
        let classes = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit";
        for class in classes.split(' ') {
            for line in [format!("*x[[:{class}:]]"), format!("*x[![:{class}:]]")] {
                let arguments = ["-c", "core.ignoreCase=false", "ls-files", "-zo", "-x", &line];
                let kept = git(top, &arguments);
                let rules = GitRules::default().with_text(top, line.as_bytes());
                for file in &files {
                    let is_kept = kept.split('\0').any(|name| name == file);
                    assert_eq!(rules.ignore(&top.join(file), false), !is_kept, "{line} {file:?}");
                }
            }
        }
    }

    #[test]
    fn what_is_ignored_is_what_git_ignores() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path();
        git(top, &["init", "--quiet"]);
        for file in FILES.split(' ').map(|file| top.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        proptest!(crate::seeded(), |(lines in prop::collection::vec(LINE, 1..4))| {
            let text = lines.join("\n") + "\n";
            fs::write(top.join(".git/rules"), &text).unwrap();
            let kept = git(top, &["ls-files", "--others", "--exclude-from=.git/rules"]);
            let rules = GitRules::default().with_text(top, text.as_bytes());
            for file in FILES.split(' ') {
                let mut folders = file.match_indices('/').map(|(at, _)| top.join(&file[..at]));
                let is_ignored = folders.any(|folder| rules.ignore(&folder, true))
                    || rules.ignore(&top.join(file), false);
                prop_assert_eq!(is_ignored, !kept.lines().any(|line| line == file), "{}", file);
            }
        });
    }
}
