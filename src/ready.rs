//! From a draft to all that a preview or a run starts from.

use crate::contract::{Contract, Draft, Purpose};
use crate::profile::Profiles;
use crate::progress::Progress;
use crate::receipt::preview::Preview;
use crate::stage::Setting;
use crate::store::Store;
use crate::{agent, merge};
use anyhow::Result;

pub struct Ready {
    pub contract: Contract,
    pub profiles: Profiles,
    pub store: Store,
}

impl Ready {
    pub fn new(draft: Draft, purpose: Purpose) -> Result<Self> {
        let mut contract = Contract::new(draft, purpose)?;
        let (profiles, store) =
            (Profiles::load()?, Store::locate()?);
        // A preview goes ahead without an agent, and says so.
        let may_lack_agent = purpose == Purpose::Preview && contract.agents.is_empty();
        agent::choose(&mut contract, &profiles)
            .or_else(|failure| if may_lack_agent { Ok(()) } else { Err(failure) })?;
        contract.check_state(store.path())?;
        merge::recover(&store, Some(&contract.root))?;
        Ok(Self { contract, profiles, store })
    }

    pub fn preview(&self) -> Result<Preview> {
        Preview::new(&self.contract, &self.profiles, &self.store)
    }

    pub fn setting<'a>(&'a self, progress: &'a dyn Progress) -> Setting<'a> {
        Setting { contract: &self.contract, profiles: &self.profiles, store: &self.store, progress }
    }
}
