//! Receipts for other people: Markdown, HTML, the schemas, and bundles.

use crate::common::{FIX, Ran, SUITE, USER, World, is_root};
use std::io::Read;

#[test]
fn names_goals_and_logs_stay_text_in_markdown_and_html() {
    let world = World::with(&[
        (
            "loud",
            "#!/bin/sh\necho '```'; echo '<script>probe()</script>'; exit 1\n",
        ),
        ("out/a", ""),
    ]);
    let goal = "<img src=x onerror=goal()> `` [a](b) @team\n# Heading";
    let agent = "echo '</pre><script>diff()</script>' > 'in/<b>`x`![i](u)'
        printf '\\0' > 'in/`<u>'; touch 'out/<i>' || true";
    world.make_folder(&world.project.join("in"));
    world
        .escrow(&[
            "fix", goal, "--scope", "in", "--probe", "./loud", "--run", "--", "sh", "-c", agent,
        ])
        .exits(1);

    let mut html = world
        .escrow(&["show", "--format", "html"])
        .says("&#60;script&#62;diff()")
        .says("Timeline")
        .says("Blocked attempts")
        .says("prefers-color-scheme: dark");
    for markup in ["<script", "<img", "<b>`", "<u>", "/<i>", "http:", "https:"] {
        html = html.never_says(markup);
    }

    let markdown = world
        .escrow(&["show", "--format", "markdown"])
        .says("## FAILED")
        .says("  ````\n  ```\n  <script>probe()</script>\n  ````")
        .out;
    let mut outside_code = String::new();
    for event in pulldown_cmark::Parser::new(&markdown) {
        use pulldown_cmark::{Event, Tag};
        assert!(
            !matches!(
                event,
                Event::Html(_)
                    | Event::InlineHtml(_)
                    | Event::Start(Tag::Link { .. } | Tag::Image { .. })
            ),
            "{event:?} in:\n{markdown}"
        );
        if let Event::Text(text) = event {
            outside_code += &text;
        }
    }
    assert!(!outside_code.contains("@team"), "{markdown}");
    assert!(!outside_code.contains("Heading"), "{markdown}");
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    let world = World::new();
    for (document, published) in [
        ("receipt", include_str!("../docs/receipt.schema.json")),
        ("contract", include_str!("../docs/contract.schema.json")),
    ] {
        assert!(
            world.escrow(&["schema", document]).out == published,
            "run: cargo run -q schema {document} > docs/{document}.schema.json"
        );
    }
}

/// Runs a script in the home folder as whoever started the tests, since ssh-keygen needs a user with a name.
fn with_ssh_keygen(world: &World, script: &str) -> String {
    Ran::of(
        std::process::Command::new("sh")
            .args(["-ec", script])
            .current_dir(&world.home),
    )
    .exits(0)
    .out
}

/// A sender with a signed bundle of the pricing fix, and another user who has received it.
fn sender_and_owner() -> (World, World) {
    let sender = World::pricing();
    let owner = World::for_user(is_root().then_some(USER + 1));
    owner.add_pricing();
    let flags = format!(
        "--scope . --probe '{SUITE}' --hold --env TOKEN=SECRET --read /usr/share \
         --forward 9 --allow-host a.test --setup true"
    );
    sender
        .fix(&flags, &format!("{FIX}; echo new > pricing/new; rm README"))
        .is("verified");
    with_ssh_keygen(
        &sender,
        "ssh-keygen -q -t ed25519 -N '' -f key
        ssh-keygen -q -t ecdsa -N '' -f other
        chmod 644 key other",
    );
    sender.sh("$ESCROW export --output ../fix.tar --sign ../key");
    owner.write(
        "../signers",
        format!(
            "# CI\nci@example.invalid namespaces=\"git,escrow\" {}",
            sender.read("../key.pub")
        ),
    );
    owner.write(
        "../fix.tar",
        std::fs::read(sender.home.join("fix.tar")).unwrap(),
    );
    (sender, owner)
}

