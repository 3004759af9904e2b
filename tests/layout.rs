//! The top-level modules of `src/` depend on each other in one direction only.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// A module may use only those before it here, so there can be no circle. `docs/architecture.md` has the same order.
const MODULES: &[&str] = &[
    "sys", "base", "model", "profile", "contract", "survey", "plan", "layers", "sandbox",
    "gateway", "seal", "store", "merge", "checks", "verdict", "receipt", "run", "commands", "mcp",
    "cli",
];

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The top-level modules that `source` names. `depth` is how many `super`s lead from it to the crate's root.
fn modules_used(source: &str, depth: usize) -> BTreeSet<String> {
    let mut used = BTreeSet::new();
    let code = source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    for line in code {
        for prefix in ["crate::".to_owned(), "super::".repeat(depth)] {
            for rest in line.split(&prefix).skip(1) {
                // A group or a glob at the root would hide the names from this check.
                assert!(
                    !rest.starts_with('{') || prefix != "crate::",
                    "give each module its own `use`: {line}"
                );
                let name: String = rest
                    .chars()
                    .take_while(|&c| c.is_alphanumeric() || c == '_')
                    .collect();
                if MODULES.contains(&name.as_str()) {
                    used.insert(name);
                }
            }
        }
    }
    used
}

#[test]
fn the_top_of_the_source_holds_only_the_listed_folders_and_the_two_roots() {
    let entries = fs::read_dir(source_folder()).unwrap();
    let found: BTreeSet<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    let expected = MODULES.iter().chain(&["lib.rs", "main.rs"]);
    assert_eq!(found, expected.map(|name| name.to_string()).collect());
}

#[test]
fn each_module_uses_only_those_before_it() {
    let mut faults = Vec::new();
    for (position, module) in MODULES.iter().enumerate() {
        for entry in walkdir::WalkDir::new(source_folder().join(module)) {
            let entry = entry.unwrap();
            let path = entry.path();
            if path.extension() != Some("rs".as_ref()) {
                continue;
            }
            let depth = entry.depth() + usize::from(!path.ends_with("mod.rs"));
            for used in modules_used(&fs::read_to_string(path).unwrap(), depth) {
                if !MODULES[..=position].contains(&used.as_str()) {
                    faults.push(format!("{} uses {used}", path.display()));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_check_sees_each_way_to_name_a_module() {
    let source = "use crate::cli::Cli;\nlet x = super::super::mcp::serve();\n// crate::run";
    assert_eq!(Vec::from_iter(modules_used(source, 2)), ["cli", "mcp"]);
}
