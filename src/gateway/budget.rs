//! The tokens that all the lanes of a run may use together.

use crate::base::stop::{Reason, Stop};
use std::sync::atomic::{AtomicU64, Ordering};

/// The upstream reports the counts. This cap keeps an absurd one from wrapping the sum around to zero.
const MAX_TOKENS_AT_ONCE: u64 = u32::MAX as u64;

pub struct TokenBudget {
    limit: Option<u64>,
    used: AtomicU64,
    stop: Stop,
}

impl TokenBudget {
    pub fn new(limit: Option<u64>, stop: Stop) -> Self {
        Self {
            limit,
            used: AtomicU64::new(0),
            stop,
        }
    }

    pub(super) fn spend(&self, tokens: u64) {
        let tokens = tokens.min(MAX_TOKENS_AT_ONCE);
        self.used.fetch_add(tokens, Ordering::Relaxed);
    }

    /// Stops the agents if there is a budget, since it could not be kept.
    pub(super) fn give_up_measuring(&self, host: &str) {
        if self.limit.is_some() {
            let why =
                format!("{host} reports no counts of tokens, so --max-tokens cannot be measured");
            self.stop.fire(Reason::Limit(why));
        }
    }

    /// Stops the agents if the budget is used up. It is asked before each request, so an answer in flight is finished.
    pub fn is_spent(&self) -> bool {
        let Some(limit) = self.limit else {
            return false;
        };
        if self.used.load(Ordering::Relaxed) < limit {
            return false;
        }
        let why = format!("the run used its budget of {limit} tokens");
        self.stop.fire(Reason::Limit(why));
        true
    }
}
