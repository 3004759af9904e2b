//! Reads the receipt of a stored run.

use crate::model::ChangeSet;
use crate::receipt::{Receipt, html};
use crate::run::record::Record;
use crate::store::Run;
use anyhow::Result;

pub struct StoredReceipt<'a> {
    pub receipt: Receipt,
    run: &'a Run,
    record: Record,
    lane: usize,
}

impl<'a> StoredReceipt<'a> {
    /// Without a `lane`, it reads the one that was chosen or last applied.
    pub fn load(run: &'a Run, lane: Option<usize>) -> Result<Self> {
        let (record, status) = Record::load(run)?;
        let lane = lane.unwrap_or(status.lane);
        Ok(Self {
            receipt: record.receipt(run, &status, lane)?,
            run,
            record,
            lane,
        })
    }

    pub fn has_holdout(&self) -> bool {
        !self.record.contract.holdout.is_empty()
    }

    /// The receipt and the diff as one page. A diff that holds a credential is left out.
    pub fn to_html(&self) -> Result<String> {
        let lane = self.record.lane(self.lane)?;
        let changes = if lane.check_shareable().is_ok() {
            lane.patch()
        } else {
            ChangeSet::default()
        };
        html::render(&self.receipt, &changes, &self.run.blobs()?)
    }
}
