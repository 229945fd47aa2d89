//! The files and the input that a session is owed, and the files that arrive while it runs.

use std::{collections::HashMap, sync::Arc};

use crate::{
    Error, InputFile, Message, Request, RunResult,
    api::{file::Version, result::WordedNote},
    text::quoted_in_full,
};

/// So many files are named in a note, and the rest counted.
const MAX_NAMED: usize = 10;

pub(super) type Lister = Arc<dyn Fn() -> Result<Vec<InputFile>, Error> + Send + Sync>;
pub(super) type Listing = Vec<(InputFile, Version)>;

/// What is there at every clean start.
#[derive(Clone)]
pub(super) struct Standing {
    pub(super) request: Request,
    pub(super) lister: Option<Lister>,
}

impl Standing {
    /// The lister's files as they are now.
    pub(super) async fn list(&self) -> Result<Listing, Error> {
        let Some(lister) = self.lister.clone() else { return Ok(Listing::new()) };
        let list = move || {
            // A program's lock file may be gone already.
            let with_version = |file: InputFile| file.version().map(|version| (file, version));
            Ok(lister()?.into_iter().filter_map(with_version).collect())
        };
        let listed = tokio::task::spawn_blocking(list).await;
        listed.map_err(|error| Error::invalid(format!("the files cannot be listed: {error}")))?
    }

    pub(super) fn with(&self, listing: &Listing) -> Request {
        self.request.clone().files(listing.iter().map(|(file, _)| file.clone()))
    }

    /// All that a clean start would find now.
    pub(super) async fn whole(&self) -> Result<Request, Error> {
        Ok(self.with(&self.list().await?))
    }
}

/// The version of each listed file that a container was last sent, or was refused.
#[derive(Default)]
pub(super) struct Offered(HashMap<String, Version>);

impl Offered {
    pub(super) fn add(&mut self, listing: &Listing) {
        self.0.extend(listing.iter().map(|(file, version)| (file.name().to_owned(), *version)));
    }
}

/// The listed files that are new to a container. No fault of theirs keeps a step from running.
#[derive(Default)]
pub(super) struct Arrivals {
    sending: Listing,
    left_out: Listing,
    unlisted: Option<Error>,
}

impl Arrivals {
    /// A file that the request brings itself goes first.
    pub(super) fn among(listed: Result<Listing, Error>, known: &Offered, own: &Request) -> Self {
        let is_new = |(file, version): &(InputFile, Version)| {
            known.0.get(file.name()) != Some(version)
                && !own.files.iter().any(|own| own.name == file.name)
        };
        match listed {
            Ok(all) => {
                Self { sending: all.into_iter().filter(is_new).collect(), ..Self::default() }
            }
            Err(error) => Self { unlisted: Some(error), ..Self::default() },
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = InputFile> {
        self.sending.iter().map(|(file, _)| file.clone())
    }

    /// Gives up those of at least half the largest's size. Returns false if there were none.
    pub(super) fn leave_out_largest(&mut self) -> bool {
        let largest = self.sending.iter().map(|(_, version)| version.size).max();
        let is_large = |(_, version): &mut (_, Version)| Some(2 * version.size) >= largest;
        self.left_out.extend(self.sending.extract_if(.., is_large));
        largest.is_some()
    }

    pub(super) fn record(&self, offered: &mut Offered) {
        offered.add(&self.sending);
        offered.add(&self.left_out);
    }

    pub(super) fn tell(&self, result: &mut RunResult) {
        let mut note = |code, message| result.notes.add(WordedNote { code, message });
        if !self.sending.is_empty() {
            let names = named(&self.sending);
            note("files_arrived", format!("New or changed since the last step: {names}.").into());
        }
        if !self.left_out.is_empty() {
            let sentence = format!(
                "New or changed, and not loaded, for want of room or because the name is taken: \
                 {}. A reset starts with them.",
                named(&self.left_out)
            );
            note("files_not_loaded", Message::from(sentence));
        }
        if let Some(error) = &self.unlisted {
            note("files_not_loaded", error.message().clone().prefixed("No new file was loaded: "));
        }
    }
}

fn named(files: &Listing) -> String {
    let mut names: Vec<_> =
        files.iter().take(MAX_NAMED).map(|(file, _)| quoted_in_full(file.name())).collect();
    if files.len() > MAX_NAMED {
        names.push(format!("and {} more", files.len() - MAX_NAMED));
    }
    names.join(", ")
}
