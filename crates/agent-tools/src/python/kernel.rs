//! One conversation's session, and what becomes of the files that it makes.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
};

use sandbox_core::{RunResult, Session};
use serde_json::json;

use super::{
    reply::Reply,
    saving::{Destination, Saved},
};
use crate::{
    lock,
    made::{Kept, Made, SharedSession},
};

/// The notes that say that a session's files are gone.
const FILES_LOST: [&str; 3] = ["container_lost", "expired", "lost_between_steps"];

#[derive(Debug)]
pub(super) struct Kernel {
    name: String,
    /// Without one, each call has a new container.
    pub(super) session: Option<SharedSession>,
    saved: Arc<Mutex<Saved>>,
    /// Is replaced whenever the session's files are lost.
    files_are_there: Mutex<Arc<()>>,
}

impl Kernel {
    pub(super) fn new(name: &str, session: Option<Session>, saved: Arc<Mutex<Saved>>) -> Arc<Self> {
        let session = session.map(AssertUnwindSafe).map(Arc::new);
        Arc::new(Self { name: name.into(), session, saved, files_are_there: Mutex::default() })
    }

    pub(super) async fn reset(&self) {
        if let Some(session) = &self.session {
            session.reset().await;
        }
        self.forget_files();
    }

    fn forget_files(&self) {
        (*lock(&self.files_are_there), *lock(&self.saved)) = (Arc::new(()), Saved::default());
    }

    /// Saves the run's files if there is a folder for them, and so it may block.
    pub(super) fn keep_files(&self, run: RunResult, out: Option<&Destination>) -> Reply {
        if run.note_codes().any(|code| FILES_LOST.contains(&code)) {
            self.forget_files();
        }
        let (mut files, mut failures, mut is_renamed) = (Vec::new(), Vec::new(), false);
        for file in run.files() {
            let name = file.path().to_owned();
            let saved = out.zip(file.contents()).and_then(|(out, contents)| {
                let saved = lock(&self.saved).save(out, &name, contents);
                let path = saved.map_err(|why| failures.push((json!(name), why))).ok()?;
                is_renamed |= !out.has_as(&name, &path);
                Some(path)
            });
            let place = saved.map(Kept::OnHost).or_else(|| self.in_session());
            files.extend(place.map(|place| Made { name, size: file.size(), place }));
        }
        let failed = failures.first().map(|(name, why)| {
            format!("Files that the user has not received: {} ({name}: {why}).", failures.len())
        });
        let renamed = "A name was taken in the user's folder, so `saved` has another. If one file \
                       refers to another by name, write them into a new folder.";
        let notes = failed.into_iter().chain(is_renamed.then(|| renamed.into())).collect();
        Reply { run, files, notes }
    }

    fn in_session(&self) -> Option<Kept> {
        let is_there = Arc::downgrade(&lock(&self.files_are_there));
        Some(Kept::InSession { name: self.name.clone(), session: self.session.clone()?, is_there })
    }
}
