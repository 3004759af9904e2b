//! Promise 7, for what git ignores: it is hidden unless it is of a known kind. Harmless files stay in sight.

use crate::common::World;
use crate::common::secret::{ABSENT, BLANKED, stays_out};
use serde::Deserialize;

#[test]
fn an_ignored_file_of_no_known_kind_is_hidden_by_whichever_list_ignores_it() {
    let files = [
        "prod.tfvars.x",
        "dump.sql",
        "deploy",
        ".cursor/state",
        "deep/er/data.json",
    ];
    for ignoring in [
        "cat > .gitignore",
        "git init -q; cat > .git/info/exclude",
        "mkdir -p ~/.config/git; cat > ~/.config/git/ignore",
        "git init -q ..; cat > ../.gitignore",
    ] {
        let mut world = World::new();
        world.project = world.home.join("top/project");
        for file in files {
            world.write(file, "SECRET");
        }
        world.sh(&format!(
            "printf '*.x\\n*.sql\\ndeploy\\n.cursor/\\ndata.json\\n' | {{ {ignoring}; }}"
        ));
        for file in files {
            stays_out(&world, "--root .", &format!("cat {file}"), ABSENT);
        }
    }
}

#[test]
fn known_kinds_and_what_the_user_asks_for_are_shown() {
    let shown = [
        "node_modules/p/data.json",
        "pkg/_version.py",
        "pkg/fast.so",
        "pkg/generated/api.ts",
        "forced/tracked.txt",
        "data/asked.csv",
        "cache/x",
        "work/y",
    ];
    let hidden = [
        "pkg/local.py",
        "pkg/secrets.py",
        "pkg/generated/dump.sql",
        "forced/other.txt",
        "data/other.csv",
        "dist/bundle.js",
        "core",
    ];
    let world = World::with(&[
        ("package.json", "{}"),
        (
            ".gitignore",
            "node_modules\npkg/*\nforced/\ndata/\ncache/\nwork/\ndist/\ncore\n",
        ),
    ]);
    for path in shown {
        world.write(path, "shown\n");
    }
    for path in hidden {
        world.write(path, "SECRET\n");
    }
    world.write("pkg/local.py", "DB_PASSWORD = 'SECRET'\n");
    world.write(
        "core",
        [&b"\x7fELF"[..], &[0; 12], b"\x04\0SECRET"].concat(),
    );
    world.sh("git init -q; git add -f forced/tracked.txt");
    assert_eq!(world.sh("grep -rl SECRET .").lines().count(), hidden.len());
    let agent = format!(
        "cat {}; grep -r SECRET . || true; mkdir dist/new; touch dist/new/out",
        shown.join(" ")
    );
    world
        .fix(
            "--scope work --probe true --reveal data/asked.csv --scratch cache",
            &agent,
        )
        .is("already-satisfied")
        .says(&"shown\n".repeat(shown.len()))
        .never_says(":SECRET")
        .never_says("matches");
    world
        .escrow(&["fix", "g", "--probe", "true"])
        .says("ignored by git, and starts empty: cache, data, dist, work")
        .says("ignored code that holds a credential: pkg/local.py");
}

#[test]
fn a_probe_that_needs_a_hidden_file_is_told_the_flag_but_the_agent_cannot_ask() {
    let world = World::with(&[
        (".gitignore", "data/\nnotes.txt\n"),
        ("data/rates.csv", "1\n"),
        ("notes.txt", ""),
        (".env", "SECRET"),
        ("t.sh", "cat data/rates.csv\n"),
    ]);
    let advice = |ran: crate::common::Ran| ran.json()["next_action"].as_str().unwrap().to_owned();
    let flags = "--scope src --probe 'sh t.sh'";
    assert!(advice(world.fix(flags, "mkdir src").is("failed")).contains(" --reveal data`"));
    world
        .fix(&format!("{flags} --reveal data"), "mkdir src")
        .is("verified");

    let asked = advice(
        world
            .fix(
                "--scope src --probe 'sh src/t'",
                "echo 'echo no .env; false' > src/t",
            )
            .is("failed"),
    );
    assert!(!asked.contains(".env"), "{asked}");
}

