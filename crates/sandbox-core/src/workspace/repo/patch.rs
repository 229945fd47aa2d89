//! Writes changes in the format that `git apply` reads.

use std::{
    io::{self, Read, Write},
    time::{Duration, Instant},
};

use flate2::{Compression, read::ZlibEncoder};
use sha1::{Digest, Sha1};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::spool::Blob;

pub(super) const LINK_MODE: u32 = 0o120_000;
/// A larger file is given whole, as a binary one is, which needs no memory.
const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_LINES: usize = 200_000;
/// After this long the patch is still right, and may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_secs(2);
const CONTEXT_LINES: usize = 3;
const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// A file's contents, or a link's target.
#[derive(Debug, Clone)]
pub(super) struct Version {
    /// One of the three that git knows.
    pub(super) mode: u32,
    pub(super) contents: Blob,
}

pub(super) fn file_mode(permissions: u32) -> u32 {
    if permissions & 0o100 == 0 { 0o100_644 } else { 0o100_755 }
}

/// Tells whether there was any difference.
pub(super) fn write(
    out: &mut impl Write,
    path: &str,
    old: Option<&Version>,
    new: Option<&Version>,
) -> io::Result<bool> {
    let modes = (old.map(|old| old.mode), new.map(|new| new.mode));
    if let (Some(old_mode), Some(new_mode)) = modes
        && (old_mode == LINK_MODE) != (new_mode == LINK_MODE)
    {
        write(out, path, old, None)?;
        return write(out, path, None, new);
    }
    let (old_id, new_id) = (id_of(old)?, id_of(new)?);
    if (&old_id, modes.0) == (&new_id, modes.1) {
        return Ok(false);
    }
    let (before, after) = (quoted("a/", path), quoted("b/", path));
    writeln!(out, "diff --git {before} {after}")?;
    let index = format!("index {old_id}..{new_id}");
    match modes {
        (Some(old), Some(new)) if old == new => writeln!(out, "{index} {new:o}")?,
        (Some(old), Some(new)) => writeln!(out, "old mode {old:o}\nnew mode {new:o}\n{index}")?,
        (Some(old), None) => writeln!(out, "deleted file mode {old:o}\n{index}")?,
        (None, new) => writeln!(out, "new file mode {:o}\n{index}", new.unwrap_or_default())?,
    }
    match (text_of(old)?, text_of(new)?) {
        _ if old_id == new_id => {}
        (Some(old_text), Some(new_text)) if old_text == new_text => {}
        (Some(old_text), Some(new_text)) => {
            writeln!(out, "--- {}", old.map_or("/dev/null", |_| &before))?;
            writeln!(out, "+++ {}", new.map_or("/dev/null", |_| &after))?;
            write_hunks(out, &old_text, &new_text)?;
        }
        _ => {
            writeln!(out, "GIT binary patch")?;
            // The second lets the patch be reversed.
            write_literal(out, new)?;
            write_literal(out, old)?;
        }
    }
    Ok(true)
}

fn id_of(version: Option<&Version>) -> io::Result<String> {
    let Some(Version { contents, .. }) = version else { return Ok("0".repeat(40)) };
    let mut hasher = Sha1::new_with_prefix(format!("blob {}\0", contents.len()));
    each_piece(contents.clone(), 1 << 16, |piece| {
        hasher.update(piece);
        Ok(())
    })?;
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Only the last piece is shorter than `size`.
fn each_piece(
    mut source: impl Read,
    size: u64,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut piece = Vec::new();
    while source.by_ref().take(size).read_to_end(&mut piece)? > 0 {
        take(&piece)?;
        piece.clear();
    }
    Ok(())
}

fn quoted(side: &str, path: &str) -> String {
    if path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"') {
        return format!("{side}{path}");
    }
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(byte).into(),
    };
    format!("\"{side}{}\"", path.bytes().map(escape).collect::<String>())
}

/// Gives `None` for contents that are not shown as lines. A file that is not there has none.
fn text_of(version: Option<&Version>) -> io::Result<Option<Vec<u8>>> {
    let mut text = Vec::new();
    if let Some(Version { contents, .. }) = version {
        if contents.len() > MAX_TEXT_BYTES {
            return Ok(None);
        }
        contents.clone().read_to_end(&mut text)?;
    }
    let is_text = !text.contains(&0) && lines_of(&text).count() <= MAX_LINES;
    Ok(is_text.then_some(text))
}

fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn write_hunks(out: &mut impl Write, old: &[u8], new: &[u8]) -> io::Result<()> {
    let [old, new]: [Vec<_>; 2] = [old, new].map(|text| lines_of(text).collect());
    let steps = capture_diff_slices_deadline(
        Algorithm::Myers,
        &old,
        &new,
        Some(Instant::now() + DIFF_TIME),
    );
    // Steps give the lines that they take and make. Where they are is counted here.
    let mut growth = 0_isize;
    for hunk in group_diff_ops(steps, CONTEXT_LINES) {
        let taken: usize = hunk.iter().map(|step| step.old_range().len()).sum();
        let made: usize = hunk.iter().map(|step| step.new_range().len()).sum();
        let mut old_ranges = hunk.iter().map(|step| step.old_range());
        let start = old_ranges.find(|range| !range.is_empty()).map_or(0, |range| range.start);
        // A side that has no lines is placed after the line before it.
        let from = start + usize::from(taken > 0);
        let to = start.saturating_add_signed(growth) + usize::from(made > 0);
        writeln!(out, "@@ -{from},{taken} +{to},{made} @@")?;
        growth += made as isize - taken as isize;
        for step in hunk {
            let (tag, taken, made) = step.as_tag_tuple();
            if tag == DiffTag::Equal {
                write_lines(out, b' ', &old[taken])?;
            } else {
                write_lines(out, b'-', &old[taken])?;
                write_lines(out, b'+', &new[made])?;
            }
        }
    }
    Ok(())
}

fn write_lines(out: &mut impl Write, sign: u8, lines: &[&[u8]]) -> io::Result<()> {
    for line in lines {
        out.write_all(&[sign])?;
        out.write_all(line)?;
        if !line.ends_with(b"\n") {
            writeln!(out, "\n\\ No newline at end of file")?;
        }
    }
    Ok(())
}

/// The contents, deflated, in lines of up to 52 bytes: a letter for the count, and base 85.
fn write_literal(out: &mut impl Write, version: Option<&Version>) -> io::Result<()> {
    let contents: Box<dyn Read> = match version {
        Some(version) => Box::new(version.contents.clone()),
        None => Box::new(io::empty()),
    };
    writeln!(out, "literal {}", version.map_or(0, |version| version.contents.len()))?;
    let deflated = io::BufReader::new(ZlibEncoder::new(contents, Compression::fast()));
    each_piece(deflated, 52, |piece| {
        // The alphabet has A to Z and then a to z, after its digits.
        out.write_all(&[BASE85[9 + piece.len()]])?;
        for group in piece.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let word = u32::from_be_bytes(word);
            out.write_all(
                &[4, 3, 2, 1, 0].map(|place| BASE85[(word / 85_u32.pow(place) % 85) as usize]),
            )?;
        }
        writeln!(out)
    })?;
    writeln!(out)
}
