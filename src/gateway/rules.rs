//! What one sandbox may reach, and the ports at which it finds that.

use super::{LaterGrants, Model, Published};
use crate::contract::HostPattern;
use crate::plan::Plan;
use std::sync::Arc;

const FIRST_OWN_PORT: u16 = 47100;
/// Without this variable, Node's own `fetch` and `http` ignore the proxy.
pub const NODE_PROXY_SWITCH: &str = "NODE_USE_ENV_PROXY";

#[derive(Default)]
pub struct Rules {
    pub hosts: Vec<HostPattern>,
    /// These are allowed too, and may have a private address.
    pub private_hosts: Vec<HostPattern>,
    /// The ports that lead to the same port on the host's loopback.
    pub forward: Vec<u16>,
    pub model: Option<Arc<Model>>,
    /// Whether there is a proxy even with no host allowed, so that the receipt can say what was refused.
    pub names_refusals: bool,
    pub published: Arc<Published>,
    /// Set if the user can allow more while this sandbox runs.
    pub later: Option<Arc<LaterGrants>>,
    /// The command that allows more, which a refusal names.
    pub allow_command: Option<String>,
}

impl Rules {
    /// Adds the ports to listen on, and points the command's proxy variables at the gateway.
    pub fn wire(&self, plan: &mut Plan) {
        let own = OwnPorts::avoiding(&self.forward);
        plan.ports.extend(&self.forward);
        if self.model.is_some() {
            plan.ports.push(own.model);
        }
        let allows_hosts = !self.hosts.is_empty() || !self.private_hosts.is_empty();
        if allows_hosts || self.names_refusals {
            plan.ports.push(own.proxy);
            set_proxy_variables(plan, &loopback_url(own.proxy));
        }
        // The switch more than doubles the time that Node takes to start. An agent with no host does without it.
        let is_agent = self.later.is_some();
        if allows_hosts || (self.names_refusals && !is_agent) {
            plan.command
                .env
                .insert(NODE_PROXY_SWITCH.into(), "1".into());
        }
    }

    pub fn needs_gateway(&self, plan: &Plan) -> bool {
        !plan.ports.is_empty() || !self.published.0.is_empty()
    }

    pub(super) fn forwards(&self, port: u16) -> bool {
        self.forward.contains(&port)
            || self
                .later
                .as_ref()
                .is_some_and(|later| later.ports().contains(&port))
    }

    /// The model, if `port` is where the sandbox finds it.
    pub(super) fn model_at(&self, port: u16) -> Option<&Arc<Model>> {
        let model_port = OwnPorts::avoiding(&self.forward).model;
        self.model.as_ref().filter(|_| port == model_port)
    }
}

fn set_proxy_variables(plan: &mut Plan, proxy_url: &str) {
    let env = &mut plan.command.env;
    let variables = [
        ("HTTPS_PROXY", proxy_url),
        ("HTTP_PROXY", proxy_url),
        ("NO_PROXY", "localhost,127.0.0.1,::1"),
    ];
    for (name, value) in variables {
        // Some programs read only the upper-case name, and some only the lower-case one.
        env.insert(name.to_owned(), value.to_owned());
        env.insert(name.to_lowercase(), value.to_owned());
    }
}

/// Where an agent finds its model.
pub fn model_url(forward: &[u16]) -> String {
    loopback_url(OwnPorts::avoiding(forward).model)
}

fn loopback_url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

/// The two ports inside a sandbox that the gateway takes for itself.
struct OwnPorts {
    model: u16,
    proxy: u16,
}

impl OwnPorts {
    fn avoiding(forwarded: &[u16]) -> Self {
        let mut free = (FIRST_OWN_PORT..).filter(|port| !forwarded.contains(port));
        Self {
            model: free.next().unwrap_or_default(),
            proxy: free.next().unwrap_or_default(),
        }
    }
}
