//! What to give a runner so that it builds a plan.

use std::collections::BTreeMap;

use serde::Serialize;

/// The result of [`Plan::export`](crate::Plan::export).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Export {
    /// Variables to set or keep.
    pub env: BTreeMap<String, String>,
    /// Arguments for the server command.
    pub args: Vec<String>,
    /// Variables that must not be set, or that no longer do anything.
    pub unset: Vec<String>,
    /// The engine values that the plan holds for.
    pub assumes: BTreeMap<String, String>,
    /// Whether the plan is covered.
    pub covered: bool,
    /// Other steps to take by hand.
    pub notes: Vec<String>,
    /// The text of the file that the runner reads: Gaudi's bucket file, or a custom runner's config.
    #[serde(skip)]
    pub file: Option<String>,
}

impl Export {
    /// Lines for a POSIX shell. The arguments become `"$@"`.
    #[cfg(feature = "formats")]
    pub fn to_shell(&self) -> crate::Result<String> {
        use itertools::Itertools;

        let quote = |text: &str| {
            let quoted = shlex::try_quote(text).map(String::from);
            quoted.map_err(|error| {
                crate::Error::setting(text.escape_debug().to_string(), error.to_string())
            })
        };
        let assumed = self.assumes.iter().map(|(key, value)| format!("{key}={value}")).join(" ");
        let comments = (!assumed.is_empty())
            .then(|| format!("assumes {assumed}"))
            .into_iter()
            .chain(self.notes.clone());
        let mut lines =
            comments.map(|text| format!("# {}", text.replace(char::is_control, " "))).collect_vec();
        for (name, value) in &self.env {
            lines.push(format!("export {name}={}", quote(value)?));
        }
        if !self.unset.is_empty() {
            lines.push(format!("unset {}", self.unset.join(" ")));
        }
        if !self.args.is_empty() {
            let args: Vec<String> = self.args.iter().map(|arg| quote(arg)).try_collect()?;
            lines.push(format!(
                "# add these to the server command, or pass it \"$@\"\nset -- {}",
                args.join(" ")
            ));
        }
        Ok(lines.join("\n") + "\n")
    }

    pub(super) fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.to_owned(), value.to_string());
    }

    pub(super) fn flag(&mut self, flag: &str, values: impl IntoIterator<Item = impl ToString>) {
        self.args.push(flag.to_owned());
        self.args.extend(values.into_iter().map(|value| value.to_string()));
    }
}
