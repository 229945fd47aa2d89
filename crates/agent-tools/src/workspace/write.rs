//! The `write_file` and `edit_file` tools.

use std::sync::Arc;

use async_trait::async_trait;
use memchr::memmem;
use sandbox_core::Workspace;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{io::AsyncReadExt, sync::Mutex};

use super::{check_text, failure};
use crate::{Context, Tool, ToolError, ToolOutput};

const MAX_EDITED_BYTES: usize = 16 << 20;

pub(super) const WRITES: &str = "Writes a whole text file in the workspace, in place of any that is \
    there. It makes the folders on the way.";
pub(super) const EDITS: &str =
    "Replaces a piece of text in a file of the workspace, and leaves the rest as it is.";

pub(super) struct WriteFile(pub(super) Workspace, pub(super) Arc<Mutex<()>>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Contents {
    /// An absolute path, or one from /workspace.
    path: String,
    /// All of the file's text.
    content: String,
}

#[async_trait]
impl Tool for WriteFile {
    type Arguments = Contents;

    fn name(&self) -> &str {
        "write_file"
    }

    fn description(&self) -> &str {
        WRITES
    }

    async fn call(
        &self,
        Contents { path, content }: Contents,
        _: &Context,
    ) -> Result<ToolOutput, ToolError> {
        let _only_writer = self.1.lock().await;
        self.0.fs().write(&path, &content).await.map_err(failure)?;
        Ok(format!("Wrote {} bytes.", content.len()).into())
    }
}

pub(super) struct EditFile(pub(super) Workspace, pub(super) Arc<Mutex<()>>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    /// An absolute path, or one from /workspace.
    path: String,
    /// The exact text to replace, with its indentation and without line numbers.
    old_text: String,
    /// The text to put in its place.
    new_text: String,
    /// Whether to replace it wherever it occurs. By default it must occur once.
    replace_all: Option<bool>,
}

#[async_trait]
impl Tool for EditFile {
    type Arguments = Edit;

    fn name(&self) -> &str {
        "edit_file"
    }

    fn description(&self) -> &str {
        EDITS
    }

    async fn call(&self, edit: Edit, _: &Context) -> Result<ToolOutput, ToolError> {
        let _only_writer = self.1.lock().await;
        let file = self.0.fs().open(&edit.path).await.map_err(failure)?;
        let mut before = Vec::new();
        if file.size() > MAX_EDITED_BYTES as u64 {
            return Err(TOO_LARGE.into());
        }
        file.take(MAX_EDITED_BYTES as u64).read_to_end(&mut before).await?;
        check_text(&before)?;
        let (after, summary) = edited(&before, &edit)?;
        self.0.fs().write(&edit.path, after).await.map_err(failure)?;
        Ok(summary.into())
    }
}

const TOO_LARGE: &str = "the file is or would be over 16 MB; edit it in the shell";

/// It works on bytes, so that a file keeps its encoding. Gives the new contents and a summary.
fn edited(before: &[u8], edit: &Edit) -> Result<(Vec<u8>, String), String> {
    if edit.old_text.is_empty() {
        return Err("`old_text` is empty; give the text to replace, or use write_file".into());
    }
    // A model is shown no carriage returns, and writes none, unless it means to change them.
    let is_literal = edit.old_text.contains('\r');
    let with_returns = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let old = Some(with_returns(&edit.old_text))
        .filter(|old| !is_literal && memmem::find(before, old.as_bytes()).is_some())
        .unwrap_or_else(|| edit.old_text.clone());
    let new_with_returns = with_returns(&edit.new_text);
    let line_at = |at: usize| 1 + memchr::memchr_iter(b'\n', &before[..at]).count();
    let places = || memmem::find_iter(before, old.as_bytes());
    let Some(first) = places().next() else {
        return Err(
            "`old_text` is not in the file; read it again, and copy the text exactly".into()
        );
    };
    // The next may overlap the first.
    if let Some(gap) = memmem::find(&before[first + 1..], old.as_bytes())
        && edit.replace_all != Some(true)
    {
        return Err(format!(
            "`old_text` occurs more than once, first at lines {} and {}; give more of the text \
             around it, or set `replace_all`",
            line_at(first),
            line_at(first + 1 + gap)
        ));
    }
    let (mut after, mut copied) = (Vec::new(), 0);
    let mut line_ends = memchr::memchr_iter(b'\n', before);
    let mut line_end = line_ends.next();
    for at in places() {
        // A last line that has no end goes by the one before it.
        while line_end.is_some_and(|end| end < at)
            && let Some(next) = line_ends.next()
        {
            line_end = Some(next);
        }
        after.extend_from_slice(&before[copied..at]);
        let needs_returns =
            !is_literal && line_end.is_some_and(|end| before[..end].ends_with(b"\r"));
        let new = if needs_returns { &new_with_returns } else { &edit.new_text };
        after.extend_from_slice(new.as_bytes());
        copied = at + old.len();
        if after.len() > MAX_EDITED_BYTES {
            return Err(TOO_LARGE.into());
        }
    }
    after.extend_from_slice(&before[copied..]);
    Ok((after, format!("Replaced {} place(s), from line {}.", places().count(), line_at(first))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(before: &[u8], old: &str, new: &str, replace_all: bool) -> Result<Vec<u8>, String> {
        let (old_text, new_text, replace_all) = (old.into(), new.into(), Some(replace_all));
        edited(before, &Edit { path: String::new(), old_text, new_text, replace_all })
            .map(|done| done.0)
    }

    #[test]
    fn a_file_keeps_its_line_ends_and_its_encoding() {
        assert_eq!(
            edit(b"\xe9\r\na\r\nb\r\n", "a\nb", "c\nd", false).unwrap(),
            b"\xe9\r\nc\r\nd\r\n"
        );
        assert_eq!(edit(b"a\r\n", "a", "a\nb", false).unwrap(), b"a\r\nb\r\n");
        assert_eq!(edit(b"x\r\na\nb", "a\nb", "c\nd", false).unwrap(), b"x\r\nc\nd");
        assert_eq!(edit(b"a\na\r\na", "a", "b\nc", true).unwrap(), b"b\nc\nb\r\nc\r\nb\r\nc");
        assert_eq!(edit(b"a\r\nb\r\n", "\r\n", "\n", true).unwrap(), b"a\nb\n");
    }

    #[test]
    fn text_must_be_there_once_unless_all_are_meant() {
        assert!(edit(b"a\nb\na", "a", "c", false).unwrap_err().contains("lines 1 and 3"));
        assert!(edit(b"aaa", "aa", "c", false).unwrap_err().contains("more than once"));
        assert!(edit(b"a", "b", "c", true).unwrap_err().contains("not in the file"));
        assert_eq!(edit(b"a\nb\na", "a", "cc", true).unwrap(), b"cc\nb\ncc");
    }
}
