//! Finds a run's changes to tests and to runner configuration, and makes the change set that lacks them.

use crate::base::file::MOST_CONFIG_BYTES;
use crate::base::names;
use crate::base::path::{self, RelPath};
use crate::base::tree::{self, Tree};
use crate::contract::Contract;
use crate::profile::{Pattern, Profile, Testing};
use crate::seal::{Blobs, Change, ChangeSet, Contents, Node};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

const MOST_SOURCE_BYTES: u64 = 8 << 20;

pub struct TestEdits {
    pub paths: Vec<RelPath>,
    pub without: ChangeSet,
    /// The indexes of the probes that the edits could have swayed.
    pub probes: Vec<usize>,
}

struct Finder<'a> {
    contract: &'a Contract,
    rules: Vec<&'a Testing>,
}

pub fn find(
    contract: &Contract,
    toolchains: &[&Profile],
    changes: &ChangeSet,
    blobs: &Blobs,
) -> io::Result<Option<TestEdits>> {
    let finder = Finder { contract, rules: toolchains.iter().map(|profile| &profile.testing).collect() };
    let executed: BTreeSet<RelPath> =
        contract.probes.iter().flat_map(|probe| finder.executed(&probe.argv, &contract.cwd, toolchains, 0)).collect();
    let readers: Vec<_> = contract.probes.iter().map(|probe| finder.reader_settings(&probe.argv)).collect();
    let (mut whole, mut parts) = (BTreeSet::new(), HashMap::new());
    for change in changes
        .iter()
        .filter(|change| [&change.before, &change.after].into_iter().flatten().any(|node| !node.is_folder()))
    {
        let path = &change.path;
        match finder.restore_parts(change, blobs)? {
            _ if finder.is_test(path, &executed) => _ = whole.insert(path.clone()),
            Parts::Restored(text) => _ = parts.insert(path.clone(), store(blobs, change, &text)?),
            Parts::Inseparable => _ = whole.insert(path.clone()),
            Parts::Same => {}
            Parts::None => {
                let configures_reader =
                    readers.iter().flatten().any(|settings| names::any_matches(*settings, path.name()));
                whole.extend((configures_reader && !contract.scope.contains(path)).then(|| path.clone()));
            }
        }
    }
    let paths: BTreeSet<_> = whole.iter().chain(parts.keys()).cloned().collect();
    let is_swayed = |settings: &Option<&Vec<String>>| {
        paths.iter().any(|path| settings.is_none_or(|settings| names::any_matches(settings, path.name())))
    };
    let probes: Vec<_> =
        readers.iter().enumerate().filter(|(_, settings)| is_swayed(settings)).map(|(index, _)| index).collect();
    if probes.is_empty() {
        return Ok(None);
    }
    let without = changes.clone().without(&whole).with_contents(|change| parts.get(&change.path).copied());
    Ok(Some(TestEdits { paths: paths.into_iter().collect(), without, probes }))
}

fn store(blobs: &Blobs, change: &Change, text: &str) -> io::Result<(Contents, u32)> {
    let (blob, mut file) = blobs.create()?;
    file.write_all(text.as_bytes())?;
    rustix::fs::fchmod(file, tree::mode(change.after.as_ref().and_then(Node::mode).unwrap_or(0o644)))?;
    Ok((Contents::of(&blobs.file(blob)?)?, blob))
}

/// What a change did to the tests or the runner's settings inside a file that also holds other things.
enum Parts {
    /// No profile knows of any in such a file.
    None,
    Same,
    /// The new text, with the old tests or settings.
    Restored(String),
    Inseparable,
}

fn program(word: &str) -> &[u8] {
    word.rsplit('/').next().unwrap_or(word).as_bytes()
}

impl<'a> Finder<'a> {
    fn is_test(&self, path: &RelPath, executed: &BTreeSet<RelPath>) -> bool {
        let is_script = || {
            path.is_in_any(executed)
                || self.rules.iter().flat_map(|rules| &rules.scripts).any(|glob| glob.matches(path))
        };
        self.rules.iter().flat_map(|rules| &rules.files).any(|glob| glob.matches(path))
            || (is_script() && !self.contract.scope.contains(path))
    }

