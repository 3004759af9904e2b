//! Reads from a probe's words which of the project's files it executes. The rules are the profiles'.

use crate::base::file::MAX_CONFIG_BYTES;
use crate::base::names::{self, NamePattern};
use crate::base::path::{self, RelPath};
use crate::base::tree::Tree;
use crate::contract::Contract;
use crate::model::{Blobs, ChangeSet};
use crate::profile::{Profiles, Testing, fill};
use serde_json::Value;
use std::path::PathBuf;

/// How many scripts deep a command is followed, as from `make check` to `sh -c` to `npm test`.
const MAX_DEPTH: usize = 3;

/// Picks one list of names out of a profile's rules.
type Rule = fn(&Testing) -> &Vec<NamePattern>;

#[derive(Clone)]
pub struct CommandReader<'a> {
    contract: &'a Contract,
    /// The rules hold whether or not a toolchain's manifest is there.
    pub(super) profiles: &'a Profiles,
    /// The changes that the commands will run on, if any.
    changes: Option<(&'a ChangeSet, &'a Blobs)>,
    cwd: RelPath,
    depth: usize,
}

/// What a command is told to run.
enum Code {
    File(String),
    ShellScript(String),
}

pub(super) fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

impl<'a> CommandReader<'a> {
    pub fn new(contract: &'a Contract, profiles: &'a Profiles) -> Self {
        Self {
            contract,
            profiles,
            changes: None,
            cwd: contract.cwd.clone(),
            depth: 0,
        }
    }

    #[must_use]
    pub fn with_changes(self, changes: &'a ChangeSet, blobs: &'a Blobs) -> Self {
        Self {
            changes: Some((changes, blobs)),
            ..self
        }
    }

    /// Whether a command's words name a test runner, or a tool's `test` command.
    pub fn names_runner(&self, argv: &[String]) -> bool {
        let has_test_command = argv.iter().skip(1).any(|word| word == "test");
        has_test_command
            || argv
                .iter()
                .any(|word| self.lists_program(|rules| &rules.runners, word))
    }

