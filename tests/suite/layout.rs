//! The rules of the code map in `docs/architecture.md`, checked against the source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use atlas_tests::{cli, path};
use syn::{Item, UseTree, Visibility};

type ModulePath = Vec<String>;

pub fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if entry.is_dir() {
            files.extend(files_in(&entry, extension));
        } else if entry.extension().is_some_and(|found| found == extension) {
            files.push(entry);
        }
    }
    files
}

fn crates() -> Vec<PathBuf> {
    fs::read_dir(path("crates")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn flags_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.filter(|word| word.len() > 2 && word.starts_with("--")).collect()
}

#[tokio::test]
async fn no_library_names_a_flag_or_hides_an_item() {
    let completions = cli::run(&["completions", "bash"]).await.success().stdout;
    // Other programs have these too.
    let ours = &flags_in(&completions) - &BTreeSet::from(["--help", "--version"]);
    assert!(ours.contains("--max-sessions"), "{ours:?}");
    for library in crates().iter().filter(|folder| folder.join("src/lib.rs").exists()) {
        for file in [files_in(&library.join("src"), "rs"), files_in(library, "py")].concat() {
            let text = fs::read_to_string(&file).unwrap();
            assert_eq!(&flags_in(&text) & &ours, BTreeSet::new(), "{}", file.display());
            assert!(!text.contains("doc(hidden)"), "{}", file.display());
        }
    }
}

#[test]
fn the_core_and_docker_bring_no_server_cluster_client_model_client_or_browser() {
    let needed_by = |package: &str| {
        let mut tree = std::process::Command::new(env!("CARGO"));
        tree.args(["tree", "--offline", "--edges=no-dev", "--prefix=none", "--package", package]);
        let tree = String::from_utf8(tree.current_dir(path("")).output().unwrap().stdout).unwrap();
        BTreeSet::from_iter(tree.lines().filter_map(|line| Some(line.split_once(' ')?.0.into())))
    };
    let heavy = ["async-openai", "axum", "k8s-openapi", "kube", "playwright-rs", "reqwest", "rmcp"];
    let heavy = BTreeSet::from(heavy.map(String::from));
    let (light, whole) = (needed_by("sandbox-docker"), needed_by("atlas-sandbox"));
    assert!(light.contains("sandbox-core") && light.is_disjoint(&heavy), "{light:?}");
    assert!(whole.is_superset(&heavy));
}

fn flatten(tree: &UseTree, mut prefix: ModulePath, paths: &mut Vec<ModulePath>) {
    match tree {
        UseTree::Path(next) => {
            prefix.push(next.ident.to_string());
            flatten(&next.tree, prefix, paths);
        }
        UseTree::Group(group) => {
            group.items.iter().for_each(|tree| flatten(tree, prefix.clone(), paths));
        }
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
            prefix.extend((ident != "self").then(|| ident.to_string()));
            paths.push(prefix);
        }
        UseTree::Glob(_) => paths.push(prefix),
    }
}

/// For each module, the modules beside it that it or anything below it imports from.
fn imports(source: &Path) -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
    let (mut modules, mut uses, mut exports) = (BTreeSet::new(), Vec::new(), BTreeMap::new());
    for file in files_in(source, "rs") {
        let name = file.strip_prefix(source).unwrap().with_extension("");
        let mut module: ModulePath = name.iter().map(|part| part.display().to_string()).collect();
        module.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
        for item in syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap().items {
            let Item::Use(item) = item else { continue };
            let mut paths = Vec::new();
            flatten(&item.tree, Vec::new(), &mut paths);
            for path in paths {
                let target = match path[0].as_str() {
                    "crate" => path[1..].to_vec(),
                    "super" => [&module[..module.len() - 1], &path[1..]].concat(),
                    "self" => [&module, &path[1..]].concat(),
                    _ => [&module[..], &path].concat(),
                };
                if !matches!(item.vis, Visibility::Inherited) {
                    exports.insert([&module, &path[path.len() - 1..]].concat(), target.clone());
                }
                uses.push((module.clone(), target));
            }
        }
        modules.insert(module);
    }
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, mut target) in uses {
        while let Some(origin) = exports.get(&target).filter(|&origin| *origin != target) {
            target = origin.clone();
        }
        let shared = module.iter().zip(&target).take_while(|(a, b)| a == b).count();
        if let (Some(from), Some(to)) = (module.get(..=shared), target.get(..=shared))
            && modules.contains(to)
        {
            graph.entry(from.to_vec()).or_default().insert(to.to_vec());
        }
    }
    graph
}

/// What is left once every module that leads to no circle has been taken away.
fn circles(mut graph: BTreeMap<ModulePath, BTreeSet<ModulePath>>) -> Vec<String> {
    while let Some(leaf) =
        graph.iter().find(|(_, used)| !used.iter().any(|module| graph.contains_key(module)))
    {
        graph.remove(&leaf.0.clone());
    }
    graph.keys().map(|module| module.join("::")).collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut found: Vec<_> =
        crates().into_iter().map(|root| (circles(imports(&root.join("src"))), root)).collect();
    found.retain(|(modules, _)| !modules.is_empty());
    assert_eq!(found, []);
}

#[test]
fn a_circle_is_found_through_a_folder_and_a_re_export() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("b")).unwrap();
    for (name, text) in [
        ("lib.rs", "pub use a::A;"),
        ("a.rs", "use crate::b::{inner::B, self};"),
        ("b/mod.rs", ""),
        ("b/inner.rs", "use crate::A;"),
    ] {
        fs::write(source.path().join(name), text).unwrap();
    }
    assert_eq!(circles(imports(source.path())), ["a", "b"]);
}

#[test]
fn the_guests_folders_import_only_from_those_below() {
    for (folder, above) in [
        ("link", &["worker", "runner", "workspace"][..]),
        ("worker", &["link", "runner", "workspace"]),
        ("runner", &["workspace"]),
    ] {
        for file in files_in(&path("crates/sandbox-core/guest/_atlas").join(folder), "py") {
            let text = fs::read_to_string(&file).unwrap();
            for name in above {
                assert!(!text.contains(&format!("from _atlas.{name}")), "{}", file.display());
            }
        }
    }
}