    /// The files that configure a probe, if it is one that only reads.
    fn reader_settings(&self, argv: &[String]) -> Option<&'a Vec<String>> {
        let name = match argv {
            [_, flag, module, ..] if flag == "-m" => module,
            [runner, name, ..] if runner == "npx" => name,
            _ => argv.first()?,
        };
        self.rules.iter().find_map(|rules| rules.readers.get(std::str::from_utf8(program(name)).ok()?))
    }

    /// The files in the project that a command executes, as far as its words tell.
    fn executed(&self, argv: &[String], cwd: &RelPath, toolchains: &[&Profile], depth: usize) -> Vec<RelPath> {
        let root = &self.contract.root;
        let is_any = |word: &str, list: fn(&Testing) -> &Vec<String>| {
            self.rules.iter().any(|rules| names::any_matches(list(rules), program(word)))
        };
        let (mut words, mut scripts) =
            (Vec::from_iter(argv.first().filter(|word| word.contains('/')).cloned()), Vec::new());
        for (index, word) in argv.iter().enumerate().filter(|_| self.reader_settings(argv).is_none()) {
            let rest = &argv[index + 1..];
            let operands = rest.iter().filter(|word| !word.starts_with('-'));
            let as_module = |name: &String| [".py", "/__main__.py"].map(|ending| name.replace('.', "/") + ending);
            if is_any(word, |rules| &rules.runners) {
                // `file::test`, and `package.module.Class` with any number of names after the module.
                let files = operands.map(|word| word.split("::").next().unwrap_or(word).to_owned());
                let modules = |word: &String| {
                    word.match_indices('.')
                        .map(|(dot, _)| dot)
                        .chain([word.len()])
                        .map(|end| word[..end].replace('.', "/") + ".py")
                        .collect::<Vec<_>>()
                };
                words.extend(files.flat_map(|word| modules(&word).into_iter().chain([word])));
            } else if is_any(word, |rules| &rules.interpreters) {
                let is_inline = |flag: &str| {
                    matches!(flag, "-e" | "-p") && !word.ends_with("sh")
                        || (!flag.starts_with("--") && flag.starts_with('-') && flag.ends_with('c'))
                };
                let is_file = |word: &str| word.contains(['.', '/']) || cwd.under(root).join(word).is_file();
                match rest
                    .iter()
                    .position(|word| word == "-m" || is_inline(word) || (!word.starts_with('-') && is_file(word)))
                    .map(|at| &rest[at..])
                {
                    Some([flag, module, ..]) if flag == "-m" => words.extend(as_module(module)),
                    Some([flag, script, ..]) if is_inline(flag) => {
                        scripts.extend(word.ends_with("sh").then(|| script.clone()))
                    }
                    Some([file, ..]) => words.push(file.clone()),
                    _ => {}
                }
            }
        }
        scripts.extend(self.named_commands(argv, cwd, toolchains));
        // The link and what it leads to both decide what runs.
        let places = words.iter().map(|word| cwd.under(root).join(word)).filter(|place| !place.is_dir());
        let places = places.flat_map(|place| [path::follow(&place, |_| None), path::real(&place)]).flatten();
        let mut files: Vec<_> = places.filter_map(|place| RelPath::within(root, &place)).collect();
        for command in
            scripts.iter().filter(|_| depth < 3).flat_map(|script| script.split([';', '&', '|', '\n', '(', ')']))
        {
            files.extend(self.executed(&shlex::split(command).unwrap_or_default(), cwd, toolchains, depth + 1));
        }
        files
    }

    /// The commands that `npm test` and its like would look up in a manifest.
    fn named_commands(&self, argv: &[String], cwd: &RelPath, toolchains: &[&Profile]) -> Vec<String> {
        let runs =
            |profile: &&&Profile| argv.first().is_some_and(|word| names::any_matches(&profile.programs, program(word)));
        let tables = toolchains.iter().filter(runs).flat_map(|profile| &profile.testing.commands).filter_map(
            |(manifest, key)| {
                let path = cwd.join(RelPath::parse(manifest.as_bytes())?.bytes());
                let bytes = Tree::open(&self.contract.root)
                    .and_then(|mut project| project.read(&path, MOST_CONFIG_BYTES))
                    .ok()?;
                Some(serde_json::from_slice::<Value>(&bytes).ok()?.get_mut(key)?.take())
            },
        );
        tables
            .flat_map(|table| argv[1..].iter().filter_map(move |name| Some(table.get(name)?.as_str()?.to_owned())))
            .collect()
    }

    fn restore_parts(&self, change: &Change, blobs: &Blobs) -> io::Result<Parts> {
        let name = change.path.name();
        let keys: Vec<_> = self
            .rules
            .iter()
            .flat_map(|rules| &rules.keys)
            .filter(|(file, _)| file.as_bytes() == name)
            .flat_map(|(_, keys)| keys)
            .collect();
        let pattern = self
            .rules
            .iter()
            .flat_map(|rules| &rules.parts)
            .find(|(file, _)| names::matches(file, name))
            .map(|(_, pattern)| pattern);
        if keys.is_empty() && pattern.is_none() {
            return Ok(Parts::None);
        }
        let text = |node: &Option<Node>| {
            let bytes =
                blobs.text(node.as_ref(), MOST_SOURCE_BYTES)?.filter(|_| !matches!(node, Some(Node::Link { .. })));
            io::Result::Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
        };
        let Some((old, new)) = text(&change.before)?.zip(text(&change.after)?) else { return Ok(Parts::Inseparable) };
        let is_source = self
            .rules
            .iter()
            .flat_map(|rules| &rules.parts)
            .any(|(file, _)| file.starts_with('*') && names::matches(file, name));
        let parts = match pattern {
            // Tests in a source file come, go and move with it. The count watches over those.
            Some(_) if is_source && (change.before.is_none() || change.after.is_none()) => Parts::Same,
            Some(pattern) => restore_matches(pattern, &old, &new, is_source),
            None => restore_keys(&keys, &old, &new, name.ends_with(b".json")).unwrap_or(Parts::Inseparable),
        };
        Ok(match parts {
            Parts::Restored(_) if change.after.as_ref().and_then(Node::contents).is_none() => Parts::Inseparable,
            parts => parts,
        })
    }
}

