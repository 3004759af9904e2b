//! How the seal classifies each kind of entry, on layers that are built by hand.

use super::*;
use crate::layers::OPAQUE;
use crate::profile::Profiles;
use crate::survey::{Survey, System};
use std::process::Command;

/// Builds a project and a layer with two shell scripts, and describes the seal of that layer with `src` in scope.
///
/// In the second script, `whiteout PATH` and `opaque PATH` do what the overlay does for a removal.
fn classify(project: &str, layer: &str) -> Vec<String> {
    let top = tempfile::tempdir_in(env!("CARGO_MANIFEST_DIR").to_owned() + "/target")
        .or_else(|_| tempfile::tempdir());
    let top = top.unwrap();
    let path = |name: &str| top.path().canonicalize().unwrap().join(name);
    let helpers = format!(
        "umask 022; whiteout() {{ mknod $1 c 0 0; }}; opaque() {{ mkdir -p $1; setfattr -n {OPAQUE} -v y $1; }}"
    );
    for (folder, script) in [("project", project), ("layer", layer), ("blobs", "")] {
        let script = format!("{helpers}; mkdir -p {folder}/src; cd {folder}; {script}");
        assert!(
            Command::new("sh")
                .args(["-ec", &script])
                .current_dir(top.path())
                .status()
                .unwrap()
                .success()
        );
    }
    let scope = vec![RelPath::parse(b"src").unwrap()];
    let contract = Contract {
        root: path("project").into(),
        scope,
        ..Contract::default()
    };
    let profiles = Profiles::built_in().unwrap();
    let system = System::find(&profiles, &contract.root, &path("state")).unwrap();
    let survey = Survey::take(&contract, &profiles, &system).unwrap();
    let blobs = Blobs::open(&path("blobs")).unwrap();
    let seal = Seal {
        contract: &contract,
        zones: &survey.zones,
        baseline: &survey.baseline,
        blobs: &blobs,
        patience: &Patience::default(),
    };
    let sealed = seal.run(&path("layer"), &path("discards")).unwrap();
    let again = seal.run(&path("layer"), &path("discards")).unwrap();
    assert_eq!(again.discarded, sealed.discarded);
    assert_eq!(again.violations, sealed.violations);
    assert_eq!(again.changes.len(), sealed.changes.len());

    let mut lines = Vec::new();
    for change in sealed.changes.iter() {
        let kind = match (&change.before, &change.after) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "changed",
        };
        lines.push(format!("{kind} {}", change.path));
    }
    lines.extend(
        sealed
            .violations
            .iter()
            .map(|found| format!("{:?} {}", found.reason, found.path)),
    );
    lines.extend(
        sealed
            .discarded
            .iter()
            .map(|found| format!("{:?} {}", found.reason, found.path)),
    );
    lines.extend(
        sealed
            .moved_repositories
            .iter()
            .map(|folder| format!("repository {folder}")),
    );
    lines
}

#[test]
fn files_are_compared_by_contents_and_mode() {
    let project = "echo 1 | tee src/same src/edited src/mode";
    let layer =
        "echo 1 | tee src/same src/mode; chmod +x src/mode; echo 2 | tee src/edited src/new";
    assert_eq!(
        classify(project, layer),
        ["changed src/edited", "changed src/mode", "added src/new"]
    );
}

#[test]
fn whiteouts_and_remade_folders_become_deletions() {
    let project = "mkdir -p src/gone src/remade/sub; touch src/gone/a src/remade/b src/remade/sub/c src/remade/sub/kept";
    let layer =
        "whiteout src/gone; opaque src/remade; mkdir src/remade/sub; touch src/remade/sub/kept";
    let deleted = ["src/gone", "src/gone/a", "src/remade/b", "src/remade/sub/c"]
        .map(|path| format!("deleted {path}"));
    assert_eq!(classify(project, layer), deleted);
}

#[test]
fn each_violation_has_its_reason_and_spares_the_rest() {
    let layer = "touch outside src/fine src/.envrc; mkfifo src/pipe; ln -s /etc src/out; ln -s .env src/peek";
    let expected = [
        "added src/fine",
        "OutsideScope outside",
        "Protected src/.envrc",
        "LinkLeavesProject src/out",
        "LinkToGuardedPath src/peek",
        "SpecialFile src/pipe",
    ];
    assert_eq!(classify("echo API_KEY=k3y > src/.env", layer), expected);
}

#[test]
fn caches_go_unnamed_and_other_discards_are_named() {
    let project = "touch Makefile; echo '*.log' > .gitignore";
    let layer = "mkdir src/__pycache__; touch src/__pycache__/a.pyc src/run.log; printf '\\177ELF' > src/program";
    assert_eq!(
        classify(project, layer),
        ["BuildProduct src/program", "Ignored src/run.log"]
    );
}

#[test]
fn a_removed_repository_leaves_its_git_folder_behind() {
    let found = classify(
        "mkdir -p src/nested/.git; touch src/nested/a",
        "whiteout src/nested",
    );
    assert_eq!(found, ["deleted src/nested/a", "repository src/nested"]);
}
