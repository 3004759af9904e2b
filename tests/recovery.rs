//! Recovery, when more has happened since the crash: a clean-up, damage to the journal, or a move.

use crate::common::{World, entries, require_root};
use crate::crash::{Held, kill_at_the_commit};
use std::fs;

#[test]
fn a_rollback_restores_from_the_stored_run_what_a_clean_up_removed() {
    for clean_up in [
        "find . -name '.escrow-*' -prune -exec rm -rf {} +",
        "find . -path '*/.escrow-*' -type f -delete",
        "find . -name '.escrow-*' -prune -exec rm -rf {} +; rm -r add new to-file to-folder",
    ] {
        let held = Held::new(None);
        kill_at_the_commit(&held, false);
        held.world.sh(clean_up);
        assert!(!held.settle(clean_up));
    }
}

#[test]
fn a_rollback_that_cannot_be_finished_is_not_reported() {
    let held = Held::new(None);
    kill_at_the_commit(&held, false);
    let world = &held.world;
    world.sh("find . -name '.escrow-*' -prune -exec rm -rf {} +");
    let files = entries(&world.state().join("runs"))[0].join("files");
    world.sh(&format!(
        "cp -a {0} ~/saved; for file in {0}/*; do echo damaged > $file; done",
        files.display()
    ));
    world
        .escrow(&["list"])
        .exits(5)
        .says("is damaged")
        .never_says("was rolled back");
    world.sh(&format!("cp -a ~/saved/. {}", files.display()));
    assert!(!held.settle("with the stored files whole again"));
}

#[test]
fn a_journal_that_cannot_be_read_is_left_alone() {
    let held = Held::new(None);
    kill_at_the_commit(&held, false);
    let journal = entries(&held.world.state().join("journals")).remove(0);
    let whole = fs::read(&journal).unwrap();
    for length in [0, whole.len() / 2, whole.len() - 2] {
        held.world.write(&journal, &whole[..length]);
        held.world.escrow(&["list"]).exits(5).says("was left alone");
        assert_eq!(fs::read(&journal).unwrap(), whole[..length]);
    }
    held.world.write(&journal, &whole[..whole.len() - 1]);
    assert!(!held.settle("without the journal's last byte"));
}

#[test]
fn a_project_that_is_moved_after_a_crash_is_recovered_where_it_is() {
    for moving in [
        "mv project moved",
        "cp -a project moved; chmod -R u+w project; mv project gone",
    ] {
        let mut held = Held::new(None);
        kill_at_the_commit(&held, false);
        held.world.sh(&format!("cd ..; {moving}; mkdir project"));
        held.world
            .escrow(&["list"])
            .exits(5)
            .says("that project is no longer there");
        held.world
            .escrow(&["list", "--root", "../moved"])
            .exits(0)
            .says("rolled back");
        held.world.project = held.world.home.join("moved");
        assert_eq!(held.world.snapshot(), held.old);
    }
}

#[test]
fn undo_and_apply_honour_root_after_a_move() {
    let mut world = World::with(&[("a", "old\n")]);
    let id = world.change("echo new > a").id();
    world.sh("cd ..; mv project moved");
    world.project = world.home.join("moved");
    world
        .escrow(&["undo", &id])
        .exits(5)
        .says("has been moved or removed")
        .says("--root");
    world.escrow(&["undo", &id, "--root", "."]).exits(0);
    assert_eq!(world.read("a"), "old\n");

    world.sh("cp -a . ../third");
    world.escrow(&["apply", &id, "--root", "../third"]).exits(0);
    assert_eq!(world.sh("cat a ../third/a"), "old\nnew\n");
    world.escrow(&["undo", "--root", "../third"]).exits(0);
    assert_eq!(world.read("../third/a"), "old\n");
}

#[test]
#[ignore = "needs root"]
fn what_cannot_be_removed_is_kept_with_the_real_cause() {
    require_root();
    let world = World::with(&[("old/roots/file", "x\n")]);
    std::os::unix::fs::chown(world.project.join("old/roots"), Some(0), Some(0)).unwrap();
    world
        .change("mv old new")
        .is("verified")
        .says("you have no permission to remove old/roots/file")
        .never_says("in the middle of a merge");
}
