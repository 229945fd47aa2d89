//! Saves a run: its transcript, its screenshots, and a report to read.

mod page;

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Mutex,
};

use agent_tools::{Event, Transcript};
use sandbox_core::{Error, ErrorKind, Message, OutDir, Setting, Spelling};

use self::page::Page;
use crate::lock;

/// Writes `transcript.jsonl`, the screenshots and a self-contained `report.html` in a folder.
///
/// Pass it each of an agent's [events](agent_tools::Agent::on_event). The report grows as the run
/// goes on, so it is there however the run ends.
#[derive(Debug)]
pub struct Recorder {
    out: OutDir,
    transcript: Transcript,
    path: PathBuf,
    spelling: Spelling,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    file: File,
    /// The bytes of the file that are final. What follows them is written anew each time.
    settled: u64,
    screenshots: usize,
    page: Page,
}

impl Recorder {
    /// Starts the files. If the folder has those of another run, these get other names.
    pub fn create(out: OutDir) -> Result<Self, Error> {
        let (transcript, _) = out.create_file("transcript.jsonl")?;
        let (path, file) = out.create_file("report.html")?;
        let transcript = Transcript::open(transcript).map_err(|error| unwritable(&out, error))?;
        let state = Mutex::new(State { file, settled: 0, screenshots: 0, page: Page::default() });
        let recorder = Self { out, transcript, path, spelling: Spelling::default(), state };
        recorder.write(&mut lock(&recorder.state))?;
        Ok(recorder)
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
        let mut state = lock(&self.state);
        state.page.add(event, self.spelling);
        self.transcript.write(event).map_err(|error| unwritable(&self.out, error))?;
        if let Event::Screenshot { png, .. } = event {
            state.screenshots += 1;
            self.out.save(&format!("screenshots/{:03}.png", state.screenshots), png)?;
        }
        match event {
            Event::Screenshot { .. }
            | Event::ToolResult { .. }
            | Event::Finished { .. }
            | Event::Failed { .. } => self.write(&mut state),
            _ => Ok(()),
        }
    }

    fn write(&self, State { file, settled, page, .. }: &mut State) -> Result<(), Error> {
        let mut write = || {
            file.seek(SeekFrom::Start(*settled))?;
            file.write_all(page.finished.as_bytes())?;
            *settled += std::mem::take(&mut page.finished).len() as u64;
            let tail = page.tail(self.spelling).into_string();
            file.write_all(tail.as_bytes())?;
            file.set_len(*settled + tail.len() as u64)
        };
        write().map_err(|error| unwritable(&self.out, error))
    }
}

fn unwritable(out: &OutDir, error: io::Error) -> Error {
    let message = Message::from(format!("cannot write in {}: {error}", out.path().display()))
        .advise("; choose another {} folder", [Setting::OUT_DIR]);
    Error::from_message(ErrorKind::Io, message).with_source(error)
}
