//! A page as text, for a model that need not see.

mod controls;
mod cover;
mod tree;
mod writer;

use serde::Deserialize;
use serde_json::json;

pub(crate) use self::cover::picture;
use self::{
    tree::{MAX_NODES, STYLES, Table, Tree},
    writer::{Writer, Written},
};
use crate::{
    fault::{Fault, Result, refused},
    tab::Tab,
};

const PART_BYTES: usize = 6000;

pub(crate) struct Snapshot {
    pub(crate) title: String,
    written: Written,
}

async fn table(tab: &Tab) -> Result<Table> {
    #[derive(Deserialize)]
    struct Inside<T> {
        result: T,
    }
    let call = json!({"computedStyles": STYLES});
    let reply = match tab.send("DOMSnapshot.captureSnapshot", call).await {
        Err(Fault::Driver(error)) if error.to_string().contains("ask for less") => {
            return too_large();
        }
        reply => reply?,
    };
    // See `driver/messages.rs` for why this is text.
    let reply: Inside<Inside<Table>> = serde_json::from_str(reply.as_str().unwrap_or_default())?;
    Ok(reply.result.result)
}

fn too_large<T>() -> Result<T> {
    refused(format!("the page is too large to read: it is over 32 MB, or {MAX_NODES} nodes"))
}

impl Snapshot {
    /// `next` counts the references of the whole browser, so that none ever means two things.
    pub(crate) async fn take(tab: &Tab, next: &mut u32, anchor: Option<i64>) -> Result<Self> {
        let mut known = tab.known().await?;
        let table = table(tab).await?;
        let Some(tree) = Tree::new(&table) else { return too_large() };
        cover::mark_masked_numbers(tab, &tree, &mut known);
        let written = Writer::new(&tree, &tab.inbox.secrets).write(&mut known, next, anchor);
        tab.remember(known);
        Ok(Self { title: tab.inbox.shown(tree.title, 200), written })
    }

    pub(crate) fn contains(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.written.lines.iter().any(|line| line.to_lowercase().contains(&text))
    }

    /// One part of the lines that hold `find`, and its heading. Without a number, it is the part
    /// that matters most.
    pub(crate) fn part(
        &self,
        number: Option<usize>,
        find: Option<&str>,
    ) -> std::result::Result<(String, String), String> {
        let find = find.map(str::to_lowercase).filter(|text| !text.trim().is_empty());
        let (mut parts, mut part, mut main) = (Vec::new(), String::new(), 1);
        for (at, line) in self.written.lines.iter().enumerate() {
            if find.as_ref().is_some_and(|text| !line.to_lowercase().contains(text)) {
                continue;
            }
            for piece in pieces(line) {
                if part.len() + piece.len() > PART_BYTES && !part.is_empty() {
                    parts.push(std::mem::take(&mut part));
                }
                part.extend([piece, "\n"]);
            }
            if self.written.main_line == Some(at) && find.is_none() {
                main = parts.len() + 1;
            }
        }
        parts.push(part);
        let (number, count) = (number.unwrap_or(main), parts.len());
        let Some(text) = parts.get(number.wrapping_sub(1)) else {
            return Err(format!("the snapshot has parts 1 to {count}"));
        };
        let what = if find.is_some() { "The lines that match" } else { "The snapshot" };
        let cut =
            if self.written.is_cut { " The page is too long, and its end is missing." } else { "" };
        Ok((format!("{what}, part {number} of {count}.{cut}"), text.trim_end().into()))
    }
}

/// Breaks a long line before a reference, or else between words.
fn pieces(mut line: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while line.len() > PART_BYTES {
        let most = &line[..line.floor_char_boundary(PART_BYTES)];
        let breaks = [most.rfind(" [e"), most.rfind(' ')];
        let end =
            breaks.into_iter().flatten().find(|&at| at > PART_BYTES / 2).unwrap_or(most.len());
        pieces.push(&line[..end]);
        line = &line[end..];
    }
    pieces.push(line);
    pieces
}
