//! Refuses a profile that parses, but could never do what it says.

use super::{AgentProfile, Profile, Profiles, Provider, Runner, byte_pattern};
use crate::base::error::Failure;
use crate::base::names::NamePattern;
use crate::base::path::{self, RelPath};
use hyper::header::HeaderName;

const PLACEHOLDERS: [&str; 11] = [
    "prompt",
    "model",
    "model-args",
    "prompt-args",
    "resume-args",
    "agent-args",
    "url",
    "key",
    "home",
    "root-json",
    "env-json",
];
const BYTE_ORDER_MARK: char = '\u{feff}';

impl Profile {
    pub(super) fn check(&self) -> Result<(), Failure> {
        if self
            .text
            .trim_start_matches(BYTE_ORDER_MARK)
            .trim()
            .is_empty()
        {
            return Err(self.bad_value("", "the profile is empty"));
        }
        for name in self.name_lists().into_iter().flatten() {
            if name.is_empty() || name.contains('/') {
                return Err(self.bad_value(name, "this takes a name, and no path"));
            }
        }
        for path in &self.protected {
            if RelPath::parse(path.as_bytes()).is_none() {
                return Err(self.bad_value(path, "this takes a relative path"));
            }
        }
        for template in &self.editor_copies {
            if !template.contains("{name}") || template.contains(['/', '\0']) {
                return Err(self.bad_value(template, "this takes a name with {name} in it"));
            }
        }
        self.check_lazy_patterns()?;
        if let Some(agent) = &self.agent {
            self.check_agent(agent)?;
        }
        if let Some(provider) = &self.provider {
            self.check_provider(provider)?;
        }
        self.check_headers()
    }

    /// Checks that each route of this profile's agent leads to a provider among `profiles`.
    pub(super) fn check_routes(&self, profiles: &Profiles) -> Result<(), Failure> {
        for route in self.agent.iter().flat_map(|agent| &agent.routes) {
            let target = profiles.named(&route.provider);
            if target.is_none_or(|profile| profile.provider.is_none()) {
                return Err(self.bad_value(&route.provider, "there is no provider of this name"));
            }
        }
        for name in self.provider.iter().flat_map(|provider| &provider.dialects) {
            if profiles.dialect(name).is_none() {
                return Err(self.bad_value(name, "there is no dialect of this name"));
            }
        }
        Ok(())
    }

    /// The lists that are matched against single names, so that a path in one would never match.
    fn name_lists(&self) -> Vec<&Vec<NamePattern>> {
        let mut lists = vec![
            &self.manifests,
            &self.sources,
            &self.programs,
            &self.dependencies,
            &self.builds,
            &self.caches,
            &self.dependency_markers,
            &self.build_markers,
            &self.ignored.products,
            &self.ignored.code,
            &self.ignored.code_folders,
            &self.ignored.not_code,
        ];
        for secret in &self.secrets {
            lists.extend([&secret.names, &secret.except, &secret.except_in]);
        }
        lists
    }

    /// These patterns are compiled only when they are needed, which is too late for an error.
    fn check_lazy_patterns(&self) -> Result<(), Failure> {
        let scan = &self.scan;
        let lists = [
            &scan.keys,
            &scan.names,
            &scan.in_code,
            &scan.in_settings,
            &scan.placeholders,
            &scan.plain_words,
        ];
        let of_runners = self.testing.runner.iter().flat_map(Runner::patterns);
        let of_suspects = self.testing.suspect.iter().map(|suspect| &suspect.pattern);
        let lazy = of_runners
            .chain(of_suspects)
            .chain(&self.testing.line_prefix)
            .map(|pattern| &pattern.text);
        for pattern in lists.into_iter().flatten().chain(lazy) {
            if let Err(error) = byte_pattern(&pattern.replace("{name}", "name")) {
                return Err(
                    self.bad_value(pattern, &format!("this is no regular expression ({error})"))
                );
            }
        }
        Ok(())
    }

    fn check_agent(&self, agent: &AgentProfile) -> Result<(), Failure> {
        if agent.program.trim().is_empty() {
            return Err(self.bad_value(&agent.program, "the program is empty"));
        }
        let lists = [
            &agent.args,
            &agent.interactive_args,
            &agent.model_args,
            &agent.prompt_args,
            &agent.resume_args,
        ];
        for word in lists.into_iter().flatten() {
            if is_unknown_placeholder(word, agent) {
                return Err(self.bad_value(word, "there is no such placeholder"));
            }
        }
        Ok(())
    }

    fn check_provider(&self, provider: &Provider) -> Result<(), Failure> {
        let url = &provider.url;
        if !["https://", "http://", "${"]
            .iter()
            .any(|start| url.starts_with(start))
        {
            return Err(self.bad_value(url, "this takes an http or https URL"));
        }
        for endpoint in &provider.endpoints {
            if !endpoint.contains(" /") {
                let why = "this takes a method and a path, as in POST /v1/chat";
                return Err(self.bad_value(endpoint, why));
            }
        }
        Ok(())
    }

    fn check_headers(&self) -> Result<(), Failure> {
        let routes = self.agent.iter().flat_map(|agent| &agent.routes);
        let of_routes = routes.flat_map(|route| &route.credentials);
        let of_provider = self
            .provider
            .iter()
            .flat_map(|provider| &provider.credentials);
        for credential in of_routes.chain(of_provider) {
            if credential.header.parse::<HeaderName>().is_err() {
                return Err(self.bad_value(&credential.header, "this takes the name of a header"));
            }
        }
        Ok(())
    }

    /// An error that names the first line on which `value` stands in quotes.
    fn bad_value(&self, value: &str, why: &str) -> Failure {
        let origin = match &self.file {
            Some(file) => path::shown(file),
            None => self.name.clone(),
        };
        let spellings = [format!("\"{value}\""), format!("'{value}'")];
        let holds_value = |line: &str| spellings.iter().any(|quoted| line.contains(quoted));
        let line = self.text.lines().position(holds_value).unwrap_or(0) + 1;
        Failure::usage(format!("{origin}, line {line}: {why}: {value:?}"))
    }
}

/// Whether `word` is spelled like a placeholder and is none. Other words in braces, such as JSON, are plain arguments.
fn is_unknown_placeholder(word: &str, agent: &AgentProfile) -> bool {
    let Some(name) = word
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'))
    else {
        return false;
    };
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    is_name && !PLACEHOLDERS.contains(&name) && !agent.provider_tools.contains_key(name)
}
