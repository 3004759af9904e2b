//! The plans of sandboxes whose calls are traced. No verdict rests on how their commands end.

use super::{Layers, Layout, Plan, Tracing, View, Watch, host};
use crate::base::path::AnyPath;
use crate::survey::Visible;
use std::collections::BTreeMap;

impl Layout<'_> {
    /// A writable probe, so that the command gets as far as it would outside.
    pub fn traced_plan(&self, layers: &Layers, argv: &[String]) -> Plan {
        let tracing = Tracing {
            read_only: self.watch_of(View::Probe, layers),
            ..self.tracing()
        };
        Plan {
            watch: Some(self.watch_of(View::WritableProbe, layers)),
            tracing: Some(tracing),
            ..self.plan(View::WritableProbe, layers, argv)
        }
    }

    /// A sandbox that reads `host` with the variables `env`, as a shell outside would. It can neither write to any of
    /// that nor open a socket.
    pub fn wide_plan(
        &self,
        host: &Visible,
        env: BTreeMap<String, String>,
        argv: &[String],
    ) -> Plan {
        let probe = self.plan(View::Probe, &Layers::default(), argv);
        let mut plan = Plan {
            mounts: host::beyond_system(host, self.system),
            writable: ["/tmp", "/dev"].map(AnyPath::from).into(),
            watch: Some(Watch {
                root: self.contract.root.clone(),
                ..Watch::default()
            }),
            tracing: Some(Tracing {
                is_wide: true,
                ..self.tracing()
            }),
            command: probe.command,
            ..Plan::default()
        };
        plan.command.env = env;
        plan
    }

    fn tracing(&self) -> Tracing {
        let mut unnoted: Vec<_> = self
            .system
            .visible
            .paths
            .iter()
            .map(AnyPath::from)
            .collect();
        unnoted.push("/proc".into());
        // The project or the home folder may lie in a system folder.
        unnoted.retain(|folder| {
            !self.contract.root.starts_with(&**folder) && !self.system.home.starts_with(&**folder)
        });
        Tracing {
            unnoted,
            ..Tracing::default()
        }
    }
}
