//! The sentences in a result's `notes`.
//!
//! Models read notes as our voice. So the guest sends only codes, and the few words of its own
//! that a note quotes must be [`Name`]s.

use std::{fmt, time::Duration};

use serde::Deserialize;

use super::bounds::{
    MAX_DISPLAY_BYTES, MAX_DISPLAYS, MAX_FIGURES, MAX_FILES, MAX_NAMED_PACKAGES, MAX_RESULT_BYTES,
    MAX_RESULT_DEPTH, MAX_UNASKED_DIGITS,
};
use crate::{
    Limits, Message, Setting,
    api::result::WordedNote,
    backend::{OPEN_FILES, Scratch},
    gateway::access::{nothing_listens, strayed},
    text::thousands,
};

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
    TooManyDigits,
    NotPlain,
    Failed,
}

impl Unsendable {
    /// `name` is that of the exception, or of the type that is not plain.
    pub(crate) fn reason(self, name: &Name) -> String {
        match self {
            Self::Cycle => "it contains itself".into(),
            Self::TooDeep => format!("it is nested over {MAX_RESULT_DEPTH} levels deep"),
            Self::TooLarge => {
                let most = MAX_RESULT_BYTES >> 20;
                format!("it is over {most} MiB as JSON; summarise it, or write it to a file")
            }
            Self::TooManyDigits => {
                format!("it has an integer of over {} digits", thousands(MAX_UNASKED_DIGITS))
            }
            Self::NotPlain => format!("`{name}` is not a built-in scalar or container"),
            Self::Failed => format!("converting it raised {name}"),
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
    RepeatedIndex,
    Abridged,
    HiddenExpression,
    LoneSurrogate,
    NotebookSyntax,
    UnknownMagic,
    CommandFailed { status: u8 },
    ForeignFolder,
    StrayFence,
    MissingModule { installed: Vec<Name> },
    ShadowedModule { name: Name },
    ThreadFailed { name: Name },
    FigureLimit,
    DisplayLimit,
    FigureShownAgain,
    FigureFailed { name: Name },
    NoExec,
    NoSpace,
    NoMemory,
    NoNetwork,
    NothingListens,
    NoStdin,
    ReadOnly,
    OpenFiles,
}

fn note(code: &'static str, message: impl Into<Message>) -> WordedNote {
    WordedNote { code, message: message.into() }
}

fn limit_reached(code: &'static str, sentence: String, setting: Setting) -> WordedNote {
    note(code, Message::from(sentence).advise(" {} raises that.", [setting]))
}

fn bound_on_output(limits: &Limits) -> &'static str {
    if limits.memory_mb() < limits.scratch_mb() { "the memory limit" } else { "scratch" }
}

fn missing_module(installed: &[Name], has_gateway: bool) -> Message {
    let names: Vec<_> =
        installed.iter().take(MAX_NAMED_PACKAGES).map(|name| name.0.as_str()).collect();
    let others = match names.as_slice() {
        [] => "Only the standard library is installed".to_owned(),
        _ => format!("Installed beside the standard library: {}", names.join(", ")),
    };
    let why =
        if has_gateway { "" } else { " There is no network, so the code cannot install more." };
    let message = Message::from(format!("{others}.{why}"));
    let (clause, image) = match (names.contains(&"pandas"), names.contains(&"seaborn")) {
        (false, _) => (" Packages come with the image ({} has pandas)", Setting::IMAGE.to("data")),
        (true, false) => (
            " Packages come with the image ({} has scipy, seaborn, pyarrow and more)",
            Setting::IMAGE.to("analysis"),
        ),
        (true, true) => (" Packages come with the image ({})", Setting::IMAGE.into()),
    };
    message.advise(clause, [image]).advise(", and your own modules with {}.", [Setting::FILES])
}

impl Claim {
    pub(crate) fn worded_in_workspace(&self, limits: &Limits, has_gateway: bool) -> WordedNote {
        match self {
            Self::NotebookSyntax => note(
                "notebook_syntax",
                "This is plain Python, not a notebook: remove the lines that start with % or !.",
            ),
            Self::ForeignFolder => note(
                "foreign_folder",
                "The code names a folder that other sandboxes have and this one lacks. Use paths \
                 relative to the working directory.",
            ),
            Self::NoSpace => limit_reached(
                "no_space",
                format!(
                    "A folder is full at {} MB, so files may be incomplete.",
                    limits.scratch_mb()
                ),
                Setting::SCRATCH,
            ),
            Self::ReadOnly => note(
                "read_only",
                format!("Only {} can be written to.", Scratch::Executable.folders().join(", ")),
            ),
            _ => self.worded(limits, has_gateway),
        }
    }

