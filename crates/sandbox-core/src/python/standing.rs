//! The files and the input that a session is owed, and the files that arrive while it runs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use tokio::task::spawn_blocking;

use super::program::{Lifetime, Program};
use crate::{
    Error, InputFile, Limits, Message, Request, RunResult,
    api::{file::Version, result::WordedNote},
    text::quoted_in_full,
};

/// So many files are named in a note, and the rest counted.
const MAX_NAMED: usize = 10;

pub(super) type Lister = Arc<dyn Fn() -> Vec<Result<InputFile, Error>> + Send + Sync>;
type Listed = (InputFile, Version);

/// What is there at every clean start.
#[derive(Clone)]
pub(super) struct Standing {
    pub(super) request: Request,
    pub(super) lister: Option<Lister>,
}

impl Standing {
    async fn list(&self) -> Vec<Result<InputFile, Error>> {
        let Some(lister) = self.lister.clone() else { return Vec::new() };
        let failed = |error| vec![Err(Error::invalid(format!("the listing failed: {error}")))];
        spawn_blocking(move || lister()).await.unwrap_or_else(failed)
    }

    /// All that a clean start would be sent now.
    pub(super) async fn whole(&self) -> Request {
        self.request.clone().files(self.list().await.into_iter().flatten())
    }

    /// What the lister has that is new to a container. A file of the request's own goes first.
    pub(super) async fn arrivals(&self, known: Option<&Offered>, own: &Request) -> Arrivals {
        let mut arrivals = Arrivals { is_news: known.is_some(), ..Arrivals::default() };
        for entry in self.list().await {
            match entry {
                Ok(file) if own.files.iter().any(|own| own.name == file.name) => {}
                // A program's lock file may be gone already.
                Ok(file) => arrivals.sending.extend(file.version().map(|version| (file, version))),
                Err(fault) => arrivals.faults.push(fault),
            }
        }
        if let Some(known) = known {
            arrivals
                .sending
                .retain(|(file, version)| known.files.get(file.name()) != Some(version));
            arrivals.faults.retain(|fault| !known.faults.contains(&fault.to_string()));
        }
        arrivals
    }
}

/// What a container was last sent of each listed file, or went without, and the faults told of.
#[derive(Default)]
pub(super) struct Offered {
    files: HashMap<String, Version>,
    faults: HashSet<String>,
}

/// The listed files that are new to a container. No fault of theirs keeps a step from running.
#[derive(Default)]
pub(super) struct Arrivals {
    /// At a clean start, the files are expected.
    is_news: bool,
    sending: Vec<Listed>,
    left_out: Vec<Listed>,
    /// These are offered again at the next step.
    changing: Vec<Listed>,
    faults: Vec<Error>,
}

impl Arrivals {
    /// Reads the files into memory, since one that shrank as it was sent would cost the container.
    pub(super) async fn read(&mut self, room: u64) {
        while self.sending.iter().map(|(_, version)| version.size).sum::<u64>() > room {
            self.leave_out_largest();
        }
        let copy = |(file, version): &Listed| {
            let bytes = file.head(version.size as usize).ok()?;
            let is_whole = bytes.len() as u64 == version.size;
            // A log only grows.
            let is_valid = |now: Version| now == *version || now.size > version.size;
            (is_whole && is_valid(file.version()?))
                .then(|| InputFile::new(file.name(), bytes).ok())?
        };
        for listed in std::mem::take(&mut self.sending) {
            let source = listed.clone();
            match spawn_blocking(move || copy(&source)).await {
                Ok(Some(copy)) => self.sending.push((copy, listed.1)),
                _ => self.changing.push(listed),
            }
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = InputFile> {
        self.sending.iter().map(|(file, _)| file.clone())
    }

    /// Gives up those of at least half the largest's size. Returns false if there were none.
    pub(super) fn leave_out_largest(&mut self) -> bool {
        let largest = self.sending.iter().map(|(_, version)| version.size).max();
        let is_large = |(_, version): &mut Listed| Some(2 * version.size) >= largest;
        self.left_out.extend(self.sending.extract_if(.., is_large));
        largest.is_some()
    }

    pub(super) fn record(&self, offered: &mut Offered) {
        let files = self.sending.iter().chain(&self.left_out);
        offered.files.extend(files.map(|(file, version)| (file.name().to_owned(), *version)));
        offered.faults.extend(self.faults.iter().map(Error::to_string));
    }

    pub(super) async fn tell(&self, result: &mut RunResult, standing: &Standing, limits: Limits) {
        let mut note = |code, message| result.notes.add(WordedNote { code, message });
        if self.is_news && !self.sending.is_empty() {
            let names = named(&self.sending);
            note("files_arrived", format!("New or changed since the last step: {names}.").into());
        }
        if !self.left_out.is_empty() {
            let why = match Program::build(standing.whole().await, limits, Lifetime::Step) {
                Ok(_) => "there is no room, or the name is taken. A reset starts with them".into(),
                Err(error) => error.message().clone(),
            };
            note("files_not_loaded", not_loaded(why, &named(&self.left_out)));
        }
        if !self.changing.is_empty() {
            let why = Message::from("still being written, and may come at the next step");
            note("files_not_loaded", not_loaded(why, &named(&self.changing)));
        }
        for fault in self.faults.iter().take(MAX_NAMED) {
            note("files_not_loaded", not_loaded(fault.message().clone(), "an entry of the folder"));
        }
    }
}

fn not_loaded(why: Message, what: &str) -> Message {
    why.prefixed(format!("Not loaded, {what}: ")).advise(".", None::<crate::Remedy>)
}

fn named(files: &[Listed]) -> String {
    let mut names: Vec<_> =
        files.iter().take(MAX_NAMED).map(|(file, _)| quoted_in_full(file.name())).collect();
    if files.len() > MAX_NAMED {
        names.push(format!("and {} more", files.len() - MAX_NAMED));
    }
    names.join(", ")
}