#[test]
fn a_signed_bundle_moves_between_two_users() {
    let (sender, owner) = sender_and_owner();
    let verify = "tar xf fix.tar
        ssh-keygen -Y verify -f signers -I ci@example.invalid -n escrow \
            -s receipt.json.sig < receipt.json";
    assert!(
        with_ssh_keygen(
            &owner,
            &format!("{verify}; test $(grep -c SECRET fix.tar) = 0")
        )
        .starts_with("Good")
    );
    // This machine has another umask.
    owner.sh("chmod g+w pricing/pricing.py");
    let before = owner.snapshot();
    let imported = owner
        .escrow(&["import", "../fix.tar", "--signers", "../signers", "--json"])
        .exits(0)
        .says("signed by ci@example.invalid");
    assert_eq!(imported.json()["merged"], false);
    assert_eq!(owner.snapshot(), before);
    assert_eq!(owner.escrow(&["diff"]).out, sender.escrow(&["diff"]).out);
    owner
        .escrow(&["apply", "--json"])
        .is("verified")
        .lists("changes", &["README", "pricing/new", "pricing/pricing.py"]);
    assert_eq!(
        owner.sh(&format!(
            "PYTHONDONTWRITEBYTECODE=1 {SUITE}; stat -c %a pricing/pricing.py"
        )),
        "664\n"
    );
    owner.escrow(&["undo"]).exits(0);
    assert_eq!(owner.snapshot(), before);

    owner.sh("sed -i 's/> BULK_UNITS/> 99/' pricing/pricing.py");
    owner
        .escrow(&["apply", "--json"])
        .is("conflict")
        .lists("conflicts", &["pricing/pricing.py"]);
}

#[test]
fn an_altered_truncated_oversized_or_wrongly_signed_bundle_stores_nothing() {
    let (sender, owner) = sender_and_owner();
    let good = std::fs::read(owner.home.join("fix.tar")).unwrap();
    let replaced = |from: &str, to: &str| {
        let at = memchr::memmem::find(&good, from.as_bytes()).unwrap();
        [&good[..at], to.as_bytes(), &good[at + to.len()..]].concat()
    };
    let exported = |flags: &str| {
        sender.sh(&format!("$ESCROW export -o ../x.tar {flags}"));
        std::fs::read(sender.home.join("x.tar")).unwrap()
    };
    let mut huge = tar::Header::new_gnu();
    huge.set_path("receipt.json").unwrap();
    huge.set_size(1 << 40);
    huge.set_cksum();
    let forged = repack(&good, |name, bytes| {
        if name == "receipt.json" {
            bytes.push(b' ')
        }
    });
    for (bytes, cause) in [
        (replaced("units >= BULK", "units <= BULK"), "was altered"),
        (
            replaced("\"a goal\"", "\"b goal\""),
            "receipt.json was altered",
        ),
        (
            replaced("\"path\":\"README\"", "\"path\":\"READMF\""),
            "changes.json was altered",
        ),
        (forged, "signature does not match"),
        (good[..700].to_vec(), "truncated"),
        (good[..good.len() - 1600].to_vec(), "truncated"),
        (good[..good.len() - 512].to_vec(), "truncated"),
        (b"not a tar".repeat(100), "no tar file"),
        (huge.as_bytes().to_vec(), "larger than 128 MiB"),
        (exported(""), "not signed"),
        (exported("--sign ../other"), "is not one that"),
    ] {
        owner.write("../bad.tar", bytes);
        owner
            .escrow(&["import", "../bad.tar", "--signers", "../signers"])
            .exits(3)
            .says("nothing was stored")
            .says(cause);
    }
    for option in [
        "namespaces=\"git\"",
        "valid-before=\"20200101\"",
        "cert-authority",
    ] {
        owner.write(
            "../signers",
            format!("ci {option} {}", sender.read("../key.pub")),
        );
        owner
            .escrow(&["import", "../fix.tar", "--signers", "../signers"])
            .exits(3)
            .says("is not one that");
    }
    owner.escrow(&["list"]).says("No stored runs");
}

