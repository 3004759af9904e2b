//! Nothing in scope is dropped without a word, and what git tracks is never dropped.

use crate::common::World;

/// What the latest run kept of a discarded file.
fn kept(world: &World, path: &str) -> String {
    let runs = world.state().join("runs");
    world.sh(&format!(
        "cat \"$(ls -d {}/* | tail -1)\"/*.discarded/{path}",
        runs.display()
    ))
}

#[test]
fn a_tracked_file_merges_whatever_its_name_or_place() {
    let tracked = [
        "data/env/pyvenv.cfg",
        "data/env/site.txt",
        "dist/kept.js",
        "node_modules/ours/index.js",
        "notes.lo",
        "schema.gen.js",
    ];
    let world = World::with(&[
        (".gitignore", "*.gen.js\ndist\n"),
        ("package.json", "{}"),
        ("Makefile", ""),
    ]);
    for path in tracked {
        world.write(path, "old\n");
    }
    world.commit();
    world.sh("git add -f . && git commit -qm forced");
    let script = format!(
        "echo new | tee {} dist/built.js data/env/new.txt node_modules/other",
        tracked.join(" ")
    );
    world
        .change(&script)
        .is("verified")
        .lists("changes", &tracked)
        .lists(
            "discarded",
            &["data/env/new.txt", "dist/built.js", "node_modules/other"],
        );
    assert!(!world.has("dist/built.js"));

    world.sh("git commit -qam edited");
    world
        .change("rm -r dist notes.lo")
        .is("verified")
        .lists("changes", &["dist/kept.js", "notes.lo"]);
}

#[test]
fn any_discard_but_a_known_cache_is_named_and_kept() {
    let world = World::with(&[
        ("Cargo.toml", ""),
        ("env/pyvenv.cfg", ""),
        ("env/site.txt", "old\n"),
    ]);
    let named = [
        "Cargo.lock",
        "Player.class/main.py",
        "env/site.txt",
        "sub/.git/config",
        "thoughts.lo",
    ];
    let script = format!(
        "mkdir -p Player.class __pycache__ sub/.git; echo work | tee fix {}; printf '\\0' | tee main.o __pycache__/a.pyc target/out",
        named.join(" ")
    );
    world
        .change(&script)
        .is("verified")
        .lists("changes", &["fix"])
        .lists("discarded", &named);
    for path in named {
        assert_eq!(kept(&world, path), "work\n");
    }
}

#[test]
fn ignore_rules_mean_what_they_mean_to_git() {
    let rules = "*.{js,map}\n\\#hash\nspace\\ \n[[:digit:]]x\n/top\na/**/deep\n*.log\n!keep.log\n$dollar\nfolder/\n[!a]y\n";
    let names = [
        "new.js",
        "x.{js,map}",
        "#hash",
        "space ",
        "space",
        "1x",
        "ax",
        "top",
        "a/top",
        "a/deep",
        "a/b/deep",
        "x.log",
        "keep.log",
        "$dollar",
        "dollar",
        "folder",
        "ay",
        "by",
    ];
    let world = World::with(&[(".gitignore", rules)]);
    world.commit();
    let create = format!("mkdir -p a/b; touch {}", shlex::try_join(names).unwrap());
    let ran = world
        .fix("--scope . --probe true --hold", &create)
        .is("verified");
    let by_git = world.sh(&format!(
        "{create}; git ls-files -z --others --exclude-standard"
    ));
    let mut by_git: Vec<_> = by_git.split_terminator('\0').collect();
    by_git.sort_unstable();
    assert!(by_git.contains(&"new.js"));
    ran.lists("changes", &by_git);
}

#[test]
fn only_equal_contents_make_a_move_to_an_ignored_path() {
    let world = World::with(&[
        (".gitignore", "/config.json\n/other.json\n"),
        ("old/config.json", "old\n"),
        ("old/more", "x\n"),
    ]);
    world
        .change("mv old/config.json other.json; touch fix")
        .lists("changes", &["fix"])
        .lists("discarded", &["old/config.json", "other.json"]);
    world
        .change("rm old/config.json; echo {} > config.json")
        .is("verified")
        .lists("changes", &["old/config.json"])
        .lists("discarded", &["config.json"]);
}

#[test]
fn what_passes_a_limit_is_refused_by_itself() {
    let too_deep =
        "python3 -c \"import os\nfor _ in range(4200): os.mkdir('stray'); os.chdir('stray')\"";
    let too_many = "mkdir stray; cd stray; python3 -c \"import os
for n in range(250100): os.link(str(n - n % 50000), str(n)) if n % 50000 else open(str(n), 'w')\"";
    for stray in ["truncate -s 100G stray", too_deep, too_many] {
        let world = World::with(&[("bug", "")]);
        world
            .change(&format!("echo fixed | tee bug new; {stray}"))
            .is("violation")
            .lists("violations", &["stray"])
            .lists("changes", &["bug", "new"]);
        world.escrow(&["apply"]).exits(0);
        assert_eq!(world.sh("ls; cat bug"), "bug\nnew\nfixed\n");
    }
}

#[test]
fn a_run_whose_only_writes_were_refused_is_no_success() {
    let world = World::with(&[("src/a", ""), ("tests/b", ""), ("other/c", "")]);
    for scope in ["src,tests", "src/*.py"] {
        world
            .escrow(&["fix", "g", "--scope", scope, "--probe", "true"])
            .says("--scope takes no list or glob");
        world
            .fix(
                &format!("--scope '{scope}' --probe true"),
                "echo x > src/a || true",
            )
            .is("needs-review")
            .exits(1)
            .says("add `--scope src/a`");
    }
}

#[test]
fn a_file_that_is_moved_past_the_disk_limit_stays_where_it_was() {
    let world = World::new();
    world.sh("head -c 10M /dev/urandom > large");
    world
        .fix(
            "--scope . --probe true --max-disk 5M",
            "touch fix; mv large moved",
        )
        .is("agent-failed")
        .lists("changes", &["fix"])
        .lists("discarded", &["large", "moved"]);
}
