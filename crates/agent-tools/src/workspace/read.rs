//! The `read_file` tool.

use std::io;

use async_trait::async_trait;
use sandbox_core::Workspace;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};

use super::{check_text, failure, listed};
use crate::{Context, Tool, ToolError, ToolOutput, view::MAX_BYTES};

const MAX_FIGURE_BYTES: usize = 3 << 20;
const MAX_LINE_BYTES: usize = 2000;
/// For the notes at the end.
const SPARE_BYTES: usize = 200;
const EISDIR: i32 = 21;

pub(super) const READS: &str = "Shows a text file of the workspace. Each line comes after its number \
    and a tab, which are not in the file. A long file comes in parts. It also shows a PNG image, or \
    lists a folder.";

pub(super) struct ReadFile(pub(super) Workspace);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// An absolute path, or one from /workspace.
    path: String,
    /// The first line to show. Lines count from 1.
    offset: Option<u64>,
    /// How many lines to show.
    limit: Option<u64>,
}

#[async_trait]
impl Tool for ReadFile {
    type Arguments = Arguments;

    fn name(&self) -> &str {
        "read_file"
    }

    fn description(&self) -> &str {
        READS
    }

    async fn call(&self, arguments: Arguments, _: &Context) -> Result<ToolOutput, ToolError> {
        let Arguments { path, offset, limit } = arguments;
        let file = match self.0.fs().open(&path).await {
            Err(error) if error.errno() == Some(EISDIR) => {
                let entries = self.0.fs().list(&path).await.map_err(failure)?;
                return Ok(crate::view::cut(
                    &format!("A folder, with: {}.", listed(&entries, 300)),
                    MAX_BYTES,
                )
                .into());
            }
            opened => opened.map_err(failure)?,
        };
        let is_small = file.size() <= MAX_FIGURE_BYTES as u64;
        // A sparse file can be too long to look through.
        let mut file = BufReader::new(file.take(self.0.limits().scratch_mb() << 20));
        let head = file.fill_buf().await?;
        if head.starts_with(b"\x89PNG\r\n\x1a\n") && is_small {
            let mut png = Vec::new();
            file.take(MAX_FIGURE_BYTES as u64).read_to_end(&mut png).await?;
            return Ok(ToolOutput::from("A PNG image.").with_png(png));
        }
        check_text(head)?;
        Ok(numbered(file, offset.unwrap_or(1).max(1), limit.unwrap_or(u64::MAX).max(1))
            .await?
            .into())
    }
}

async fn numbered(
    mut file: impl AsyncBufRead + Unpin,
    first: u64,
    most: u64,
) -> io::Result<String> {
    let (mut shown, mut number, mut is_mended) = (String::new(), 0, false);
    while let Some((line, is_cut)) = next_line(&mut file).await? {
        number += 1;
        if number < first {
            continue;
        }
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        let row = format!(
            "{number}\t{text}{}\n",
            if is_cut { "[... cut: too long to show ...]" } else { "" }
        );
        if number - first == most || shown.len() + row.len() > MAX_BYTES - SPARE_BYTES {
            shown += &format!("There is more. Go on with `offset` {number}.\n");
            break;
        }
        is_mended |= !is_cut && str::from_utf8(&line).is_err();
        shown += &row;
    }
    if is_mended {
        shown += "The file is not UTF-8. Bytes that are not are shown as \u{fffd}.\n";
    }
    Ok(match number {
        0 => "The file is empty.".into(),
        _ if shown.is_empty() => format!("The file ends at line {number}."),
        _ => shown,
    })
}

/// Gives the start of a line, and whether there was more of it.
async fn next_line(file: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<(Vec<u8>, bool)>> {
    let (mut line, mut rest, mut is_cut) = (Vec::new(), Vec::new(), false);
    file.take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).await?;
    let mut is_over = line.ends_with(b"\n");
    while !is_over && file.take(1 << 16).read_until(b'\n', &mut rest).await? > 0 {
        (is_over, is_cut) = (rest.ends_with(b"\n"), is_cut || !rest.trim_ascii().is_empty());
        rest.clear();
    }
    Ok((!line.is_empty()).then_some((line, is_cut)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn parts_join_up_to_the_whole_file_and_none_is_too_long() {
        let file: String = (1..=5000).map(|number| format!("line {number}\r\n")).collect();
        let (mut next, mut rows) = (Some(1), Vec::new());
        while let Some(first) = next {
            let part = numbered(file.as_bytes(), first, u64::MAX).await.unwrap();
            assert!(part.len() <= MAX_BYTES);
            next = part
                .split_once("`offset` ")
                .map(|(_, at)| at.trim_end_matches(['.', '\n']).parse().unwrap());
            rows.extend(part.lines().filter(|row| row.contains('\t')).map(String::from));
        }
        assert!(rows.into_iter().eq((1..=5000).map(|number| format!("{number}\tline {number}"))));
    }

    #[tokio::test]
    async fn what_is_not_shown_as_it_is_is_said() {
        let long = format!("{}\nb", "a".repeat(200_000));
        let shown = numbered(long.as_bytes(), 1, 9).await.unwrap();
        assert!(shown.ends_with("a[... cut: too long to show ...]\n2\tb\n") && shown.len() < 2100);
        assert!(numbered(&b"caf\xe9"[..], 1, 9).await.unwrap().contains("not UTF-8"));
        assert_eq!(numbered(&b"a\nb\n"[..], 3, 9).await.unwrap(), "The file ends at line 2.");
        assert_eq!(numbered(&b""[..], 1, 9).await.unwrap(), "The file is empty.");
    }
}
