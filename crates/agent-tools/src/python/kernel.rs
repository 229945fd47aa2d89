//! One conversation's session, and what becomes of the files that it makes.

use std::sync::{Arc, Mutex};

use sandbox_core::{OutDir, RunResult, Session};

use super::{reply::Reply, saving::Saved};
use crate::{
    lock,
    made::{Kept, Made},
    settings::FOR_MODEL,
};

/// The notes that say that a session's files are gone.
const FILES_LOST: [&str; 3] = ["container_lost", "expired", "lost_between_steps"];

#[derive(Debug)]
pub(super) struct Kernel {
    name: String,
    /// Without one, each call has a new container.
    pub(super) session: Option<Arc<Session>>,
    /// What the files that the session has now are reached through.
    holder: Mutex<Option<Arc<Arc<Session>>>>,
    saved: Mutex<Saved>,
}

impl Kernel {
    pub(super) fn new(name: &str, session: Option<Session>) -> Arc<Self> {
        let (name, session) = (name.to_owned(), session.map(Arc::new));
        Arc::new(Self { name, session, holder: Mutex::default(), saved: Mutex::default() })
    }

    pub(super) async fn reset(&self) {
        if let Some(session) = &self.session {
            session.reset().await;
        }
        (*lock(&self.holder), *lock(&self.saved)) = (None, Saved::default());
    }

    /// Saves the run's files if there is a folder for them, and so it may block.
    pub(super) fn keep_files(&self, run: RunResult, out: Option<&OutDir>) -> Reply {
        if run.note_codes().any(|code| FILES_LOST.contains(&code)) {
            *lock(&self.holder) = None;
        }
        let (mut files, mut failures) = (Vec::new(), Vec::new());
        for file in run.files() {
            let saved = out.zip(file.contents()).and_then(|(out, contents)| {
                let saved = lock(&self.saved).save(out, file.path(), contents);
                saved.map_err(|error| failures.push(error)).ok()
            });
            let place = saved.map(Kept::OnHost).or_else(|| self.in_session());
            let (name, size) = (file.path().to_owned(), file.size());
            files.extend(place.map(|place| Made { name, size, place }));
        }
        let note = failures.first().map(|first| {
            let cause = first.message().spelled(FOR_MODEL);
            format!("Files that the user has not received: {} ({cause}).", failures.len())
        });
        Reply { run, files, notes: note.into_iter().collect() }
    }

    fn in_session(&self) -> Option<Kept> {
        let session = self.session.clone()?;
        let holder = Arc::downgrade(lock(&self.holder).get_or_insert(Arc::new(session)));
        Some(Kept::InSession { name: self.name.clone(), holder })
    }
}