    pub(crate) fn worded(&self, limits: &Limits, has_gateway: bool) -> WordedNote {
        match self {
            Self::Unsendable { why, name, .. } => note(
                "unsendable",
                format!("The value of the last expression was not sent: {}.", why.reason(name)),
            ),
            Self::Repr { name } => note(
                "repr",
                format!("A value of type `{name}` has no JSON form, so the answer has its repr."),
            ),
            Self::NotAwaited => {
                note("not_awaited", "The answer holds a coroutine that never ran: use `await`.")
            }
            Self::KeyCollision => note(
                "key_collision",
                "Two keys in the answer have the same text, so only the later one's value was kept.",
            ),
            Self::RepeatedIndex => note(
                "repeated_index",
                "A Series has labels that repeat, so the answer has it as the lists `index` and \
                 `data`.",
            ),
            Self::Abridged => note(
                "abridged",
                "`result` is too large to send, so the answer is an outline of it.",
            ),
            Self::HiddenExpression => note(
                "hidden_expression",
                "The answer is the variable `result`, and not the last expression. Rename the \
                 variable to get that.",
            ),
            Self::UnknownMagic => note(
                "notebook_syntax",
                "Of a notebook's syntax, only `!command`, `%pip`, `%time` and `%matplotlib` work \
                 here. Write the rest in Python.",
            ),
            Self::CommandFailed { status } => {
                note("command_failed", format!("A shell command exited with status {status}."))
            }
            Self::ForeignFolder => note(
                "foreign_folder",
                "The code names a folder that other sandboxes have and this one lacks. Files are \
                 read and written in the working directory, /tmp.",
            ),
            Self::LoneSurrogate => note(
                "lone_surrogate",
                "The answer had text that is not valid Unicode, now replaced by U+FFFD.",
            ),
            Self::NotebookSyntax => note(
                "notebook_syntax",
                "This is plain Python, not a notebook: remove the lines that start with % or !. \
                 Packages cannot be installed.",
            ),
            Self::StrayFence => note(
                "stray_fence",
                "A Markdown fence is removed only if it encloses the whole. Send one complete \
                 block, with no text around it.",
            ),
            Self::MissingModule { installed } => {
                note("missing_module", missing_module(installed, has_gateway))
            }
            Self::ShadowedModule { name } => note(
                "shadowed_module",
                format!(
                    "The image's packages had already imported the standard `{name}`, so they do \
                     not use the file of that name. Rename the file."
                ),
            ),
            Self::ThreadFailed { name } => note(
                "thread_failed",
                format!("A thread died of {name}, which does not change the exit status."),
            ),
            Self::FigureLimit => note(
                "figure_limit",
                format!(
                    "Some figures were left out: a run returns up to {MAX_FIGURES}, as large as \
                     {} in all.",
                    bound_on_output(limits)
                ),
            ),
            Self::DisplayLimit => note(
                "display_limit",
                format!(
                    "Some results were left out: a cell shows up to {MAX_DISPLAYS}, of {} MB in \
                     all. Write the rest to files.",
                    MAX_DISPLAY_BYTES >> 20
                ),
            ),
            Self::FigureShownAgain => note(
                "figure_shown_again",
                "`show()` leaves figures open, so later drawing went onto one that had been shown. \
                 Call `plt.figure()` to begin a new one.",
            ),
            Self::FigureFailed { name } => {
                note("figure_failed", format!("A figure could not be drawn: it raised {name}."))
            }
            Self::NoExec => note(
                "no_exec",
                "Files in /tmp cannot be executed. Give a script to its interpreter, as in \
                 `sh script.sh`.",
            ),
            Self::NoSpace => limit_reached(
                "no_space",
                format!(
                    "The scratch folder /tmp is full at {} MB, counting room for any files that \
                     were sent, so files may be incomplete.",
                    limits.scratch_mb()
                ),
                Setting::SCRATCH,
            ),
            Self::NoMemory => limit_reached(
                "no_memory",
                format!("Memory is limited to {} MB.", limits.memory_mb()),
                Setting::MEMORY,
            ),
            Self::NoNetwork => strayed(has_gateway),
            Self::NothingListens => nothing_listens(),
            Self::NoStdin => note(
                "no_stdin",
                Message::from("Standard input has no more to read.")
                    .advise(" Pass it with {}.", [Setting::STDIN]),
            ),
            Self::ReadOnly => {
                note("read_only", "Only the working directory, /tmp, can be written to.")
            }
            Self::OpenFiles => note(
                "open_files",
                format!(
                    "The limit of {} open files was reached. Close files once done.",
                    thousands(OPEN_FILES)
                ),
            ),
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
    ExtrasCutShort,
    StackOverflow,
    FenceInPlainMode,
    Starved { waited: Duration },
    FilesOverLimit(u64),
    NotFiles(u64),
    FilesInCaches(u64),
    FilesUnlisted,
    FilesOfCancelledStep,
    KeptFromStarting,
    Interrupted { line: Option<u32> },
    WorkerLost,
    ContainerLost,
    ContextLost,
    ContextWasLost,
    Expired,
    LostBetweenSteps,
    LostByCancelling,
    EarlierStepRefused,
    MayBeForgotten,
}

impl Note {
    pub(crate) fn worded(self, limits: &Limits) -> WordedNote {
        match self {
            Self::ChildOutOfMemory => note(
                "child_out_of_memory",
                format!(
                    "A child process was killed for exceeding the memory limit of {} MB.",
                    limits.memory_mb()
                ),
            ),
            Self::ProcessLimit => limit_reached(
                "process_limit",
                format!("The limit of {} processes and threads was reached.", limits.pids()),
                Setting::PIDS,
            ),
            Self::LeftRunning => {
                note("left_running", "Processes still running when the code ended were killed.")
            }
            Self::EndedEarly => note("ended_early", "The code exited before its last statement."),
            Self::EndedWhileCapturing => note(
                "ended_while_capturing",
                "The code had finished: the limit was reached while its answer was being \
                 converted. Return less.",
            ),
            Self::ExtrasCutShort => note(
                "extras_cut_short",
                "The code had finished, but its last expression or its open figures could not be \
                 converted within the limits, and were not sent.",
            ),
            Self::FenceInPlainMode => note(
                "stray_fence",
                "A Markdown fence is not removed in plain mode, or by the judge. Send the code alone.",
            ),
            Self::StackOverflow => note(
                "stack_overflow",
                "Deep recursion may have overflowed the stack. Recurse in a thread, after \
                 `threading.stack_size(1 << 28)`.",
            ),
            Self::Starved { waited } => note(
                "starved",
                Message::from(format!(
                    "The machine was busy: the code waited for a CPU for {:.2} s of its {} s.",
                    waited.as_secs_f64().min(limits.timeout().as_secs_f64()),
                    limits.timeout().as_secs_f64()
                ))
                .advise(" Limit it with {}, and raise {}.", [Setting::CPU_LIMIT, Setting::TIMEOUT]),
            ),
            Self::FilesOverLimit(count) => note(
                "files_over_limit",
                format!(
                    "Files left out of the list: {count}. A run returns up to {}, as large as \
                     {} in all.",
                    thousands(MAX_FILES),
                    bound_on_output(limits)
                ),
            ),
            Self::NotFiles(count) => note(
                "not_files",
                format!(
                    "Entries left out of the files: {count}. Each is a link, a device or \
                     unreadable, or has an unsafe name."
                ),
            ),
            Self::FilesInCaches(count) => note(
                "files_in_caches",
                format!(
                    "Files left out of the list for being in a cache folder, such as .cache or \
                     __pycache__: {count}."
                ),
            ),
            Self::FilesUnlisted => note(
                "files_unlisted",
                "The list of files may be incomplete: scratch was too full to look at all of it.",
            ),
            Self::FilesOfCancelledStep => note(
                "files_of_cancelled_step",
                "The files include those of an earlier step that was cancelled, which may be \
                 incomplete.",
            ),
            Self::KeptFromStarting => note(
                "kept_from_starting",
                "This step did not start: something that an earlier step left running, such as a \
                 timer or a thread, kept it from that.",
            ),
            Self::EarlierStepRefused => note(
                "earlier_step_refused",
                "An earlier step of this session was refused, and did not run. This step started \
                 clean, without what that one would have made.",
            ),
            Self::MayBeForgotten => note(
                "may_be_forgotten",
                "This step started clean. A session of this name may have expired or been refused \
                 long ago.",
            ),
            Self::Interrupted { line } => {
                let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
                let sentence =
                    format!("The step was interrupted{place}. Variables and files were kept.");
                note("interrupted", sentence)
            }
            Self::WorkerLost => note(
                "variables_lost",
                "The session's state was lost: the next step starts clean, with no variables or \
                 imports. Files were kept.",
            ),
            Self::ContainerLost => note(
                "container_lost",
                "The session's state was lost: the next step starts clean, with no variables, \
                 imports or files made so far.",
            ),
            Self::ContextLost => note(
                "context_lost",
                "The context's process was lost: the next step starts with no variables or imports.",
            ),
            Self::ContextWasLost => note(
                "context_lost",
                "The context's process was lost. This step started without earlier variables or \
                 imports. Files were kept.",
            ),
            Self::Expired => note(
                "expired",
                "The session was idle for too long and expired. This step started clean, without \
                 the variables, imports or files of earlier steps.",
            ),
            Self::LostBetweenSteps => note(
                "lost_between_steps",
                "The session's container was lost. This step started clean, without the \
                 variables, imports or files of earlier steps.",
            ),
            Self::LostByCancelling => note(
                "lost_by_cancelling",
                "The session's state was lost with a step that was cancelled. This step started \
                 without earlier variables or imports.",
            ),
        }
    }
}
