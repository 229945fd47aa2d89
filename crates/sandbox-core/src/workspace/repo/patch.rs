//! Writes changes in the format that `git apply` reads.

use std::{
    io::{self, Read, Write},
    time::Instant,
};

use flate2::{Compression, read::ZlibEncoder};
use sha1::{Digest, Sha1};
use sha2::Sha256;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::spool::Blob;

pub(super) const LINK_MODE: u32 = 0o120_000;
/// A larger file is not compared but given whole, which needs no memory.
const MAX_COMPARED_BYTES: u64 = 4 << 20;
const MAX_COMPARED_LINES: usize = 200_000;
const PIECE: u64 = 1 << 16;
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

/// How a repository names contents. git checks the names of a binary change.
#[derive(Debug, Clone, Copy)]
pub(super) enum Hash {
    Sha1,
    Sha256,
}

pub(super) fn file_mode(permissions: u32) -> u32 {
    if permissions & 0o100 == 0 { 0o100_644 } else { 0o100_755 }
}

/// Tells whether there was any difference.
pub(super) fn write(
    out: &mut impl Write,
    hash: Hash,
    deadline: Instant,
    path: &str,
    old: Option<&Version>,
    new: Option<&Version>,
) -> io::Result<bool> {
    let modes = (old.map(|old| old.mode), new.map(|new| new.mode));
    if let (Some(old_mode), Some(new_mode)) = modes
        && (old_mode == LINK_MODE) != (new_mode == LINK_MODE)
    {
        write(out, hash, deadline, path, old, None)?;
        return write(out, hash, deadline, path, None, new);
    }
    let (old_id, new_id) = match hash {
        Hash::Sha1 => (id_of::<Sha1>(old)?, id_of::<Sha1>(new)?),
        Hash::Sha256 => (id_of::<Sha256>(old)?, id_of::<Sha256>(new)?),
    };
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
    match (count_lines(old)?, count_lines(new)?) {
        _ if old_id == new_id => {}
        (Some(0), Some(0)) => {}
        (Some(taken), Some(made)) => {
            writeln!(out, "--- {}", old.map_or("/dev/null", |_| &before))?;
            writeln!(out, "+++ {}", new.map_or("/dev/null", |_| &after))?;
            if size_of(old).max(size_of(new)) <= MAX_COMPARED_BYTES
                && taken.max(made) <= MAX_COMPARED_LINES
            {
                write_hunks(out, &read_all(old)?, &read_all(new)?, deadline)?;
            } else {
                writeln!(out, "@@ -{},{taken} +{},{made} @@", taken.min(1), made.min(1))?;
                write_lines(out, b'-', contents_of(old))?;
                write_lines(out, b'+', contents_of(new))?;
            }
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

/// A file that is not there is empty.
fn contents_of(version: Option<&Version>) -> Box<dyn Read> {
    match version {
        Some(version) => Box::new(version.contents.clone()),
        None => Box::new(io::empty()),
    }
}

fn size_of(version: Option<&Version>) -> u64 {
    version.map_or(0, |version| version.contents.len())
}

fn read_all(version: Option<&Version>) -> io::Result<Vec<u8>> {
    let mut all = Vec::new();
    contents_of(version).read_to_end(&mut all).map(|_| all)
}

fn id_of<D: Digest>(version: Option<&Version>) -> io::Result<String> {
    let Some(Version { contents, .. }) = version else {
        return Ok("00".repeat(<D as Digest>::output_size()));
    };
    let mut hasher = D::new_with_prefix(format!("blob {}\0", contents.len()));
    each_piece(contents.clone(), PIECE, |piece| {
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

/// Gives `None` for what is binary.
fn count_lines(version: Option<&Version>) -> io::Result<Option<usize>> {
    let (mut ends, mut is_ended, mut is_text) = (0, true, true);
    each_piece(contents_of(version), PIECE, |piece| {
        ends += piece.iter().filter(|&&byte| byte == b'\n').count();
        is_ended = piece.ends_with(b"\n");
        is_text &= !piece.contains(&0);
        Ok(())
    })?;
    Ok(is_text.then_some(ends + usize::from(!is_ended)))
}

fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn write_hunks(out: &mut impl Write, old: &[u8], new: &[u8], deadline: Instant) -> io::Result<()> {
    let [old, new]: [Vec<_>; 2] = [old, new].map(|text| lines_of(text).collect());
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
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
                write_lines(out, b' ', &*old[taken].concat())?;
            } else {
                write_lines(out, b'-', &*old[taken].concat())?;
                write_lines(out, b'+', &*new[made].concat())?;
            }
        }
    }
    Ok(())
}

fn write_lines(out: &mut impl Write, sign: u8, text: impl Read) -> io::Result<()> {
    let mut is_ended = true;
    each_piece(text, PIECE, |piece| {
        lines_of(piece).try_for_each(|line| {
            if std::mem::replace(&mut is_ended, line.ends_with(b"\n")) {
                out.write_all(&[sign])?;
            }
            out.write_all(line)
        })
    })?;
    if is_ended { Ok(()) } else { writeln!(out, "\n\\ No newline at end of file") }
}

/// The contents, deflated, in lines of up to 52 bytes: a letter for the count, and base 85.
fn write_literal(out: &mut impl Write, version: Option<&Version>) -> io::Result<()> {
    writeln!(out, "literal {}", size_of(version))?;
    let deflated = io::BufReader::new(ZlibEncoder::new(contents_of(version), Compression::fast()));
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn past_the_deadline_a_hunk_is_longer_and_still_right() {
        let hunks = |deadline| {
            let mut out = Vec::new();
            write_hunks(&mut out, b"1\na\nb\nc\n", b"1\nx\nb\ny\n", deadline).unwrap();
            String::from_utf8(out).unwrap()
        };
        let (now, minute) = (Instant::now(), Duration::from_secs(60));
        assert_eq!(hunks(now + minute), "@@ -1,4 +1,4 @@\n 1\n-a\n+x\n b\n-c\n+y\n");
        assert_eq!(hunks(now), "@@ -1,4 +1,4 @@\n 1\n-a\n-b\n-c\n+x\n+b\n+y\n");
    }
}
