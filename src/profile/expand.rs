//! Fills in the `~` and the `${NAME}` of a profile's paths and values.

use super::Profile;
use std::path::PathBuf;

impl Profile {
    /// Replaces a leading `~`, and each `${NAME}` with what `variable` gives.
    ///
    /// `None` if a variable has no value, unless it is spelled `${NAME?}`. That one is left empty.
    pub fn expand(&self, template: &str) -> Option<String> {
        expand_with(template, |name| self.variable(name))
    }

    /// The user's variable, or else the one that the toolchain has saved, or else this profile's default.
    pub fn variable(&self, name: &str) -> Option<String> {
        user_variable(name)
            .or_else(|| self.saved_variable(name))
            .or_else(|| self.default_folder(name))
    }

    /// The absolute paths among `templates`.
    pub fn paths<'a>(&'a self, templates: &'a [String]) -> impl Iterator<Item = PathBuf> {
        templates
            .iter()
            .filter_map(|template| self.expand(template))
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    }

    /// Looks in the toolchain's own file of `NAME=VALUE` lines, such as the one that `go env -w` writes.
    fn saved_variable(&self, name: &str) -> Option<String> {
        let file_variable = self.saved_variables.as_ref()?;
        let file = match std::env::var(file_variable) {
            Ok(file) => file,
            Err(_) => self.default_folder(file_variable)?,
        };
        let text = std::fs::read_to_string(file).ok()?;
        let prefix = format!("{name}=");
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix))?;
        Some(value.to_owned())
    }

    /// The first of the choices in `[folders]` whose variables are all set.
    fn default_folder(&self, name: &str) -> Option<String> {
        let mut choices = self.folders.get(name)?.split('|');
        // A default may use the user's variables but no other default, so that none can refer to itself.
        choices.find_map(|choice| expand_with(choice, user_variable))
    }
}

fn user_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Like `Profile::expand`, with other variables.
pub fn expand_with(template: &str, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut out = String::new();
    let mut rest = template;
    if let Some(in_home) = template.strip_prefix("~/") {
        let home = etcetera::home_dir().ok()?;
        out.push_str(home.to_str()?.trim_end_matches('/'));
        out.push('/');
        rest = in_home;
    }
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((name, after)) = opened.split_once('}')
    {
        let value = match name.strip_suffix('?') {
            Some(optional) => variable(optional).unwrap_or_default(),
            None => variable(name)?,
        };
        out.push_str(before);
        out.push_str(&value);
        rest = after;
    }
    Some(out + rest)
}
