//! Snapshots of what each kind of sandbox gets of one small project.

use super::{Layers, Layout, Op, Plan, View};
use crate::base::path::{AnyPath, RelPath};
use crate::contract::Contract;
use crate::model::Identity;
use crate::profile::Profiles;
use crate::survey::{Survey, System, Visible};
use insta::assert_snapshot;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// It names nothing on the host, so the plans are the same on every machine.
const PROFILE: &str = r#"
manifests = ["Buildfile"]
builds = ["build"]
secrets = [{ names = [".env"] }]
"#;

const FILES: [&str; 8] = [
    ".env",
    "Buildfile",
    "build/out.o",
    "holdout/test.c",
    "src/lib/util.c",
    "src/main.c",
    "src/other.c",
    "src/vendor/dep.c",
];

const FOLDER_SCOPE: &str = "src";
const FILE_SCOPE: &str = "src/main.c";

fn relative(path: &str) -> RelPath {
    RelPath::parse(path.as_bytes()).unwrap()
}

fn bare_system() -> System {
    System {
        copies: Default::default(),
        facts: Default::default(),
        visible: Visible::default(),
        hidden: Vec::new(),
        etc: BTreeMap::new(),
        home: "/nowhere/home".into(),
        state: "/nowhere/state".into(),
        state_is_plain: true,
        identity: Identity::for_owner(0, 0),
    }
}

/// The agent starts from the project alone, and every later sandbox has its changes on top.
fn layers_for(view: View) -> Layers {
    Layers {
        slot: "WORK/own".into(),
        over: (view != View::Agent).then(|| "WORK/candidate".into()),
        scaffold: "WORK/scaffold".into(),
        masks: Some("WORK/masks".into()),
        ..Layers::default()
    }
}

fn plan_text(view: View, scope: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    for file in FILES.map(|file| root.join(file)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    let contract = Contract {
        root: AnyPath::from(&root),
        scope: vec![relative(scope)],
        protect: vec![relative("src/vendor")],
        holdout: vec![relative("holdout")],
        env: vec!["PATH=".to_owned()],
        ..Contract::default()
    };
    let profiles = Profiles::from_toml(PROFILE);
    let system = bare_system();
    let survey = Survey::take(&contract, &profiles, &system).unwrap();
    let layout = Layout::new(&contract, &survey, &system);
    let plan = layout.plan(view, &layers_for(view), &[]);
    describe(&plan, &root).replace(root.to_str().unwrap(), "ROOT")
}

fn describe(plan: &Plan, root: &Path) -> String {
    let mut lines = Vec::new();
    for (index, overlay) in plan.overlays.iter().enumerate() {
        lines.push(format!("overlay {index}: lowers {:?}", overlay.lowers));
        if let Some((upper, work)) = &overlay.upper {
            lines.push(format!("overlay {index}: upper {upper}, work {work}"));
        }
    }
    lines.extend(plan.mounts.iter().map(describe_mount));
    let writable = plan.writable.iter().filter(|path| path.starts_with(root));
    lines.push(format!("Landlock allows {:?}", Vec::from_iter(writable)));
    lines.join("\n")
}

fn describe_mount(mount: &Op) -> String {
    match mount {
        Op::Bind { at } => format!("{at}: bound"),
        Op::Pin { at } => format!("{at}: pinned"),
        Op::Cover { at, .. } => format!("{at}: covered"),
        Op::Freeze { at, entries } => format!("{at}: frozen with {} names", entries.len()),
        Op::Layer {
            overlay,
            path,
            at,
            writable,
        } => {
            let access = if *writable { "writable" } else { "read-only" };
            format!("{at}: {path} of overlay {overlay}, {access}")
        }
        other => format!("{other:?}"),
    }
}

#[test]
fn the_agent_writes_to_a_folder_scope_and_builds_but_not_to_a_protected_path() {
    assert_snapshot!(plan_text(View::Agent, FOLDER_SCOPE), @r"
    overlay 0: lowers [WORK/masks, WORK/scaffold, ROOT]
    overlay 0: upper WORK/own.upper, work WORK/own.work0
    ROOT: . of overlay 0, read-only
    ROOT/build: build of overlay 0, writable
    ROOT/src: src of overlay 0, writable
    ROOT/src/vendor: pinned
    ROOT/.env: covered
    ROOT/holdout: covered
    ROOT: frozen with 5 names
    Landlock allows [ROOT/build, ROOT/src]
    ");
}

#[test]
fn a_file_scope_opens_its_folder_and_pins_everything_else_in_it() {
    assert_snapshot!(plan_text(View::Agent, FILE_SCOPE), @r"
    overlay 0: lowers [WORK/masks, WORK/scaffold, ROOT]
    overlay 0: upper WORK/own.upper, work WORK/own.work0
    ROOT: . of overlay 0, read-only
    ROOT/build: build of overlay 0, writable
    ROOT/src: src of overlay 0, writable
    ROOT/src/lib: pinned
    ROOT/src/other.c: pinned
    ROOT/src/vendor: pinned
    ROOT/.env: covered
    ROOT/holdout: covered
    ROOT: frozen with 5 names
    Landlock allows [ROOT/build, ROOT/src]
    ");
}

#[test]
fn a_probe_reads_the_candidate_and_the_holdout_and_writes_only_to_builds() {
    assert_snapshot!(plan_text(View::Probe, FOLDER_SCOPE), @r"
    overlay 0: lowers [WORK/candidate, WORK/masks, WORK/scaffold, ROOT]
    overlay 0: upper WORK/own.upper, work WORK/own.work0
    ROOT: . of overlay 0, read-only
    ROOT/build: build of overlay 0, writable
    ROOT/.env: covered
    Landlock allows [ROOT/build]
    ");
}

#[test]
fn a_probe_gets_the_folder_of_a_file_scope_from_the_candidate() {
    assert_snapshot!(plan_text(View::Probe, FILE_SCOPE), @r"
    overlay 0: lowers [WORK/candidate, WORK/masks, WORK/scaffold, ROOT]
    overlay 0: upper WORK/own.upper, work WORK/own.work0
    ROOT: . of overlay 0, read-only
    ROOT/build: build of overlay 0, writable
    ROOT/src/lib: pinned
    ROOT/src/vendor: pinned
    ROOT/.env: covered
    Landlock allows [ROOT/build]
    ");
}

#[test]
fn a_writable_probe_writes_anywhere_whatever_the_scope() {
    let text = plan_text(View::WritableProbe, FOLDER_SCOPE);
    assert_eq!(text, plan_text(View::WritableProbe, FILE_SCOPE));
    assert_snapshot!(text, @r"
    overlay 0: lowers [WORK/candidate, WORK/masks, WORK/scaffold, ROOT]
    overlay 0: upper WORK/own.upper, work WORK/own.work0
    ROOT: . of overlay 0, writable
    ROOT/.env: covered
    Landlock allows [ROOT]
    ");
}

#[test]
fn a_setup_command_writes_anywhere_and_does_not_see_the_holdout() {
    let text = plan_text(View::Setup, FOLDER_SCOPE);
    assert_eq!(text, plan_text(View::Setup, FILE_SCOPE));
    assert_snapshot!(text, @r"
    overlay 0: lowers [WORK/candidate, WORK/masks, WORK/scaffold, ROOT]
    overlay 0: upper WORK/own.upper, work WORK/own.work0
    ROOT: . of overlay 0, writable
    ROOT/.env: covered
    ROOT/holdout: covered
    Landlock allows [ROOT]
    ");
}
