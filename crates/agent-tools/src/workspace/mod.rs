//! A workspace's tools: a shell, and three for files.

mod read;
mod shell;
mod write;

use std::sync::Arc;

use sandbox_core::{
    ErrorKind, Workspace,
    workspace::{Entry, EntryKind},
};
use serde_json::json;

use self::{
    read::ReadFile,
    shell::Shell,
    write::{EditFile, WriteFile},
};
use crate::{Error, ToolError, Toolset, settings::FOR_MODEL};

impl Toolset {
    /// `shell`, `read_file`, `write_file` and `edit_file`. The model is told what is in the working
    /// directory now, and may give a command any time limit up to the workspace's.
    pub async fn workspace(workspace: &Workspace) -> Result<Self, Error> {
        let files = listed(&workspace.fs().list(".").await?, 40);
        // A model may make several calls at once, and one edit must not undo another.
        let writing = Arc::new(tokio::sync::Mutex::new(()));
        Ok(Self::new()
            .tool(Shell::new(workspace.clone(), &files))
            .tool(ReadFile(workspace.clone()))
            .tool(WriteFile(workspace.clone(), writing.clone()))
            .tool(EditFile(workspace.clone(), writing)))
    }
}

#[cfg(feature = "mcp")]
pub(crate) fn outline() -> Toolset {
    use crate::outline::Outline;
    Toolset::new()
        .tool(Outline::<shell::Arguments>::new("shell", shell::RUNS))
        .tool(Outline::<read::Arguments>::new("read_file", read::READS))
        .tool(Outline::<write::Contents>::new("write_file", write::WRITES))
        .tool(Outline::<write::Edit>::new("edit_file", write::EDITS))
}

fn listed(entries: &[Entry], most: usize) -> String {
    let name = |entry: &Entry| {
        let slash = if entry.kind() == EntryKind::Folder { "/" } else { "" };
        json!(format!("{:.100}{slash}", entry.name())).to_string()
    };
    let mut names: Vec<_> = entries.iter().take(most).map(name).collect();
    if entries.len() > most {
        names.push(format!("and {} more", entries.len() - most));
    }
    if names.is_empty() { "nothing".into() } else { names.join(", ") }
}

/// The model can mend its own mistakes, and not a workspace that has gone.
fn failure(error: sandbox_core::Error) -> ToolError {
    match error.kind() {
        ErrorKind::Os | ErrorKind::InvalidInput | ErrorKind::InputTooLarge => {
            error.message().spelled(FOR_MODEL).into()
        }
        _ => ToolError::fatal(error),
    }
}

/// Refuses what is not text that the tools can show and match, given the start of it.
fn check_text(head: &[u8]) -> Result<(), ToolError> {
    if head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff") {
        Err("the file is UTF-16; convert it in the shell, with `iconv -f utf-16 -t utf-8`".into())
    } else if head.iter().take(8192).any(|&byte| byte == 0) {
        Err("the file is binary; work on it in the shell".into())
    } else {
        Ok(())
    }
}