fn restore_matches(pattern: &Pattern, old: &str, new: &str, is_source: bool) -> Parts {
    let found = |text| pattern.find_iter(text).map(|found| found.as_str()).collect::<Vec<_>>();
    let (old_parts, new_parts) = (found(old), found(new));
    // Tests that were added to a source file cannot help the old ones pass. Those that left it are counted.
    if old_parts == new_parts || (is_source && (old_parts.is_empty() || new_parts.is_empty())) {
        return Parts::Same;
    }
    let mut old_parts = old_parts.into_iter();
    let text = pattern.replace_all(new, |_: &regex_lite::Captures| old_parts.next().unwrap_or_default()).into_owned();
    match old_parts.len() {
        1.. if !is_source => Parts::Inseparable,
        _ => Parts::Restored(old_parts.fold(text, |text, part| format!("{text}\n{part}\n"))),
    }
}

fn restore_keys(keys: &[&String], old: &str, new: &str, is_json: bool) -> Option<Parts> {
    let parse = |text: &str| match text.trim_start_matches('\u{feff}').trim() {
        "" => Some(Value::Object(Default::default())),
        text if is_json => serde_json::from_str(text).ok(),
        text => toml::from_str(text).ok(),
    };
    let (old, mut new, mut is_same) = (parse(old)?, parse(new)?, true);
    for key in keys {
        let pointer = format!("/{}", key.replace('.', "/"));
        if old.pointer(&pointer) != new.pointer(&pointer) {
            is_same = false;
            let mut steps = key.split('.');
            let last = steps.next_back()?;
            let table = steps.try_fold(new.as_object_mut()?, |table, step| {
                table.entry(step).or_insert(Value::Object(Default::default())).as_object_mut()
            })?;
            match old.pointer(&pointer) {
                Some(value) => table.insert(last.to_owned(), value.clone()),
                None => table.remove(last),
            };
        }
    }
    let text = || if is_json { serde_json::to_string_pretty(&new).ok() } else { toml::to_string(&new).ok() };
    if is_same { Some(Parts::Same) } else { text().map(Parts::Restored) }
}
