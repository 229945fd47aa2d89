//! Saves a run: its transcript, its screenshots, and a report to read.

mod page;

use std::{
    fs::File,
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    sync::Mutex,
};

use agent_tools::{Event, Transcript};
use sandbox_core::{Error, ErrorKind, Message, OutDir, Setting, Spelling};

use crate::lock;

/// Writes `transcript.jsonl`, the screenshots and a self-contained `report.html` in a folder.
///
/// Pass it each of an agent's [events](agent_tools::Agent::on_event). The report is rewritten as
/// the run goes on, so it is there however the run ends.
#[derive(Debug)]
pub struct Recorder {
    out: OutDir,
    transcript: Transcript,
    path: PathBuf,
    spelling: Spelling,
    state: Mutex<(File, Vec<Event>)>,
}

impl Recorder {
    /// Starts the files. If the folder has those of another run, these get other names.
    pub fn create(out: OutDir) -> Result<Self, Error> {
        let (transcript, _) = out.create_file("transcript.jsonl")?;
        let (path, file) = out.create_file("report.html")?;
        let transcript = Transcript::open(transcript).map_err(|error| unwritable(&out, error))?;
        let state = Mutex::new((file, Vec::new()));
        let recorder = Self { out, transcript, path, spelling: Spelling::default(), state };
        recorder.rewrite().map(|()| recorder)
    }

    /// Sets how the report names settings.
    #[must_use]
    pub fn spelling(self, spelling: Spelling) -> Self {
        Self { spelling, ..self }
    }

    /// Where the report is.
    pub fn report(&self) -> &Path {
        &self.path
    }

    /// Takes one event.
    pub fn record(&self, event: &Event) -> Result<(), Error> {
        lock(&self.state).1.push(event.clone());
        self.transcript.write(event).map_err(|error| unwritable(&self.out, error))?;
        match event {
            Event::Screenshot { png, .. } => {
                let count = lock(&self.state)
                    .1
                    .iter()
                    .filter(|event| matches!(event, Event::Screenshot { .. }))
                    .count();
                self.out.save(&format!("screenshots/{count:03}.png"), png)?;
                self.rewrite()
            }
            Event::Finished { .. } | Event::Failed { .. } => self.rewrite(),
            _ => Ok(()),
        }
    }

    fn rewrite(&self) -> Result<(), Error> {
        let (file, events) = &mut *lock(&self.state);
        let html = page::render(events, self.spelling).into_string();
        let written = file.rewind().and_then(|()| file.write_all(html.as_bytes()));
        written
            .and_then(|()| file.set_len(html.len() as u64))
            .map_err(|error| unwritable(&self.out, error))
    }
}

fn unwritable(out: &OutDir, error: io::Error) -> Error {
    let message = Message::from(format!("cannot write in {}: {error}", out.path().display()))
        .advise("; choose another {} folder", [Setting::OUT_DIR]);
    Error::from_message(ErrorKind::Io, message).with_source(error)
}
