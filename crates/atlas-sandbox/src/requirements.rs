//! Reads a requirements file for pip, with the files and wheels that it names.

use std::path::{Path, PathBuf};

use sandbox_core::{Limits, Recipe};

use crate::{failure::Failure, text::Reader};

const MAX_FILES: usize = 100;

/// A build cannot see the user's folders, so the files become one text, and the wheels are added.
pub(crate) async fn add(mut recipe: Recipe, path: &Path) -> Result<Recipe, Failure> {
    let (mut pending, mut read, mut kept) = (vec![path.to_owned()], Vec::new(), String::new());
    while let Some(path) = pending.pop() {
        let known_as = path.canonicalize().unwrap_or_else(|_| path.clone());
        if read.contains(&known_as) {
            continue;
        } else if read.len() == MAX_FILES {
            return Err(Failure::input(format_args!(
                "over {MAX_FILES} requirements files are named; join some"
            )));
        }
        read.push(known_as);
        let text = Reader(Limits::default()).text(&path).await?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for line in joined_lines(&text) {
            match classify(&line) {
                Ok(Line::Nothing) => {}
                Ok(Line::Include(name)) => pending.push(folder.join(name)),
                Ok(Line::Wheel(name)) => recipe = recipe.wheel(beside_or_here(folder, name)),
                Ok(Line::ForPip(line)) => kept.extend([line, "\n"]),
                Err(why) => {
                    let start =
                        line.split_whitespace().next().unwrap_or_default().split('=').next();
                    let start = format!("{:.60}", start.unwrap_or_default());
                    return Err(Failure::input(format_args!(
                        "{}: the line that starts with {start:?} {why}",
                        path.display()
                    )));
                }
            }
        }
    }
    Ok(if kept.is_empty() { recipe } else { recipe.requirements(kept) })
}

/// A backslash continues any line but a comment.
fn joined_lines(text: &str) -> Vec<String> {
    let (mut lines, mut open) = (Vec::new(), String::new());
    for line in text.replace("\r\n", "\n").split_terminator(['\n', '\r']) {
        let line = if line.trim_start().starts_with('#') { "" } else { line };
        open += line.trim_end_matches('\\');
        if !line.ends_with('\\') {
            lines.push(std::mem::take(&mut open));
        }
    }
    lines.push(open);
    lines
}

/// pip looks from the working directory, and people often write the path from the file.
fn beside_or_here(folder: &Path, name: &str) -> PathBuf {
    if Path::new(name).exists() { name.into() } else { folder.join(name) }
}

#[derive(Debug, PartialEq, Eq)]
enum Line<'a> {
    Nothing,
    Include(&'a str),
    Wheel(&'a str),
    ForPip(&'a str),
}

fn classify(line: &str) -> Result<Line<'_>, &'static str> {
    let mut hashes = line.match_indices('#').map(|(at, _)| at);
    let comment = hashes.find(|&at| at == 0 || line[..at].ends_with(char::is_whitespace));
    let line = line[..comment.unwrap_or(line.len())].trim();
    let value_of = |names: [&str; 2]| {
        names
            .iter()
            .find_map(|name| line.strip_prefix(name))
            .map(|rest| rest.trim_start_matches([' ', '=', '\t']))
    };
    let mut addresses = line.split_whitespace().filter_map(|word| word.split_once("://"));
    let is_remote = addresses.clone().any(|(scheme, _)| !scheme.ends_with("file"));
    if line.is_empty() {
        Ok(Line::Nothing)
    } else if addresses
        .any(|(_, rest)| rest.split('/').next().is_some_and(|host| host.contains('@')))
    {
        Err(
            "has a password or a user, which would stay in the image; put the index in pip's own settings",
        )
    } else if let Some(name) = value_of(["--requirement", "-r"]).filter(|_| !is_remote) {
        Ok(Line::Include(name))
    } else if is_remote {
        Ok(Line::ForPip(line))
    } else if line.ends_with(".whl") && !line.starts_with('-') {
        Ok(Line::Wheel(line.split_once("file://").map_or(line, |(_, path)| path)))
    } else if value_of(["--constraint", "-c"]).is_some() {
        Err("names constraints, which the build cannot see; pin the versions in this file")
    } else if value_of(["--editable", "-e"]).or(value_of(["--find-links", "-f"])).is_some()
        || line.starts_with(['.', '/'])
        || line.contains("file://")
    {
        Err(
            "names a local folder, which the build cannot see; make a wheel with `pip wheel`, and name that",
        )
    } else {
        Ok(Line::ForPip(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_joined_as_pip_joins_them() {
        let lines = joined_lines("# from C:\\\r\nsix \\\r\n --hash=a \\\n  # why\ridna\\\n==3\\");
        assert_eq!(lines, ["", "six  --hash=a ", "idna==3"]);
    }

    #[test]
    fn lines_are_sorted_by_what_the_build_needs() {
        for (line, expected) in [
            ("  # all of it", Line::Nothing),
            (
                "six==1.17.0 ; python_version > '3'  # why",
                Line::ForPip("six==1.17.0 ; python_version > '3'"),
            ),
            ("--require-hashes", Line::ForPip("--require-hashes")),
            ("-rbase.txt", Line::Include("base.txt")),
            ("--requirement=a b.txt", Line::Include("a b.txt")),
            ("./w/a-1-py3-none-any.whl", Line::Wheel("./w/a-1-py3-none-any.whl")),
            ("a @ file:///w/a-1-py3-none-any.whl", Line::Wheel("/w/a-1-py3-none-any.whl")),
            ("https://files.invalid/a.whl#x", Line::ForPip("https://files.invalid/a.whl#x")),
        ] {
            assert_eq!(classify(line), Ok(expected));
        }
        for line in ["-e .", ".[test]", "-c pins.txt", "-f wheels", "-i https://u:p@index.invalid/"]
        {
            assert!(classify(line).is_err(), "{line}");
        }
    }
}
