//! The lines of a preview that say what is missing from a contract, or may not work as the user expects.

use crate::base::{path, text};
use crate::contract::{Contract, Probe};
use crate::plan::Layout;
use crate::survey::{Program, Survey, find_program};
use std::path::Path;

const FILE_ENDINGS: [&str; 11] = [
    "py", "sh", "js", "mjs", "ts", "rs", "go", "rb", "txt", "toml", "json",
];

pub fn find(contract: &Contract, survey: &Survey, layout: &Layout) -> Vec<String> {
    let mut warnings = about_missing_parts(contract);
    let cwd = contract.cwd.under(&contract.root);
    for (probe, number) in contract.probes.iter().zip(1..) {
        warnings.extend(about_probe(probe, number, survey, &cwd));
    }
    if let Some(folder) = survey.git_folder_elsewhere(&contract.root) {
        let flag = read_flag(&folder);
        warnings.push(format!("git will not work inside without {flag}"));
    }
    warnings.extend(about_weaker_guards(layout));
    warnings
}

fn about_missing_parts(contract: &Contract) -> Vec<String> {
    let mut warnings = Vec::new();
    if contract.scope.is_empty() {
        warnings.push("there is no scope yet, and --run needs one".to_owned());
    }
    if contract.agents.is_empty() {
        let warning = "there is no agent yet: --run needs --agent NAME, or a command after --";
        warnings.push(warning.to_owned());
    }
    for path in &contract.scope {
        if path.under(&contract.root).symlink_metadata().is_ok() {
            continue;
        }
        if path.bytes().iter().any(|byte| b",*?[{".contains(byte)) {
            warnings.push(format!(
                "{path} does not exist, and is taken as one name. --scope takes no list or glob: repeat it for each path"
            ));
        } else {
            warnings.push(format!(
                "{path} does not exist yet; the agent may create it"
            ));
        }
    }
    warnings
}

fn about_probe(probe: &Probe, number: usize, survey: &Survey, cwd: &Path) -> Vec<String> {
    let mut warnings = Vec::new();
    let program = &probe.argv[0];
    match survey.tools.programs.get(program) {
        Some(Program::OutOfSight(folder)) => {
            let flag = read_flag(folder);
            warnings.push(format!("probe {number} would be skipped without {flag}"));
        }
        Some(Program::Unknown | Program::Missing(_)) if find_program(program, cwd).is_none() => {
            warnings.push(format!(
                "probe {number}: the program {program} was not found"
            ));
        }
        _ => {}
    }
    for argument in &probe.argv[1..] {
        // pytest names a test as `FILE::NAME`.
        let file = argument.split("::").next().unwrap_or_default();
        if looks_like_file(file) && !cwd.join(file).exists() {
            warnings.push(format!("probe {number}: the file {file} does not exist"));
        }
    }
    warnings
}

/// A word is taken for a file if it has a folder in it, or the ending of a source file.
fn looks_like_file(word: &str) -> bool {
    // These are flags, scripts, globs, URLs, settings, and Go's `./...`.
    if word.starts_with('-') || word.contains([' ', '*', ':', '=']) || word.ends_with("...") {
        return false;
    }
    let has_file_ending = word
        .rsplit_once('.')
        .is_some_and(|(_, ending)| FILE_ENDINGS.contains(&ending));
    word.contains('/') || has_file_ending
}

fn about_weaker_guards(layout: &Layout) -> Vec<String> {
    let mut warnings = Vec::new();
    for folder in layout.crowded().iter() {
        warnings.push(format!(
            "{folder} has too many entries to make each read-only; a stray change there is caught when the run ends"
        ));
    }
    if !layout.is_under_landlock() {
        let warning = "Landlock cannot enforce the scope under a temporary folder; \
            read-only mounts and a check when the run ends still do";
        warnings.push(warning.to_owned());
    }
    warnings
}

fn read_flag(folder: &Path) -> String {
    format!("--read {}", text::word(path::bytes(folder)))
}
