//! The user's files: what `--file` and `--exclude` name.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use clap::Args;
use sandbox_core::{Error, Exclusions, InputFile};

use crate::terminal;

/// The locks of Office and LibreOffice, and downloads that are under way.
const PASSING: [&str; 3] = ["~$*", ".~lock.*#", "*.crdownload"];

#[derive(Debug, Args)]
pub(crate) struct FileArgs {
    /// A file or folder to put in the working directory, under its own name; may be repeated
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,

    /// What to leave out of the folders that are sent, written as in .gitignore; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
}

impl FileArgs {
    /// For a repository, which is sent without what earlier runs saved in it.
    pub(crate) fn exclusions_in(
        &self,
        repo: &Path,
        out: Option<&Path>,
    ) -> Result<Exclusions, Error> {
        let is_used = |out: &&Path| fs::read_dir(out).is_ok_and(|mut all| all.next().is_some());
        let saved = out.filter(is_used).and_then(|out| pattern_for(out, repo));
        if saved.is_some() {
            terminal::say("note: the --out folder is inside --repo, and is not sent.");
        }
        Exclusions::new(self.exclude.iter().chain(&saved))
    }

    fn exclusions(&self) -> Result<Exclusions, Error> {
        Exclusions::new(&self.exclude)
    }

    pub(crate) fn open(&self) -> Result<Vec<InputFile>, Error> {
        let (exclusions, mut files) = (self.exclusions()?, Vec::new());
        for path in &self.files {
            files.extend(InputFile::from_path_except(path, &exclusions)?);
        }
        warn_of_ignored(InputFile::ignored_by_git(&files));
        Ok(files)
    }

    /// Lists the files anew at each call, without those that are saved in `out`. Each that git
    /// ignores is warned of once.
    pub(crate) fn lister(
        &self,
        out: Option<&Path>,
    ) -> Result<impl Fn() -> Vec<Result<InputFile, Error>> + use<>, Error> {
        let mut sources = Vec::new();
        for path in &self.files {
            let saved = out.and_then(|out| pattern_for(out, path));
            let given = self.exclude.iter().chain(&saved).map(String::as_str);
            sources.push((path.clone(), Exclusions::new(PASSING.into_iter().chain(given))?));
        }
        self.exclusions()?;
        let seen = Mutex::new(HashSet::new());
        Ok(move || {
            let each = sources.iter().flat_map(|(path, except)| InputFile::listing(path, except));
            let listing: Vec<_> = each.collect();
            let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
            let new = listing.iter().flatten().filter(|file| seen.insert(file.name().to_owned()));
            warn_of_ignored(InputFile::ignored_by_git(&new.cloned().collect::<Vec<_>>()));
            listing
        })
    }
}

/// The pattern that matches the folder `inner` alone, if that is inside `outer`.
fn pattern_for(inner: &Path, outer: &Path) -> Option<String> {
    let (inner, outer) = (fs::canonicalize(inner).ok()?, fs::canonicalize(outer).ok()?);
    let inside = inner.strip_prefix(outer).ok()?.to_str().filter(|path| !path.is_empty())?;
    let literal = |c: char| if "*?[]{}\\ ".contains(c) { format!("\\{c}") } else { c.into() };
    Some(format!("/{}/", inside.chars().map(literal).collect::<String>()))
}

fn warn_of_ignored(mut ignored: Vec<&InputFile>) {
    // A secret is more likely to be near the top, and must not be lost among caches.
    ignored.sort_by_key(|file| file.name().matches('/').count());
    let mut names: Vec<_> = ignored.iter().take(5).map(|file| file.name().to_owned()).collect();
    if ignored.len() > names.len() {
        names.push(format!("and {} more", ignored.len() - names.len()));
    }
    if !names.is_empty() {
        terminal::say(format_args!(
            "warning: git ignores {}, which the code can read; --exclude leaves a file out of a folder",
            names.join(", ")
        ));
    }
}
