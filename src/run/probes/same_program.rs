//! Checks that each possible shim leads to the same program inside as outside.
//!
//! Each is asked for its `--version` twice, and what it executes is traced: once as a probe, and once in a sandbox that
//! reads the whole host with the user's variables.

use crate::base::path::{self, AnyPath};
use crate::base::stop::Stop;
use crate::base::{file, parallel};
use crate::model::{Obstacle, PathUse, ProbeOutcome, ProbeReason, Trace};
use crate::plan::Plan;
use crate::run::context::RunContext;
use crate::run::obstacles::ObstacleFinder;
use crate::run::repository::Viewer;
use crate::sandbox::{Exit, Input};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: usize = 4096;

/// The shims that do not, or may not, lead to the same program.
#[derive(Default)]
pub struct ProgramCheck(BTreeMap<PathBuf, Doubt>);

struct Doubt {
    /// The indexes of the probes that are sure to run the shim.
    probes: Vec<usize>,
    /// The outcome of a probe that runs it. `None` if escrow cannot tell what it leads to.
    skipped: Option<ProbeOutcome>,
}

/// What a program did when it was asked for its version.
struct Answer {
    has_succeeded: bool,
    output: Vec<u8>,
    /// By their paths on the host, with the links in their folders resolved.
    executed: Vec<PathBuf>,
    trace: Trace,
}

enum Comparison {
    Same,
    Unsure,
    /// This is what runs outside.
    Differs(PathBuf),
}

impl ProgramCheck {
    pub fn run(context: &RunContext<'_>, stop: &Stop) -> Result<Self> {
        let shims: Vec<_> = context.survey.tools.possible_shims.iter().collect();
        let check =
            |(shim, probes): &(&PathBuf, &Vec<usize>)| doubt_about(context, shim, probes, stop);
        let mut doubts = BTreeMap::new();
        for ((shim, _), doubt) in
            shims
                .iter()
                .zip(parallel::in_turns(&shims, parallel::cores(), check))
        {
            doubts.extend(doubt?.map(|doubt| (shim.to_path_buf(), doubt)));
        }
        Ok(Self(doubts))
    }

    pub fn any_differs(&self) -> bool {
        self.0.values().any(|doubt| doubt.skipped.is_some())
    }

    pub fn skip_for_probe(&self, index: usize) -> Option<ProbeOutcome> {
        let used = self
            .0
            .values()
            .filter(|doubt| doubt.probes.contains(&index));
        used.filter_map(|doubt| doubt.skipped.clone()).next()
    }

    /// The outcome of a probe that was seen to execute a shim that differs.
    pub fn skip_for_any_in(&self, trace: &Trace) -> Option<ProbeOutcome> {
        let mut executed = trace.paths_with(PathUse::Executed);
        executed.find_map(|program| self.0.get(&**program)?.skipped.clone())
    }

    /// The shims that this probe may run, and of which escrow cannot tell what they lead to.
    pub fn unsure_for(&self, index: usize) -> Vec<AnyPath> {
        let may_run = |doubt: &Doubt| doubt.probes.is_empty() || doubt.probes.contains(&index);
        let unsure = self
            .0
            .iter()
            .filter(|(_, doubt)| doubt.skipped.is_none() && may_run(doubt));
        unsure.map(|(shim, _)| shim.into()).collect()
    }
}

fn doubt_about(
    context: &RunContext<'_>,
    shim: &Path,
    probes: &[usize],
    stop: &Stop,
) -> Result<Option<Doubt>> {
    let mut doubt = Doubt {
        probes: probes.to_vec(),
        skipped: None,
    };
    let (Some(inside), Some(outside)) = ask_both(context, shim, stop)? else {
        return Ok(Some(doubt));
    };
    match compare(context, shim, &inside, &outside) {
        Comparison::Same => return Ok(None),
        Comparison::Unsure => {}
        Comparison::Differs(program) => {
            let reason = ProbeReason::OtherProgram {
                shim: shim.into(),
                outside: (!context.contract.untrusted).then(|| (&program).into()),
            };
            doubt.skipped = Some(ProbeOutcome {
                obstacles: obstacles(context, &inside, &outside, &program),
                ..ProbeOutcome::skipped(reason)
            });
        }
    }
    Ok(Some(doubt))
}

