//! The whole of a run. The command line and the MCP server both call it.
//!
//! ```text
//! contract ─┐                   ┌─ agent ───────────► seal ─► probes ─► verdict ─► merge ─► receipt
//! profiles ─┼─► survey ─► plan ─┤                                          ▲
//!           ┘                   └─ probes on the untouched project ────────┘
//! ```

use crate::base::stop::Stop;
use crate::merge::{Direction, Merge};
use crate::model::PathNote;
use crate::model::Verdict;
use crate::model::{FORMAT, RunState};
use crate::receipt::Receipt;
use crate::run::context::{RunContext, RunInputs};
use crate::run::lane::Race;
use crate::run::record::Record;
use crate::run::user_changes;
use crate::store::{HistoryLine, Run, WorkFolder};
use anyhow::{Context, Result};

pub fn run(setting: RunInputs, work: &WorkFolder, stop: &Stop) -> Result<Receipt> {
    let RunInputs {
        contract,
        profiles,
        store,
        ..
    } = setting;
    let stop = &stop.child(Some(contract.timeout().0))?;
    let run = Run::begin(work, &contract.root)?;

    // Survey and plan.
    RunContext::with(setting, work, &run, |stage| {
        // Agent, seal, probes and verdict in each lane. Beside them: the untouched project, and the user's own changes.
        let race = Race::new(stage, stop)?;
        let (raced, bystanders) = std::thread::scope(|beside| {
            beside.spawn(|| race.before().is_ok());
            beside.spawn(|| stage.meanwhile());
            let bystanders = user_changes::watch(stage, stop, beside);
            (race.run(), bystanders.finish())
        });
        let (mut lanes, chosen) = raced?;
        bystanders.report(stage, stop, &mut lanes, chosen, &race)?;

        // The run is stored before the project is touched.
        let record = Record {
            format: FORMAT,
            contract: contract.clone(),
            lanes,
        };
        let (status, lane) = (record.first_status(chosen), record.lane(chosen)?);
        run.publish(store, &record, &status)?;
        let mut receipt = lane.receipt.clone();
        receipt.settle(status.state);
        let is_held = receipt.verdict != Verdict::Verified || contract.hold;
        if is_held || record.lanes.len() > 1 {
            run.sync(record.lanes.iter().map(|lane| &lane.changes))?;
        }
        if is_held {
            return Ok(receipt);
        }

        // Merge.
        let merged = |owners| HistoryLine {
            state: RunState::Merged,
            owners,
            ..status.clone()
        };
        let merge = Merge {
            store,
            run: &run,
            root: &contract.root,
            changes: &lane.changes,
            profiles,
        };
        let conflicts = merge
            .run(Direction::Apply, merged)
            .with_context(|| format!("run {} is verified and kept, but not merged", run.id()))?;
        stage.progress.detail("merged");
        if conflicts.is_empty() {
            receipt.settle(RunState::Merged);
        } else {
            receipt.conflicts = conflicts.into_iter().map(PathNote::from).collect();
            receipt.conclude();
            run.append(&HistoryLine {
                verdict: receipt.verdict,
                receipt: Some(run.add_receipt(&receipt)?),
                ..status
            })?;
        }
        Ok(receipt)
    })
}
