//! Shows an image's build as it goes.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};
use sandbox_docker::Progress;

use crate::terminal;

/// A log gets each step of a build, and one of the tools' lines this often.
const LOG_EVERY: Duration = Duration::from_secs(2);

/// Stages are printed. On a terminal, what the tools print goes by on one line, with the time.
#[derive(Default)]
pub(crate) struct BuildProgress {
    began: Option<Instant>,
    logged: Option<Instant>,
    spinner: Option<ProgressBar>,
    stage: Option<String>,
}

impl BuildProgress {
    /// There is none before a build, or after it.
    pub(crate) fn stage(&self) -> Option<String> {
        self.stage.clone()
    }

    pub(crate) fn show(&mut self, progress: Progress<'_>) {
        let began = *self.began.get_or_insert_with(Instant::now);
        let Progress::Detail(line) = progress else {
            self.spinner.take().inspect(|spinner| spinner.finish_and_clear());
            self.stage = matches!(progress, Progress::Stage(_)).then(|| progress.to_string());
            return terminal::say(progress);
        };
        let line = line.trim().lines().next_back().unwrap_or_default();
        if line.is_empty() {
            return;
        }
        if io::stderr().is_terminal() {
            let spinner = self.spinner.get_or_insert_with(|| spinner(began));
            spinner.set_message(terminal::inert(line));
        } else if line.starts_with("Step ")
            || self.logged.is_none_or(|at| at.elapsed() >= LOG_EVERY)
        {
            self.logged = Some(Instant::now());
            terminal::say(format_args!("{:4} s  {line:.100}", began.elapsed().as_secs()));
        }
    }
}

fn spinner(began: Instant) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3}  {wide_msg}");
    let spinner = ProgressBar::new_spinner().with_elapsed(began.elapsed());
    spinner.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}
