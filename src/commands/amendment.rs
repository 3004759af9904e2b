//! What `escrow apply` changes about the way in which a stored run is probed.

use crate::base::error::Failure;
use crate::base::path::{self, AnyPath, RelPath};
use crate::base::text;
use crate::contract::{Contract, HostPattern, Probe, Words};
use std::collections::BTreeSet;

/// Each list adds to the run's own.
#[derive(Default)]
pub struct Amendment {
    /// The first ones take the places of `replaced`.
    pub probes: Vec<Probe>,
    /// The numbers of the run's probes to take out, from 1.
    pub replaced: BTreeSet<usize>,
    pub setup: Vec<Vec<String>>,
    pub allow_hosts: Vec<HostPattern>,
    pub allow_private_hosts: Vec<HostPattern>,
    pub read: Vec<AnyPath>,
    pub reveal: Vec<RelPath>,
    pub scratch: Vec<RelPath>,
    pub env: Vec<String>,
    pub forward: Vec<u16>,
    pub no_new_failures: bool,
}

impl Amendment {
    /// The contract under which the run is probed now.
    pub fn applied_to(&self, stored: &Contract) -> Result<Contract, Failure> {
        let mut contract = Contract {
            agents: Vec::new(),
            ..stored.clone()
        };
        let mut new_probes = self.probes.iter().cloned();
        for &number in &self.replaced {
            let Some(old) = number
                .checked_sub(1)
                .and_then(|index| contract.probes.get_mut(index))
            else {
                let count = text::count(stored.probes.len(), "probe");
                return Err(Failure::usage(format!(
                    "--replace-probe {number}: the run has {count}, numbered from 1"
                )));
            };
            *old = new_probes.next().ok_or_else(|| {
                Failure::usage(
                    "each --replace-probe needs a --probe or --probe-argv to take its place",
                )
            })?;
        }
        contract.probes.extend(new_probes);
        contract
            .users_probes
            .extend(self.probes.iter().map(|probe| probe.argv.clone()));
        contract.setup.extend_from_slice(&self.setup);
        contract.allow_hosts.extend_from_slice(&self.allow_hosts);
        contract
            .allow_private_hosts
            .extend_from_slice(&self.allow_private_hosts);
        contract.read.extend_from_slice(&self.read);
        contract.env.extend_from_slice(&self.env);
        add_sorted(&mut contract.reveal, &self.reveal);
        add_sorted(&mut contract.scratch, &self.scratch);
        add_sorted(&mut contract.forward, &self.forward);
        contract.no_new_failures |= self.no_new_failures;
        contract.check_values()?;
        if !self.reveal.is_empty() || !self.scratch.is_empty() {
            contract.check_paths()?;
        }
        Ok(contract)
    }

    pub fn replaced_in(&self, stored: &Contract) -> Vec<Vec<String>> {
        let numbered = (1..).zip(&stored.probes);
        let replaced = numbered.filter(|(number, _)| self.replaced.contains(number));
        replaced.map(|(_, probe)| probe.argv.clone()).collect()
    }

    /// The flags that say the same, for someone who stands in `cwd`. A variable's value may be a secret, and is left out.
    pub fn flags(&self, cwd: &RelPath) -> Vec<String> {
        let word = |value: &str| text::word(value.as_bytes());
        let mut flags = Vec::new();
        flags.extend(
            self.replaced
                .iter()
                .map(|number| format!("--replace-probe {number}")),
        );
        for probe in &self.probes {
            let line = text::command(&probe.argv);
            flags.push(match line.parse::<Words>() {
                Ok(_) => format!("--probe {}", word(&line)),
                Err(_) => format!(
                    "--probe-argv {}",
                    word(&serde_json::Value::from(&probe.argv[..]).to_string())
                ),
            });
        }
        flags.extend(
            self.setup
                .iter()
                .map(|argv| format!("--setup {}", word(&text::command(argv)))),
        );
        flags.extend(
            self.allow_hosts
                .iter()
                .map(|host| format!("--allow-host {}", word(&host.to_string()))),
        );
        flags.extend(
            self.allow_private_hosts
                .iter()
                .map(|host| format!("--allow-private-host {host}")),
        );
        flags.extend(
            self.read
                .iter()
                .map(|path| format!("--read {}", text::word(path::bytes(path)))),
        );
        flags.extend(
            self.reveal
                .iter()
                .map(|path| format!("--reveal {}", path.word_from(cwd))),
        );
        flags.extend(
            self.scratch
                .iter()
                .map(|path| format!("--scratch {}", path.word_from(cwd))),
        );
        flags.extend(self.env.iter().map(|entry| match entry.split_once('=') {
            Some((name, _)) => format!("--env {}=VALUE", word(name)),
            None => format!("--env {}", word(entry)),
        }));
        flags.extend(self.forward.iter().map(|port| format!("--forward {port}")));
        flags.extend(self.no_new_failures.then(|| "--no-new-failures".to_owned()));
        flags
    }
}

fn add_sorted<T: Ord + Clone>(list: &mut Vec<T>, more: &[T]) {
    list.extend_from_slice(more);
    list.sort();
    list.dedup();
}
