//! Keeps the libraries' released API: each line of `tests/released/api.txt` must still be true.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use serde_json::Value;
use xshell::Shell;

const RECORD: &str = "tests/released/api.txt";

type Lines = BTreeSet<String>;

pub(crate) fn check(sh: &Shell) -> Result<()> {
    let released = sh.read_file(RECORD)?;
    let broken = broken(&released, &current(sh)?);
    ensure!(broken.is_empty(), "the released API has lost these:\n{}", broken.join("\n"));
    Ok(())
}

pub(crate) fn record(sh: &Shell) -> Result<()> {
    let text: String = current(sh)?.into_iter().map(|line| line + "\n").collect();
    Ok(sh.write_file(RECORD, text)?)
}

fn current(sh: &Shell) -> Result<Lines> {
    crate::cargo(sh)
        .args(["doc", "--workspace", "--no-deps", "--lib"])
        .env("RUSTDOC", sh.current_dir().join("xtask/rustdoc-json"))
        .env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json")
        .run()?;
    let mut names = Vec::new();
    let mut lines = Vec::new();
    for folder in crate::libraries(sh)? {
        let name = folder.file_name().context("a crate's name")?.to_string_lossy();
        let name = name.replace('-', "_");
        let json = crate::target(sh).join(format!("doc/{name}.json"));
        let items = items(&json)?;
        let mut closed = closed_sets(&name, &serde_json::from_str(&sh.read_file(&json)?)?);
        // The JSON also has items that no caller can name.
        closed.retain(|line| {
            let name = line.split([':', ' ']).nth(2).unwrap_or_default();
            items.iter().any(|item| item.contains(&format!("::{name}")))
        });
        lines.extend(items.into_iter().chain(closed));
        names.push(name);
    }
    normalized(&lines, &names)
}

fn items(json: &Path) -> Result<Vec<String>> {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    Ok(api.items().map(ToString::to_string).collect())
}

/// A line for each item that it is a break to add to: a trait's required members, and the variants
/// or fields of a type that callers may match or build whole.
fn closed_sets(library: &str, doc: &Value) -> Vec<String> {
    let member = |id: &Value| &doc["index"][id.to_string()];
    let mut lines = Vec::new();
    for item in doc["index"].as_object().into_iter().flat_map(|index| index.values()) {
        let (inner, fields) = (&item["inner"], &item["inner"]["struct"]["kind"]["plain"]);
        let ids = if item["crate_id"] != 0 || item["attrs"].to_string().contains("non_exhaustive") {
            continue;
        } else if let Some(ids) = inner["trait"]["items"].as_array() {
            ids
        } else if let Some(ids) = inner["enum"]["variants"].as_array() {
            ids
        } else if let Some(ids) = fields["fields"].as_array()
            && fields["has_stripped_fields"] == false
        {
            ids
        } else {
            continue;
        };
        let members: BTreeSet<_> = ids
            .iter()
            .map(member)
            .filter(|member| member["inner"]["function"]["has_body"] != true)
            .filter_map(|member| member["name"].as_str())
            .collect();
        let name = item["name"].as_str().unwrap_or_default();
        lines.push(format!("{library}::{name} needs exactly {members:?}"));
    }
    lines
}

/// Rustdoc names an item of another crate by where it is defined, which callers cannot see. So
/// private modules are dropped from paths, and a re-exported item is also listed by its new name.
fn normalized(lines: &[String], libraries: &[String]) -> Result<Lines> {
    let libraries = libraries.join("|");
    let module = Regex::new(&format!(r"\b({libraries})(::[a-z_0-9]+)+(::[A-Z])"))?;
    let is_declaration = Regex::new(r"pub (struct|enum|trait|type) ")?;
    let mut all = Lines::new();
    for line in lines {
        // Whether private fields have names is no caller's concern.
        let line = line.strip_suffix("(_)").unwrap_or(line);
        all.insert(module.replace_all(line, "$1$3").into_owned());
        // This keeps the public path of the item itself.
        if is_declaration.is_match(line) && !line.contains(" = ") {
            all.insert(line.to_owned());
        }
    }
    for path in lines.iter().filter_map(|line| line.strip_prefix("pub use ")) {
        let name = path.rsplit("::").next().unwrap_or(path);
        let elsewhere = Regex::new(&format!(r"\b({libraries})::{name}\b"))?;
        let renamed: Vec<_> =
            all.iter().map(|line| elsewhere.replace_all(line, path).into_owned()).collect();
        all.extend(renamed);
    }
    // No caller can name these two traits.
    all.retain(|line| !line.contains("marker::Freeze") && !line.contains("marker::UnsafeUnpin"));
    // That a type lacks an auto trait is no promise.
    all.retain(|line| !(line.starts_with("impl") && line.contains(" !")));
    Ok(all)
}

fn broken<'a>(released: &'a str, now: &Lines) -> Vec<&'a str> {
    released.lines().filter(|&line| !now.contains(line)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn broken_by(released: &str, now: &[&str]) -> usize {
        let now: Vec<_> = now.iter().map(ToString::to_string).collect();
        broken(released, &normalized(&now, &["a".into(), "b".into()]).unwrap()).len()
    }

    #[test]
    fn a_changed_type_is_a_break_and_a_move_is_not() {
        let released = "pub fn a::List::allow(self) -> a::Error";
        assert_eq!(broken_by(released, &["pub fn a::List::allow(self) -> a::api::Error"]), 0);
        assert_eq!(broken_by(released, &["pub fn a::List::allow(self) -> b::Error"]), 1);
        assert_eq!(broken_by(released, &[]), 1);
        let moved = "pub fn b::List::allow(self) -> a::Error";
        assert_eq!(broken_by(released, &[moved]), 1);
        assert_eq!(broken_by(released, &[moved, "pub use a::List"]), 0);
        assert_eq!(broken_by("pub struct a::backend::Launch", &["pub struct a::Launch"]), 1);
    }

    #[test]
    fn a_new_required_method_is_a_break_and_a_provided_one_is_not() {
        let with = |has_body: bool| {
            let index = json!({
                "0": {"crate_id": 0, "name": "Tool", "inner": {"trait": {"items": [1]}}},
                "1": {"crate_id": 0, "name": "new", "inner": {"function": {"has_body": has_body}}},
            });
            closed_sets("a", &json!({"index": index}))
        };
        assert_eq!(with(true), ["a::Tool needs exactly {}"]);
        assert_eq!(with(false), ["a::Tool needs exactly {\"new\"}"]);
    }
}
