//! Finds the test runner that a probe starts, where arguments that are added to the probe reach it.

use super::executed::{CommandReader, program_name};
use crate::base::names::{self, NamePattern};
use crate::base::path::RelPath;
use crate::profile::{Runner, Selection, fill};

const DASHES: &str = "--";
const GLOB_SYNTAX: [char; 9] = ['*', '?', '[', ']', '{', '}', '(', ')', '\\'];

pub struct Invocation<'a> {
    pub runner: &'a Runner,
    argv: Vec<String>,
    /// What the runner's own command line is, if the probe is a package manager's.
    behind: Option<(Vec<String>, &'a [String])>,
}

impl<'a> Invocation<'a> {
    pub fn find(commands: &CommandReader<'a>, argv: &[String]) -> Option<Self> {
        let behind = commands.command_behind(commands.without_wrappers(argv));
        let words = commands.without_wrappers(behind.as_ref().map_or(argv, |(words, _)| words));
        let runners = || commands.profiles.every(|profile| &profile.testing.runner);
        let is_its_command = |runner: &&Runner| {
            runner
                .commands
                .iter()
                .any(|command| is_command(command, words))
        };
        let runner = runners().find(is_its_command).or_else(|| {
            // Only the script itself may follow the interpreter, or the arguments would go to something else.
            let script = commands.executed_files(words).pop().filter(|script| {
                words.len() <= 3
                    && words
                        .last()
                        .is_some_and(|word| word.as_bytes().ends_with(script.name()))
            })?;
            let text = commands.read_file(&script)?;
            runners().find(|runner| {
                runner
                    .if_script_holds
                    .as_ref()
                    .is_some_and(|held| text.contains(held))
            })
        })?;
        Some(Self {
            runner,
            argv: argv.to_vec(),
            behind,
        })
    }

    /// The probe, with the arguments that make the runner name each test, and then `more`.
    pub fn argv(&self, more: &[String]) -> Vec<String> {
        let script = self.behind.iter().flat_map(|(words, _)| words);
        let mut words = self.argv.iter().chain(script);
        let is_in_the_way =
            words.any(|word| names::any_matches(&self.runner.unless_words, word.as_bytes()));
        let own = if is_in_the_way {
            &[]
        } else {
            &self.runner.args[..]
        };
        let mut argv = self.argv.clone();
        let dashes = argv.iter().position(|word| word == DASHES);
        match &self.behind {
            Some(_) if own.is_empty() && more.is_empty() => {}
            Some((_, separator)) => {
                argv.extend(separator.iter().filter(|_| dashes.is_none()).cloned());
                argv.extend([own, more].concat());
            }
            None if more.first().is_some_and(|word| word == DASHES) => {
                let at = dashes.unwrap_or(argv.len());
                argv.splice(at..at, own.to_vec());
                argv.extend_from_slice(&more[usize::from(dashes.is_some())..]);
            }
            None => {
                let at = dashes.unwrap_or(argv.len());
                argv.splice(at..at, [own, more].concat());
            }
        }
        argv
    }

    /// Like `argv`, but narrowed to the tests with these short `names`, which are in `files`. `None` if it cannot be.
    pub fn narrowed(
        &self,
        names: &[&str],
        files: &[String],
        more: &[String],
    ) -> Option<Vec<String>> {
        let select = self.runner.select.as_ref()?;
        if select.by_file {
            return self.with_only(files);
        }
        let mut arguments = arguments_for(select, names)?;
        arguments.extend_from_slice(more);
        Some(self.argv(&arguments))
    }

    /// Like `argv`, but narrowed to the tests in `files`, for a probe that starts in `cwd`. `None` if it cannot be.
    pub fn narrowed_to_files(&self, files: &[RelPath], cwd: &RelPath) -> Option<Vec<String>> {
        let select = self.runner.select_files.as_ref()?;
        if files.is_empty() || !files.iter().all(|file| select.files.matches(file)) {
            return None;
        }
        let files: Vec<_> = files.iter().map(|file| file.spelled_from(cwd)).collect();
        if select.by_file {
            return self.with_only(&files);
        }
        let paths: Vec<_> = files.iter().map(|file| format!("./{file}")).collect();
        let names: Vec<_> = paths.iter().map(String::as_str).collect();
        Some(self.argv(&arguments_for(select, &names)?))
    }

    /// Puts `files` in place of the files and patterns that the command ends in.
    fn with_only(&self, files: &[String]) -> Option<Vec<String>> {
        // What a package's script names cannot be taken away.
        let script_names_files = self
            .behind
            .as_ref()
            .is_some_and(|(words, _)| self.ends_in_file(words));
        let may_be_pattern = |file: &String| file.contains(GLOB_SYNTAX);
        if script_names_files || files.is_empty() || files.iter().any(may_be_pattern) {
            return None;
        }
        let mut argv = self.argv.clone();
        while self.behind.is_none() && self.ends_in_file(&argv) {
            argv.pop();
        }
        let shorter = Self {
            runner: self.runner,
            argv,
            behind: self.behind.clone(),
        };
        // With the dot, no name can pass for a flag.
        let files: Vec<_> = files.iter().map(|file| format!("./{file}")).collect();
        Some(shorter.argv(&files))
    }

    /// Whether the last word is neither a flag nor, perhaps, a flag's value.
    fn ends_in_file(&self, words: &[String]) -> bool {
        let [.., before, last] = words else {
            return false;
        };
        let is_of_command =
            names::any_matches(self.runner.commands.iter().flatten(), before.as_bytes());
        let may_take_value = before.starts_with('-') && !before.contains('=') && !is_of_command;
        !last.starts_with('-') && !may_take_value
    }
}

impl CommandReader<'_> {
    /// Like `Invocation::argv`, for any probe. One that starts no known runner stays as it is.
    pub fn reporting_argv(&self, argv: &[String], more: &[String]) -> Vec<String> {
        match Invocation::find(self, argv) {
            Some(invocation) => invocation.argv(more),
            None => argv.to_vec(),
        }
    }
}

/// The arguments that run only the tests with these short names. `None` if the runner has none for one of them.
fn arguments_for(select: &Selection, names: &[&str]) -> Option<Vec<String>> {
    let mut spelled = Vec::new();
    for &name in names {
        let part = match &select.name {
            Some(pattern) => &name[pattern.captures(name.as_bytes())?.get(1)?.range()],
            None => name,
        };
        spelled.push(if select.is_pattern {
            escape(part)
        } else {
            part.to_owned()
        });
    }
    spelled.sort();
    spelled.dedup();
    let mut args = Vec::from_iter(select.after_dashes.then(|| DASHES.to_owned()));
    let joined = spelled.join(&select.separator);
    args.extend(
        select
            .args
            .iter()
            .map(|word| fill(word, &[("names", &joined)])),
    );
    for name in &spelled {
        args.extend(select.each.iter().map(|word| fill(word, &[("name", name)])));
    }
    Some(args)
}

fn is_command(command: &[NamePattern], words: &[String]) -> bool {
    let (Some((program, wanted)), Some((first, rest))) =
        (command.split_first(), words.split_first())
    else {
        return false;
    };
    let mut rest = rest.iter().take_while(|word| *word != DASHES);
    program.matches(program_name(first).as_bytes())
        && wanted
            .iter()
            .all(|pattern| rest.any(|word| pattern.matches(word.as_bytes())))
}

/// For JavaScript's regular expressions. A dot stands for a dash too, so that no name can pass for a flag.
fn escape(name: &str) -> String {
    name.replace(|c: char| c.is_ascii_punctuation(), ".")
}