fn ask_both(
    context: &RunContext<'_>,
    shim: &Path,
    stop: &Stop,
) -> Result<(Option<Answer>, Option<Answer>)> {
    let RunContext {
        contract,
        survey,
        layout,
        ..
    } = context;
    let argv = [shim.to_string_lossy().into_owned(), "--version".to_owned()];
    let host = survey.whole_host(context.system, &contract.root);
    let variables = survey.users_variables(contract.cwd.under(&contract.root));
    std::thread::scope(|threads| {
        let outside =
            threads.spawn(|| ask(context, layout.wide_plan(&host, variables, &argv), stop));
        let layers = context.plain_layers(Viewer::Probes, stop)?;
        let plan = layout.traced_plan(&layers, &argv);
        context.layers.make_uppers(&plan, &layers, |_| Ok(()))?;
        Ok((ask(context, plan, stop), parallel::join(outside)))
    })
}

/// `None` if it could not be traced to its end.
fn ask(context: &RunContext<'_>, mut plan: Plan, stop: &Stop) -> Option<Answer> {
    plan.command.drops_errors = true;
    let shim = AnyPath::from(&plan.command.argv[0]);
    let mut output = Vec::new();
    let mut keep = |bytes: &[u8]| output.extend(bytes.iter().take(MAX_OUTPUT_BYTES - output.len()));
    let running = context
        .executor
        .sandboxes
        .start(plan, Input::Nothing)
        .ok()?;
    let ended = running
        .wait(&stop.child(Some(PATIENCE)).ok()?, &mut keep)
        .ok()?;
    let trace = ended.trace.filter(|_| ended.stopped.is_none())?;
    // A venv's python is a link, and is another program than the one that it leads to.
    let on_host = |program: &AnyPath| {
        let program = context.survey.tools.home_map.outside(program);
        Some(path::real(program.parent()?)?.join(program.file_name()?))
    };
    Some(Answer {
        has_succeeded: ended.exit == Exit::Code(0),
        output,
        executed: trace
            .paths_with(PathUse::Executed)
            .filter(|program| **program != shim)
            .filter_map(on_host)
            .collect(),
        trace,
    })
}

fn compare(context: &RunContext<'_>, shim: &Path, inside: &Answer, outside: &Answer) -> Comparison {
    if let Some(target) = outside.namesake_of(shim) {
        return if inside.namesake_of(shim) == Some(target) {
            Comparison::Same
        } else {
            Comparison::Differs(target.clone())
        };
    }
    let is_missed = |program: &&PathBuf| {
        !context.system.visible.covers(program) && !inside.executed.contains(program)
    };
    if let Some(missed) = outside.executed.iter().rfind(is_missed) {
        return Comparison::Differs(missed.clone());
    }
    let is_script = file::head_of_regular(shim, 2).is_ok_and(|start| start == b"#!");
    let is_lone_binary = !is_script
        && !shim.is_symlink()
        && inside.executed.is_empty()
        && outside.executed.is_empty();
    // If it fails inside alone, so will the probe, and the second look explains that.
    let fails_aloud = outside.has_succeeded && !inside.has_succeeded;
    let answers_alike =
        inside.output == outside.output && (outside.has_succeeded || is_lone_binary);
    if fails_aloud || answers_alike {
        Comparison::Same
    } else {
        Comparison::Unsure
    }
}

impl Answer {
    /// The last program that it executed under the name of `shim`, whatever the version in that name.
    fn namesake_of(&self, shim: &Path) -> Option<&PathBuf> {
        let stem = |program: &Path| {
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-')
                .to_owned()
        };
        self.executed
            .iter()
            .rfind(|program| stem(program) == stem(shim))
    }
}

/// What the shim found outside, on its way to `program`, and did not find inside.
fn obstacles(
    context: &RunContext<'_>,
    inside: &Answer,
    outside: &Answer,
    program: &Path,
) -> Vec<Obstacle> {
    let is_last = |(path, used): &(AnyPath, PathUse)| {
        *used == PathUse::Executed && path.file_name() == program.file_name()
    };
    let paths = &outside.trace.paths;
    let on_the_way = &paths[..paths
        .iter()
        .rposition(is_last)
        .map_or(paths.len(), |last| last + 1)];
    ObstacleFinder::new(context, "").of_shim(&inside.trace, on_the_way, program)
}