/// What a hostile sender would do: edit the files, and make the hashes agree.
fn repack(bundle: &[u8], edit: impl Fn(&str, &mut Vec<u8>)) -> Vec<u8> {
    let mut files: Vec<(String, Vec<u8>)> = Vec::new();
    for entry in tar::Archive::new(bundle).entries().unwrap() {
        let mut entry = entry.unwrap();
        let mut bytes = Vec::new();
        let name = entry.path().unwrap().display().to_string();
        entry.read_to_end(&mut bytes).unwrap();
        let old = blake3::hash(&bytes).to_hex();
        edit(&name, &mut bytes);
        if let Some((_, receipt)) = files.first_mut() {
            *receipt = String::from_utf8_lossy(receipt)
                .replace(&*old, &blake3::hash(&bytes).to_hex())
                .into_bytes();
        }
        files.push((name, bytes));
    }
    files[1].1 = blake3::hash(&files[0].1).to_hex().as_bytes().to_vec();
    let mut tar = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    tar.into_inner().unwrap()
}

#[test]
fn a_bundle_passes_through_the_seal_and_its_contract_grants_nothing() {
    let sender = World::with(&[("../data", "")]);
    let mut owner = World::with(&[
        ("package.json", "{}"),
        ("../data", "SECRET"),
        ("../venv/pyvenv.cfg", ""),
    ]);
    owner.write("../venv/bin/tool", "#!/bin/sh\necho SECRET\n");
    owner.set("TOKEN", "SECRET");
    let flags = format!(
        "--scope . --scope .husky --scope node_modules --hold --env TOKEN --read ../data \
         --probe 'cat ../data' --probe env --probe {}/venv/bin/tool",
        owner.home.display()
    );
    sender.fix(
        &flags,
        "mkdir .husky node_modules xgit
        echo x | tee fine .husky/hook node_modules/m xgit/config
        ln -s LINK link",
    );
    sender.sh("$ESCROW export --output ../fix.tar");
    let bundle = std::fs::read(sender.home.join("fix.tar")).unwrap();
    let senders = sender.home.display().to_string();
    let hostile = |swaps: &[(&str, &str)]| {
        let swap = |_: &str, bytes: &mut Vec<u8>| {
            let mut text = String::from_utf8_lossy(bytes).into_owned();
            for (from, to) in swaps {
                text = text.replace(from, to);
            }
            *bytes = text.into_bytes();
        };
        owner.write("../fix.tar", repack(&bundle, swap));
        owner.escrow(&["import", "../fix.tar", "--json"])
    };
    hostile(&[("\"path\":\"fine\"", "\"path\":\"../fine\"")])
        .exits(3)
        .says("not a plain path");
    hostile(&[("\"run\": \"", "\"run\": \"signed by ci ")])
        .exits(3)
        .says("id is malformed");
    hostile(&[("xgit/config", "link/config")])
        .exits(3)
        .says("does not fit");
    let imported = hostile(&[
        ("LINK", "/etc"),
        ("\"xgit", "\"xgit/.git"),
        ("\"mode\":420", "\"mode\":3583"),
        (&senders, owner.home.to_str().unwrap()),
    ])
    .exits(1);
    let violations = imported
        .lists("changes", &["fine"])
        .column("violations", "path");
    for path in [".husky/hook", "link", "node_modules/m", "xgit/.git/config"] {
        assert!(violations.contains(&path.into()), "{path}: {violations:?}");
    }

    assert_eq!(
        owner
            .escrow(&["apply", "--json"])
            .is("failed")
            .never_says("SECRET")
            .column("probes", "status"),
        ["fail", "pass", "skipped"]
    );
    owner.escrow(&["apply", "--force"]).exits(0);
    assert_eq!(
        owner.sh("ls -A; stat -c %a fine"),
        "fine\npackage.json\n775\n"
    );
}

#[test]
fn an_imported_lane_is_not_credited_with_the_attempts_of_others() {
    let world = World::pricing();
    let flags = format!("--scope . --probe '{SUITE}' --hold --race 2");
    world
        .fix(&flags, &format!("if [ $ESCROW_LANE = 2 ]; then {FIX}; fi"))
        .is("verified");
    world
        .escrow(&["export", "--output", "../race.tar"])
        .exits(0);
    let imported = world.escrow(&["import", "../race.tar", "--json"]).exits(0);
    assert_eq!(imported.column("attempts", "verdict"), ["verified"]);
}