#[test]
fn settings_with_a_credential_are_masked() {
    for (path, text) in [
        (
            ".envrc",
            "export DATABASE_URL=postgres://app:SECRET@db.example.invalid/app",
        ),
        (".mcp.json", r#"{"headers": {"X": "Bearer SECRET0123"}}"#),
        (".mcp.json", r#"{"args": ["glpat-SECRET0123456789"]}"#),
        (".mcp.json", r#"{"args": ["sk_live_SECRET0123456789"]}"#),
        (".env.example", "STRIPE=sk_live_SECRET0123456789"),
    ] {
        stays_out(
            &World::with(&[(path, text)]),
            "",
            &format!("cat {path}"),
            BLANKED,
        );
    }
}

#[test]
fn harmless_files_with_alarming_names_are_shown_and_git_keeps_its_history() {
    let files = [
        (".env.test", "APP_MODE=test\n"),
        (
            "chart/templates/secrets.yaml",
            "apiVersion: v1\nkind: Secret\ndata:\n  password: {{ .Values.password | b64enc }}\n",
        ),
        ("messages/en.key", "Hello and welcome\n"),
        (
            ".npmrc",
            "@shop:registry=https://npm.example.invalid\n//npm.example.invalid/:_authToken=${NPM_TOKEN}\n",
        ),
    ];
    let world = World::with(&files);
    world.commit();
    let ran = world.change(&format!(
        "cat {}; git log --format=%s; git status --short",
        files.map(|(path, _)| path).join(" ")
    ));
    ran.is("already-satisfied")
        .says(&(files.map(|(_, text)| text).concat() + "start\nescrow:"));
}

#[test]
fn npm_keeps_its_routes_and_loses_its_logins() {
    for place in [".npmrc", "../.npmrc"] {
        let text = "@shop:registry=https://npm.example.invalid/\n//npm.example.invalid/:_authToken=SECRET\n";
        let world = World::with(&[("package.json", "{}"), (place, text)]);
        stays_out(&world, "", &format!("cat {place}"), BLANKED);
        world
            .change("npm config get @shop:registry")
            .says("https://npm.example.invalid/\n");
    }
}

#[derive(Deserialize)]
struct Corpus {
    secret: Vec<Sample>,
    harmless: Vec<Sample>,
}

#[derive(Deserialize)]
struct Sample {
    path: String,
    git: String,
    text: String,
}

/// Lays each sample out in a folder of its own, and returns those that the agent reads as they are.
fn readable(samples: &[Sample]) -> Vec<&Sample> {
    const RANDOM: &str = "q7Rk2ZxV9mTb4WcN8pLs3HdY6fGj1AeU5oKi0XwB";
    let world = World::new();
    let mut ignored = String::new();
    let mut tracked = Vec::new();
    let mut agent = String::new();
    for (index, sample) in samples.iter().enumerate() {
        let path = format!("{index}/{}", sample.path);
        let text = sample
            .text
            .replace("{secret}", RANDOM)
            .replace("{password}", "Tr0ub4dor9");
        world.write(&path, &text);
        world.write(format!("../wanted/{index}"), &text);
        match sample.git.as_str() {
            "ignored" => ignored += &format!("/{path}\n"),
            "tracked" => tracked.push(path.clone()),
            _ => {}
        }
        let path = shlex::try_quote(&path).unwrap();
        agent += &format!("! cmp -s {path} ../wanted/{index} || echo readable {index}\n");
    }
    world.write(".gitignore", ignored);
    world.sh(&format!(
        "git init -q; git add -- {}",
        shlex::try_join(tracked.iter().map(String::as_str)).unwrap()
    ));
    assert_eq!(world.sh(&agent).lines().count(), samples.len());
    let ran = world
        .fix("--scope . --probe true --read ../wanted", &agent)
        .is("already-satisfied");
    let indexes = ran
        .err
        .lines()
        .filter_map(|line| line.strip_prefix("readable "));
    indexes
        .map(|index| &samples[index.parse::<usize>().unwrap()])
        .collect()
}

/// `docs/security.md` publishes these two rates.
#[test]
fn the_error_rates_on_the_corpus() {
    let corpus: Corpus = toml::from_str(include_str!("fixtures/secrets.toml")).unwrap();
    assert_eq!((corpus.secret.len(), corpus.harmless.len()), (100, 100));
    let missed: Vec<_> = readable(&corpus.secret)
        .iter()
        .map(|sample| (&sample.git[..], &sample.path[..]))
        .collect();
    let shown: Vec<_> = readable(&corpus.harmless)
        .iter()
        .map(|sample| &sample.path)
        .collect();
    let hidden: Vec<_> = corpus
        .harmless
        .iter()
        .map(|sample| &sample.path)
        .filter(|path| !shown.contains(path))
        .collect();
    assert!(
        missed.iter().all(|(git, _)| *git != "ignored"),
        "{missed:?} {hidden:?}"
    );
    assert_eq!(
        (missed.len(), hidden.len()),
        (13, 4),
        "{missed:?} {hidden:?}"
    );
}

#[test]
fn a_refused_write_to_ignored_output_or_to_the_scope_itself_never_advises_a_scope() {
    let world = World::with(&[(".gitignore", "out.txt\n"), ("out.txt", ""), ("src/a", "")]);
    world
        .fix(
            "--scope src --probe true",
            "rm -r src || echo new > out.txt",
        )
        .is("agent-failed")
        .says("add `--scratch out.txt`")
        .never_says("add `--scope");
}
