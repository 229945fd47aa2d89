//! Advice as data.
//!
//! A library cannot know whether its reader passes flags, sends JSON, or is a model that can do
//! neither. So a [`Message`] points at settings, and each door has a [`Spelling`] for them.

use std::fmt;

/// Something that a caller can set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Setting(&'static str);

impl Setting {
    /// The wall time of a run.
    pub const TIMEOUT: Self = Self("timeout");
    /// The CPU time of a run.
    pub const CPU_LIMIT: Self = Self("cpu_limit");
    /// How the code is run.
    pub const MODE: Self = Self("mode");
    /// The variables of every run.
    pub const ENV: Self = Self("env");
    /// The memory limit.
    pub const MEMORY: Self = Self("memory_mb");
    /// The room in scratch.
    pub const SCRATCH: Self = Self("scratch_mb");
    /// The share of the CPUs.
    pub const CPUS: Self = Self("cpus");
    /// The limit on processes and threads.
    pub const PIDS: Self = Self("pids");
    /// How much output is kept.
    pub const MAX_OUTPUT: Self = Self("max_output_chars");
    /// How many requests run at once.
    pub const CONCURRENCY: Self = Self("concurrency");
    /// How many requests may wait.
    pub const MAX_QUEUED: Self = Self("max_queued");
    /// How many sessions may be open.
    pub const MAX_SESSIONS: Self = Self("max_sessions");
    /// How many workspaces may be open.
    pub const MAX_WORKSPACES: Self = Self("max_workspaces");
    /// When a reused container is retired.
    pub const RUNS_PER_CONTAINER: Self = Self("runs_per_container");
    /// When a session expires.
    pub const SESSION_IDLE: Self = Self("session_idle");
    /// The image.
    pub const IMAGE: Self = Self("image");
    /// The files that are sent.
    pub const FILES: Self = Self("files");
    /// The files that are left out of those.
    pub const EXCLUDE: Self = Self("Exclusions");
    /// The code's standard input.
    pub const STDIN: Self = Self("stdin");
    /// The folder that files are saved in.
    pub const OUT_DIR: Self = Self("OutDir");
    /// The container runtime.
    pub const RUNTIME: Self = Self("runtime");
    /// The hosts that may be reached.
    pub const ALLOW: Self = Self("allow");
    /// How much may pass to and from those hosts.
    pub const MAX_TRANSFER: Self = Self("max_transfer_mb");
    /// The certificate authorities that are trusted beside the usual ones.
    pub const TRUST: Self = Self("trust");

    /// A setting of another crate, by its name there.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// Its name in the library.
    pub fn name(self) -> &'static str {
        self.0
    }

    /// The advice to give it this value.
    pub fn to(self, value: impl fmt::Display) -> Remedy {
        Remedy { setting: self, value: Some(value.to_string()) }
    }
}

/// A change of one setting that would help.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remedy {
    setting: Setting,
    value: Option<String>,
}

impl Remedy {
    /// What to change.
    pub fn setting(&self) -> Setting {
        self.setting
    }

    /// What to change it to, if that is known.
    pub fn value(&self) -> Option<&str> {
        self.value.as_deref()
    }
}

impl From<Setting> for Remedy {
    fn from(setting: Setting) -> Self {
        Self { setting, value: None }
    }
}

/// How one door names settings.
///
/// ```
/// use sandbox_core::{Limits, Spelling};
///
/// let shouting = Spelling::new(|setting| setting.name().to_uppercase(), |_| None);
/// let error = Limits::default().with_pids(0).validate().unwrap_err();
/// assert!(error.message().spelled(shouting).starts_with("PIDS is 0"));
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Spelling {
    setting: fn(Setting) -> String,
    remedy: fn(&Remedy) -> Option<String>,
}

impl Spelling {
    /// `setting` names one that a message is about. `remedy` says how to change one, or gives
    /// `None` if the reader cannot: that advice is then left out.
    pub const fn new(
        setting: fn(Setting) -> String,
        remedy: fn(&Remedy) -> Option<String>,
    ) -> Self {
        Self { setting, remedy }
    }
}

/// The names that the library's own builders have.
impl Default for Spelling {
    fn default() -> Self {
        Self::new(
            |setting| setting.name().to_owned(),
            |remedy| match remedy.value() {
                Some(value) => Some(format!("`{} = {value}`", remedy.setting.name())),
                None => Some(format!("`{}`", remedy.setting.name())),
            },
        )
    }
}

/// Text that may point at settings. It displays in the default [`Spelling`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Message(Vec<Part>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    Text(String),
    Subject(Setting),
    Advice(&'static str, Vec<Remedy>),
}

impl Message {
    /// The name of a setting, a space, and then `text`.
    pub fn about(setting: Setting, text: impl fmt::Display) -> Self {
        Self(vec![Part::Subject(setting), Part::Text(format!(" {text}"))])
    }

    /// Adds a clause, with its own punctuation, in which each `{}` stands for the next remedy.
    pub fn advise(
        mut self,
        clause: &'static str,
        remedies: impl IntoIterator<Item = impl Into<Remedy>>,
    ) -> Self {
        self.0.push(Part::Advice(clause, remedies.into_iter().map(Into::into).collect()));
        self
    }

    /// Puts text in front.
    pub fn prefixed(mut self, text: impl Into<String>) -> Self {
        self.0.insert(0, Part::Text(text.into()));
        self
    }

    /// The changes that it advises.
    pub fn remedies(&self) -> impl Iterator<Item = &Remedy> {
        self.0.iter().flat_map(|part| match part {
            Part::Advice(_, remedies) => remedies.as_slice(),
            _ => &[],
        })
    }

    /// The text, as one door would say it.
    pub fn spelled(&self, spelling: Spelling) -> String {
        let mut whole = String::new();
        for part in &self.0 {
            match part {
                Part::Text(text) => whole += text,
                Part::Subject(setting) => whole += &(spelling.setting)(*setting),
                Part::Advice(clause, remedies) => whole.extend(filled(clause, remedies, spelling)),
            }
        }
        whole
    }
}

fn filled(clause: &str, remedies: &[Remedy], spelling: Spelling) -> Option<String> {
    let mut pieces = clause.split("{}");
    let mut text = pieces.next()?.to_owned();
    for (remedy, piece) in remedies.iter().zip(pieces) {
        text += &(spelling.remedy)(remedy)?;
        text += piece;
    }
    Some(text)
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(Spelling::default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_is_spelled_by_the_door_or_left_out_and_text_stays_text() {
        let message = Message::about(Setting::MEMORY, "is {}")
            .advise("; set {} and {}", [Setting::MEMORY.to("{}"), Setting::PIDS.into()])
            .prefixed("line 2: ");
        assert_eq!(message.to_string(), "line 2: memory_mb is {}; set `memory_mb = {}` and `pids`");
        let powerless = Spelling::new(|_| "it".into(), |_| None);
        assert_eq!(message.spelled(powerless), "line 2: it is {}");
        assert!(message.remedies().map(Remedy::setting).eq([Setting::MEMORY, Setting::PIDS]));
    }
}
