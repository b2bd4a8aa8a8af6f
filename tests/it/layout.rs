//! The folders of a crate form layers: no two of them use each other, directly or through other modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use walkdir::WalkDir;

/// For each top-level module of a crate, the others that it names.
type Uses = BTreeMap<String, BTreeSet<String>>;

/// The modules that follow `crate::` in code. Comments and unit tests may name any.
fn modules_named_in(source: &str) -> impl Iterator<Item = String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = lines.flat_map(|line| line.split("crate::").skip(1));
    paths.map(|path| path.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect())
}

fn uses_in(source_folder: &Path) -> Uses {
    let mut uses = Uses::new();
    for entry in WalkDir::new(source_folder) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|ending| ending == "rs") {
            let top = path.strip_prefix(source_folder).unwrap().iter().next().unwrap();
            let module = top.to_str().unwrap().trim_end_matches(".rs").to_owned();
            uses.entry(module)
                .or_default()
                .extend(modules_named_in(&std::fs::read_to_string(&path).unwrap()));
        }
    }
    uses
}

fn reaches(uses: &Uses, from: &str, to: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut next = vec![from];
    while let Some(module) = next.pop() {
        let named = uses.get(module).into_iter().flatten().map(String::as_str);
        next.extend(named.filter(|named| seen.insert(*named)));
    }
    seen.contains(to)
}

fn cycles(uses: &Uses, is_folder: impl Fn(&str) -> bool) -> Vec<String> {
    let folders: Vec<_> = uses.keys().filter(|module| is_folder(module)).collect();
    let pairs = folders.iter().flat_map(|a| folders.iter().map(move |b| (a, b)));
    let mutual = pairs.filter(|(a, b)| a < b && reaches(uses, a, b) && reaches(uses, b, a));
    mutual.map(|(a, b)| format!("{a} and {b}")).collect()
}

#[test]
fn no_two_folders_of_a_crate_use_each_other() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let libraries = root.join("shared").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for source_folder in libraries.chain([root.join("infra")]).map(|folder| folder.join("src")) {
        let uses = uses_in(&source_folder);
        assert!(uses.contains_key("lib"));
        let found = cycles(&uses, |module| source_folder.join(module).is_dir());
        assert_eq!(found, [""; 0], "in {}", source_folder.display());
    }
}

#[test]
fn a_cycle_through_a_file_is_found() {
    let sources = [
        ("a", "use crate::file::X;"),
        ("file", "crate::b::f()"),
        ("b", "use crate::a::Y;\n// crate::c"),
        ("c", "use crate::a::Y;"),
    ];
    let uses = sources.map(|(module, source)| (module.to_owned(), modules_named_in(source).collect())).into();
    assert_eq!(cycles(&uses, |module| module != "file"), ["a and b"]);
}
