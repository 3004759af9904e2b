//! Refuses a profile that parses, but could never do what it says.

use super::{Profile, Profiles};
use crate::base::error::Failure;
use crate::base::path;

const PLACEHOLDERS: [&str; 5] = ["prompt", "model", "model-args", "url", "key"];

impl Profile {
    /// Fails at the first of `values` that is not fine, naming the line on which it stands.
    fn require<'a, T: AsRef<str> + 'a>(
        &self,
        values: impl IntoIterator<Item = &'a T>,
        is_fine: impl Fn(&str) -> bool,
        why: &str,
    ) -> Result<(), Failure> {
        let Some(value) = values
            .into_iter()
            .map(T::as_ref)
            .find(|value| !is_fine(value))
        else {
            return Ok(());
        };
        let is_it = |line: &str| {
            line.contains(&format!("\"{value}\"")) || line.contains(&format!("'{value}'"))
        };
        let (origin, line) = (
            self.file.as_deref().map_or(self.name.clone(), path::shown),
            self.text.lines().position(is_it),
        );
        Err(Failure::usage(format!(
            "{origin}, line {}: {why}: {value:?}",
            line.unwrap_or(0) + 1
        )))
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        if self.text.trim_start_matches('\u{feff}').trim().is_empty() {
            return self.require([&String::new()], |_| false, "the profile is empty");
        }
        let secrets = self
            .secrets
            .iter()
            .flat_map(|secret| [&secret.names, &secret.except, &secret.except_in]);
        let lists = [
            &self.manifests,
            &self.sources,
            &self.programs,
            &self.dependencies,
            &self.builds,
            &self.caches,
        ];
        let names = lists
            .into_iter()
            .chain([&self.dependency_markers, &self.build_markers])
            .chain(secrets)
            .flatten();
        self.require(
            names,
            |name| !name.is_empty() && !name.contains('/'),
            "this takes a name, and no path",
        )?;
        self.require(
            &self.protected,
            |protected| path::RelPath::parse(protected.as_bytes()).is_some(),
            "this takes a relative path",
        )?;

        let mut credentials = Vec::new();
        if let Some(agent) = &self.agent {
            self.require(
                [&agent.program],
                |program| !program.trim().is_empty(),
                "the program is empty",
            )?;
            let is_known = |name: &str| {
                PLACEHOLDERS.contains(&name)
                    || !name.chars().all(|c| c.is_ascii_lowercase() || c == '-')
            };
            let is_filled = |word: &str| {
                word.strip_prefix('{')
                    .and_then(|word| word.strip_suffix('}'))
                    .is_none_or(|name| name.is_empty() || is_known(name))
            };
            self.require(
                [&agent.args, &agent.interactive_args, &agent.model_args]
                    .into_iter()
                    .flatten(),
                is_filled,
                "there is no such placeholder",
            )?;
            credentials.extend(agent.routes.iter().flat_map(|route| &route.credentials));
        }
        if let Some(provider) = &self.provider {
            self.require(
                [&provider.url],
                |url| url.starts_with("https://") || url.starts_with("http://"),
                "this takes an http or https URL",
            )?;
            self.require(
                &provider.endpoints,
                |endpoint| endpoint.contains(" /"),
                "this takes a method and a path, as in POST /v1/chat",
            )?;
            credentials.extend(&provider.credentials);
        }
        let is_header = |name: &str| name.parse::<hyper::header::HeaderName>().is_ok();
        self.require(
            credentials.into_iter().map(|credential| &credential.header),
            is_header,
            "this takes the name of a header",
        )
    }

    pub(super) fn check_routes(&self, profiles: &Profiles) -> Result<(), Failure> {
        let providers = self
            .agent
            .iter()
            .flat_map(|agent| &agent.routes)
            .map(|route| &route.provider);
        self.require(
            providers,
            |name| {
                profiles
                    .named(name)
                    .is_some_and(|profile| profile.provider.is_some())
            },
            "there is no provider of this name",
        )
    }
}