    /// The names of the files that configure a command, if it is one that only reads, such as a linter.
    pub fn reader_settings(&self, argv: &[String]) -> Option<&'a Vec<NamePattern>> {
        let name = match self.without_wrappers(argv) {
            [_, flag, module, ..] if self.any_profile_lists(|rules| &rules.module_flags, flag) => {
                module
            }
            command => command.first()?,
        };
        self.profiles
            .all()
            .find_map(|profile| profile.testing.readers.get(program_name(name)))
    }

    /// The files in the project that a command executes.
    pub fn executed_files(&self, argv: &[String]) -> Vec<RelPath> {
        if self.reader_settings(argv).is_some() {
            return Vec::new();
        }
        let mut files = self.files_run_by_manifest(self.without_wrappers(argv));
        for code in self.code_named_by(argv) {
            match code {
                Code::File(word) => files.extend(self.project_files_at(&word)),
                Code::ShellScript(script) => files.extend(self.files_run_by_script(&script)),
            }
        }
        files
    }

    fn lists_program(&self, rule: Rule, word: &str) -> bool {
        self.any_profile_lists(rule, program_name(word))
    }

    fn any_profile_lists(&self, rule: Rule, word: &str) -> bool {
        names::any_matches(
            self.profiles.every(|profile| rule(&profile.testing)),
            word.as_bytes(),
        )
    }

    fn absolute(&self, word: &str) -> PathBuf {
        self.cwd.under(&self.contract.root).join(word)
    }

    /// The command itself, without `CI=1`, `timeout 60`, `uv run` and their like in front.
    pub(super) fn without_wrappers<'w>(&self, argv: &'w [String]) -> &'w [String] {
        let is_wrapper =
            |word: &String| self.lists_program(|rules| &rules.wrappers, word) || word.contains('=');
        if !argv.first().is_some_and(is_wrapper) {
            return argv;
        }
        let is_option = |word: &String| {
            word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || self.any_profile_lists(|rules| &rules.wrapper_words, word)
        };
        let skipped = argv
            .iter()
            .take_while(|word| is_wrapper(word) || is_option(word))
            .count();
        &argv[skipped..]
    }

    fn code_named_by(&self, argv: &[String]) -> Vec<Code> {
        let mut code = Vec::new();
        if let Some(program) = self.without_wrappers(argv).first()
            && program.contains('/')
        {
            code.push(Code::File(program.clone()));
        }
        for (index, word) in argv.iter().enumerate() {
            let args = &argv[index + 1..];
            if self.lists_program(|rules| &rules.runners, word) {
                code.extend(self.code_for_runner(args));
            } else if self.lists_program(|rules| &rules.interpreters, word) {
                let is_shell = word.ends_with("sh");
                code.extend(self.code_for_interpreter(is_shell, args));
            }
        }
        code
    }

    /// A runner executes every file or module that it is given.
    fn code_for_runner(&self, args: &[String]) -> Vec<Code> {
        let mut code = Vec::new();
        for arg in args.iter().filter(|arg| !arg.starts_with('-')) {
            let separators = self
                .profiles
                .every(|profile| &profile.testing.test_separators);
            let end = separators
                .filter_map(|separator| arg.find(separator))
                .min()
                .unwrap_or(arg.len());
            code.extend(self.module_files(&arg[..end]));
            code.push(Code::File(arg[..end].to_owned()));
        }
        code
    }

    /// An interpreter executes one script. What follows that is only the script's input.
    fn code_for_interpreter(&self, is_shell: bool, args: &[String]) -> Vec<Code> {
        let mut code = Vec::new();
        let mut args = args.iter();
        while let Some(word) = args.next() {
            let is_flag = word.starts_with('-');
            if self.lists_program(|rules| &rules.preloads, word) {
                code.extend(args.next().cloned().map(Code::File));
            } else if self.any_profile_lists(|rules| &rules.module_flags, word) {
                if let Some(module) = args.next() {
                    code.extend(self.module_files(module));
                }
                break;
            } else if is_shell && is_flag && !word.starts_with("--") && word.ends_with('c') {
                code.extend(args.next().cloned().map(Code::ShellScript));
                break;
            } else if !is_shell && self.any_profile_lists(|rules| &rules.inline_flags, word) {
                break;
            } else if !is_flag && (word.contains(['.', '/']) || self.absolute(word).is_file()) {
                code.push(Code::File(word.clone()));
                break;
            }
        }
        code
    }

    /// The files that `package.module.Class` could mean. Any number of names may follow the module's.
    fn module_files(&self, name: &str) -> Vec<Code> {
        let mut files = Vec::new();
        let ends = name
            .match_indices('.')
            .map(|(dot, _)| dot)
            .chain([name.len()]);
        for end in ends {
            let module = name[..end].replace('.', "/");
            for template in self.profiles.every(|profile| &profile.testing.module_files) {
                files.push(Code::File(fill(template, &[("module", &module)])));
            }
        }
        files
    }

    /// The file that a word names and, if that is a link, the one that it leads to. Both decide what runs.
    fn project_files_at(&self, word: &str) -> Vec<RelPath> {
        let named = self.absolute(word);
        if named.is_dir() {
            return Vec::new();
        }
        let as_written = path::follow(&named, |_| None);
        let places = as_written.into_iter().chain(path::real(&named));
        places
            .filter_map(|place| RelPath::within(&self.contract.root, &place))
            .collect()
    }

    fn files_run_by_script(&self, script: &str) -> Vec<RelPath> {
        if self.depth == MAX_DEPTH {
            return Vec::new();
        }
        let inner = Self {
            depth: self.depth + 1,
            ..self.clone()
        };
        let commands = script
            .split([';', '&', '|', '\n', '(', ')'])
            .filter_map(shlex::split);
        commands
            .flat_map(|argv| inner.executed_files(&argv))
            .collect()
    }

    /// The files that run when a tool looks its commands up in a manifest, as `npm test` and `make check` do.
    fn files_run_by_manifest(&self, argv: &[String]) -> Vec<RelPath> {
        let Some((program, args)) = argv.split_first() else {
            return Vec::new();
        };
        let cwd = self
            .folder_named_by(args)
            .unwrap_or_else(|| self.cwd.clone());
        let there = Self {
            cwd,
            ..self.clone()
        };
        let mut files = Vec::new();
        for profile in self.profiles.all() {
            if names::any_matches(&profile.programs, program_name(program).as_bytes()) {
                files.extend(there.files_run_by_named_commands(&profile.testing, args));
                files.extend(there.files_run_by_recipes(&profile.testing));
            }
        }
        files
    }

    fn folder_named_by(&self, args: &[String]) -> Option<RelPath> {
        let pair = args
            .windows(2)
            .find(|pair| self.lists_program(|rules| &rules.folder_flags, &pair[0]))?;
        RelPath::within(&self.contract.root, &path::real(&self.absolute(&pair[1]))?)
    }

    fn files_run_by_named_commands(&self, rules: &Testing, args: &[String]) -> Vec<RelPath> {
        let mut files = Vec::new();
        for (manifest, key) in &rules.commands {
            let Some(text) = self.read_manifest(manifest) else {
                continue;
            };
            let json: Value = serde_json::from_str(&text).unwrap_or_default();
            for (name, script) in json[key].as_object().into_iter().flatten() {
                if let Some(script) = script.as_str()
                    && args.iter().any(|arg| self.runs_command(arg, name))
                {
                    files.extend(self.files_run_by_script(script));
                }
            }
        }
        files
    }

    /// Whether the word `asked` on a command line runs the manifest's command `name`.
    fn runs_command(&self, asked: &str, name: &str) -> bool {
        let alias = self
            .profiles
            .all()
            .find_map(|profile| profile.testing.command_aliases.get(asked));
        let is_asked = |name: &str| name == asked || alias.is_some_and(|alias| alias == name);
        let mut prefixes = self
            .profiles
            .every(|profile| &profile.testing.command_prefixes);
        is_asked(name) || prefixes.any(|prefix| name.strip_prefix(prefix).is_some_and(is_asked))
    }

    fn files_run_by_recipes(&self, rules: &Testing) -> Vec<RelPath> {
        let mut files = Vec::new();
        for (manifest, pattern) in &rules.recipes {
            let Some(text) = self.read_manifest(manifest) else {
                continue;
            };
            for recipe in pattern
                .captures_iter(&text)
                .filter_map(|found| found.get(1))
            {
                files.extend(self.files_run_by_script(recipe.as_str()));
            }
        }
        // A recipe also runs the very program that is being fixed, so only what is named like a check counts.
        files.retain(|file| names::any_matches(&rules.recipe_checks, file.name()));
        files
    }

    fn read_manifest(&self, name: &str) -> Option<String> {
        self.read_file(&self.cwd.join(RelPath::parse(name.as_bytes())?.bytes()))
    }

    /// The text of a file of the project, with the changes.
    pub fn read_file(&self, path: &RelPath) -> Option<String> {
        let changed = self
            .changes
            .and_then(|(changes, blobs)| Some((changes.get(path)?, blobs)));
        let bytes = match changed {
            Some((change, blobs)) => blobs
                .text(Some(change.after.as_ref()?), MAX_CONFIG_BYTES)
                .ok()??,
            None => Tree::open(&self.contract.root)
                .ok()?
                .read(path, MAX_CONFIG_BYTES)
                .ok()?,
        };
        Some(String::from_utf8_lossy_owned(bytes))
    }

    /// The one plain command that `npm test` or its like stands for, and the words that hand further arguments on to it.
    pub(super) fn command_behind(&self, argv: &[String]) -> Option<(Vec<String>, &'a [String])> {
        let (program, args) = argv.split_first()?;
        let mut rules = self.profiles.all().map(|profile| &profile.testing);
        let separator =
            rules.find_map(|rules| rules.command_separators.get(program_name(program)))?;
        let folder = self.folder_named_by(args);
        let mut own_args = args.iter().take_while(|word| *word != "--");
        // Any other flag may have it run another package's command, or several.
        let is_known = |word: &String| {
            !word.starts_with('-')
                || word.ends_with("silent")
                || self.lists_program(|rules| &rules.folder_flags, word)
        };
        if !own_args.all(is_known) {
            return None;
        }
        let there = Self {
            cwd: folder.unwrap_or(self.cwd.clone()),
            ..self.clone()
        };
        let (manifest, key) = self
            .profiles
            .all()
            .find_map(|profile| profile.testing.commands.first_key_value())?;
        let json: Value = serde_json::from_str(&there.read_manifest(manifest)?).ok()?;
        let script = args.iter().find_map(|name| json[key][name].as_str())?;
        if script.contains([';', '&', '|', '<', '>', '`', '$', '\n', '#']) {
            return None;
        }
        Some((shlex::split(script)?, separator))
    }
}
