//! The sentences in a result's `notes`.
//!
//! Models read notes as our voice. So the guest sends only codes, and the few words of its own
//! that a note quotes must be [`Name`]s.

use std::fmt;

use serde::Deserialize;

use crate::Limits;

/// The name of a type, module or package: too short and plain to carry an instruction.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Name(pub(crate) String);

impl From<String> for Name {
    fn from(name: String) -> Self {
        let plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.+".contains(&byte));
        Self(if plain && name.len() <= 32 { name } else { "?".into() })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Why a value could not be made JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unsendable {
    Cycle,
    TooDeep,
    TooLarge,
    Failed,
}

impl Unsendable {
    pub(crate) fn reason(self, exception: &Name) -> String {
        match self {
            Self::Cycle => "it contains itself".into(),
            Self::TooDeep => "it is nested over 100 levels deep".into(),
            Self::TooLarge => {
                "it is over 16 MiB as JSON; summarise it, or write it to a file".into()
            }
            Self::Failed => format!("converting it raised {exception}"),
        }
    }
}

/// What the worker asks us to note.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub(crate) enum Claim {
    Unsendable { assigned: bool, why: Unsendable, name: Name },
    Repr { name: Name },
    NotAwaited,
    KeyCollision,
    LoneSurrogate,
    NotebookSyntax,
    StrayFence,
    MissingModule { installed: Vec<Name> },
    ShadowedModule { name: Name },
    ThreadFailed { name: Name },
    FigureLimit,
    FigureFailed { name: Name },
    NoExec,
    NoSpace,
    NoMemory,
    NoNetwork,
    NoStdin,
    ReadOnly,
    OpenFiles,
}

impl Claim {
    pub(crate) fn sentence(&self, limits: &Limits) -> String {
        match self {
            Self::Unsendable { why, name, .. } => {
                format!("The value of the last expression was not sent: {}.", why.reason(name))
            }
            Self::Repr { name } => {
                format!("A value of type `{name}` has no JSON form, so the answer has its repr.")
            }
            Self::NotAwaited => "The answer holds a coroutine that never ran: use `await`.".into(),
            Self::KeyCollision => "Two keys in the answer have the same text, so only the later \
                                   one's value was kept."
                .into(),
            Self::LoneSurrogate => {
                "The answer had text that is not valid Unicode, now replaced by U+FFFD.".into()
            }
            Self::NotebookSyntax => "This is plain Python, not a notebook: remove the lines that \
                                     start with % or !. Packages cannot be installed."
                .into(),
            Self::StrayFence => "A Markdown fence is removed only if it encloses the whole. Send \
                                 one complete block, with no text around it."
                .into(),
            Self::MissingModule { installed } => {
                let names: Vec<_> = installed.iter().take(60).map(|name| name.0.as_str()).collect();
                let others = match names.as_slice() {
                    [] => "Only the standard library is installed".to_owned(),
                    _ => format!("Installed beside the standard library: {}", names.join(", ")),
                };
                format!(
                    "{others}. There is no network, so the code cannot install more. Packages come \
                     with the image (--image data has pandas), and your own modules with --file."
                )
            }
            Self::ShadowedModule { name } => format!(
                "`import {name}` gives the module that was already loaded, not the file of that \
                 name that the code wrote. Rename the file."
            ),
            Self::ThreadFailed { name } => {
                format!("A thread died of {name}, which does not change the exit status.")
            }
            Self::FigureLimit => {
                "Some figures were left out: a run returns up to 32, as large as scratch in all."
                    .into()
            }
            Self::FigureFailed { name } => {
                format!("A figure that was left open could not be drawn: it raised {name}.")
            }
            Self::NoExec => {
                "Files in /tmp cannot be executed. Give a script to its interpreter, as \
                 in `sh script.sh`."
                    .into()
            }
            Self::NoSpace => format!(
                "The scratch folder /tmp is full at {} MB, so files may be incomplete. --scratch \
                 (scratch_mb) raises that.",
                limits.scratch_mb()
            ),
            Self::NoMemory => {
                format!(
                    "Memory is limited to {} MB. --memory (mem_mb) raises that.",
                    limits.memory_mb()
                )
            }
            Self::NoNetwork => "The sandbox has no network. Pass data in as input or files.".into(),
            Self::NoStdin => {
                "Standard input has no more to read. Pass it with --stdin (stdin).".into()
            }
            Self::ReadOnly => "Only the working directory, /tmp, can be written to.".into(),
            Self::OpenFiles => {
                "The limit of 1,024 open files was reached. Close files once done.".into()
            }
        }
    }
}

/// What we note on our own evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Note {
    ChildOutOfMemory,
    ProcessLimit,
    LeftRunning,
    EndedEarly,
    EndedWhileCapturing,
    FilesOverLimit(u64),
    NotFiles(u64),
    Interrupted { line: Option<u32> },
    WorkerLost,
    ContainerLost,
    Expired,
    LostBetweenSteps,
    LostByCancelling,
}

impl Note {
    pub(crate) fn sentence(self, limits: &Limits) -> String {
        match self {
            Self::ChildOutOfMemory => format!(
                "A child process was killed for exceeding the memory limit of {} MB.",
                limits.memory_mb()
            ),
            Self::ProcessLimit => format!(
                "The limit of {} processes and threads was reached. --pids raises that.",
                limits.pids()
            ),
            Self::LeftRunning => "Processes still running when the code ended were killed.".into(),
            Self::EndedEarly => "The code exited before its last statement.".into(),
            Self::EndedWhileCapturing => "The code had finished: the limit was reached while its \
                                          answer was being converted. Return less."
                .into(),
            Self::FilesOverLimit(count) => format!(
                "Files left out of the list: {count}. A run returns up to 1,000, as large as \
                 scratch in all."
            ),
            Self::NotFiles(count) => format!(
                "Entries left out of the files: {count}. Each is a link, a device or unreadable, \
                 or has an unsafe name."
            ),
            Self::Interrupted { line } => {
                let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
                format!("The step was interrupted{place}. Variables and files were kept.")
            }
            Self::WorkerLost => {
                "The session's state was lost: the next step starts clean, with no \
                                 variables or imports. Files were kept."
                    .into()
            }
            Self::ContainerLost => {
                "The session's state was lost: the next step starts clean, with \
                                    no variables, imports or files made so far."
                    .into()
            }
            Self::Expired => "The session was idle for too long and expired. This step started \
                              clean, without the variables, imports or files of earlier steps."
                .into(),
            Self::LostBetweenSteps => "The session's container was lost. This step started clean, \
                                       without the variables, imports or files of earlier steps."
                .into(),
            Self::LostByCancelling => {
                "The session's state was lost with a step that was cancelled. This \
                 step started without earlier variables or imports."
                    .into()
            }
        }
    }
}
