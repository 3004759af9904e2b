//! What a probe's words tell of the files that it executes.

use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::names;
use crate::base::path::{self, RelPath};
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::profile::{Profile, Testing};
use serde_json::Value;
use std::path::PathBuf;

pub struct Commands<'a> {
    pub contract: &'a Contract,
    pub toolchains: &'a [&'a Profile],
    pub cwd: RelPath,
}

/// What an interpreter is told to run.
enum Source {
    File(String),
    Shell(String),
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// The files that `package.module.Class`, with any number of names after the module, could mean.
fn module_files(name: &str) -> impl Iterator<Item = Source> {
    let modules = name.match_indices('.').map(|(dot, _)| &name[..dot]).chain([name]);
    modules.flat_map(|module| [".py", "/__main__.py"].map(|ending| Source::File(module.replace('.', "/") + ending)))
}

impl<'a> Commands<'a> {
    pub fn is(&self, list: fn(&Testing) -> &Vec<names::NamePattern>, word: &str) -> bool {
        names::any_matches(self.toolchains.iter().flat_map(|profile| list(&profile.testing)), program(word).as_bytes())
    }

    fn place(&self, word: &str) -> PathBuf {
        self.cwd.under(&self.contract.root).join(word)
    }

    /// The command itself, without `CI=1`, `timeout 60`, `uv run` and their like in front.
    fn unwrapped<'w>(&self, argv: &'w [String]) -> &'w [String] {
        let is_wrapper = |word: &String| self.is(|rules| &rules.wrappers, word) || word.contains('=');
        if !argv.first().is_some_and(is_wrapper) {
            return argv;
        }
        let is_option = |word: &String| word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word == "run";
        &argv[argv.iter().take_while(|word| is_wrapper(word) || is_option(word)).count()..]
    }

    /// The files that configure a probe, if it is one that only reads.
    pub fn reader_settings(&self, argv: &[String]) -> Option<&'a Vec<names::NamePattern>> {
        let name = match self.unwrapped(argv) {
            [_, flag, module, ..] if flag == "-m" => module,
            command => command.first()?,
        };
        self.toolchains.iter().find_map(|profile| profile.testing.readers.get(program(name)))
    }

    /// The files in the project that a command executes.
    pub fn executed(&self, argv: &[String], depth: usize) -> Vec<RelPath> {
        const MAX_NESTED: usize = 3;
        if self.reader_settings(argv).is_some() {
            return Vec::new();
        }
        let command = self.unwrapped(argv);
        let mut sources = Vec::from_iter(command.first().filter(|word| word.contains('/')).cloned().map(Source::File));
        for (index, word) in argv.iter().enumerate() {
            let rest = &argv[index + 1..];
            if self.is(|rules| &rules.runners, word) {
                let tests =
                    rest.iter().filter(|word| !word.starts_with('-')).filter_map(|word| word.split("::").next());
                sources.extend(tests.flat_map(|test| module_files(test).chain([Source::File(test.to_owned())])));
            } else if self.is(|rules| &rules.interpreters, word) {
                sources.extend(self.interpreted(word.ends_with("sh"), rest));
            }
        }
        let mut files = if depth < MAX_NESTED { self.looked_up(command, depth) } else { Vec::new() };
        for source in sources {
            match source {
                Source::File(word) if self.place(&word).is_dir() => {}
                // A link and what it leads to both decide what runs.
                Source::File(word) => {
                    let places = [path::follow(&self.place(&word), |_| None), path::real(&self.place(&word))];
                    files.extend(
                        places.iter().flatten().filter_map(|place| RelPath::within(&self.contract.root, place)),
                    );
                }
                Source::Shell(script) if depth < MAX_NESTED => files.extend(self.in_script(&script, depth)),
                Source::Shell(_) => {}
            }
        }
        files
    }

    /// What an interpreter with these arguments runs. What follows its script is only that script's input.
    fn interpreted(&self, is_shell: bool, args: &[String]) -> Vec<Source> {
        let (mut sources, mut args) = (Vec::new(), args.iter());
        while let Some(word) = args.next() {
            match word.strip_prefix('-') {
                _ if self.is(|rules| &rules.preloads, word) => sources.extend(args.next().cloned().map(Source::File)),
                Some("m") => {
                    return args.next().into_iter().flat_map(|module| module_files(module)).chain(sources).collect();
                }
                Some(flags) if is_shell && !flags.starts_with('-') && flags.ends_with('c') => {
                    return args.next().cloned().map(Source::Shell).into_iter().collect();
                }
                Some("c" | "e" | "p") if !is_shell => break,
                None if word.contains(['.', '/']) || self.place(word).is_file() => {
                    sources.push(Source::File(word.clone()));
                    break;
                }
                _ => {}
            }
        }
        sources
    }

    fn in_script(&self, script: &str, depth: usize) -> Vec<RelPath> {
        let commands = script.split([';', '&', '|', '\n', '(', ')']).filter_map(shlex::split);
        commands.flat_map(|argv| self.executed(&argv, depth + 1)).collect()
    }

    /// The files that the commands execute which `npm test`, `make check` and their like look up in a manifest.
    fn looked_up(&self, argv: &[String], depth: usize) -> Vec<RelPath> {
        let Some((name, words)) = argv.split_first() else { return Vec::new() };
        let elsewhere = words
            .windows(2)
            .find(|pair| self.is(|rules| &rules.folder_flags, &pair[0]))
            .map(|pair| self.place(&pair[1]));
        let cwd = elsewhere.and_then(|folder| RelPath::within(&self.contract.root, &path::real(&folder)?));
        let there = Self { cwd: cwd.unwrap_or(self.cwd.clone()), ..*self };
        let read = |manifest: &String| {
            let path = there.cwd.join(RelPath::parse(manifest.as_bytes())?.bytes());
            Some(
                String::from_utf8_lossy(&Tree::open(&self.contract.root).ok()?.read(&path, MAX_CONFIG_BYTES).ok()?)
                    .into_owned(),
            )
        };
        // `t` is short for `test`, and `pretest` runs before it.
        let is_named = |script: &str| {
            let script = script.strip_prefix("pre").or(script.strip_prefix("post")).unwrap_or(script);
            words.iter().any(|word| script == word || (script == "test" && word == "t"))
        };
        let mut files = Vec::new();
        for profile in
            self.toolchains.iter().filter(|profile| names::any_matches(&profile.programs, program(name).as_bytes()))
        {
            for (text, key) in
                profile.testing.commands.iter().filter_map(|(manifest, key)| Some((read(manifest)?, key)))
            {
                let json: Value = serde_json::from_str(&text).unwrap_or_default();
                let scripts = json[key].as_object().into_iter().flatten().filter(|(script, _)| is_named(script));
                files.extend(
                    scripts.filter_map(|(_, script)| script.as_str()).flat_map(|script| there.in_script(script, depth)),
                );
            }
            // A recipe also runs the very program that is being fixed, so only what is named like a check counts.
            for (text, pattern) in
                profile.testing.recipes.iter().filter_map(|(manifest, pattern)| Some((read(manifest)?, pattern)))
            {
                let recipes = pattern
                    .captures_iter(&text)
                    .filter_map(|found| Some(there.in_script(found.get(1)?.as_str(), depth)));
                files.extend(
                    recipes.flatten().filter(|file| names::any_matches(&profile.testing.recipe_checks, file.name())),
                );
            }
        }
        files
    }
}
