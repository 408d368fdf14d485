//! The flags that gather settings from all their sources.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use itertools::Itertools;

use super::output;
use super::sources::Paths;
use crate::settings::Kind;
use crate::settings::read::arguments::is_truth_value;
use crate::settings::read::flags::{self, FLAGS, Flag};
use crate::settings::read::{Layered, Sources, StartupLog};
use crate::{Engine, Runner, Settings};

const SOURCES: &str = "Settings";
const ENGINE: &str = "Engine (the servers' own spellings work too)";

#[derive(Args, Debug, Default, PartialEq)]
pub(super) struct SettingsArgs {
    /// gaudi, tpu, vllm, sglang or custom
    #[arg(id = "settings.runner", long = "runner", value_name = "NAME", help_heading = SOURCES)]
    runner: Option<Runner>,
    /// YAML or JSON with runner, engine and env
    #[arg(id = "settings.config", long = "config", value_name = "FILE", help_heading = SOURCES)]
    config: Option<PathBuf>,
    /// A .env file or launch script, which is read and never run; may be repeated
    #[arg(id = "settings.env-file", long = "env-file", value_name = "FILE", help_heading = SOURCES)]
    env_files: Vec<PathBuf>,
    /// A bucket variable, or the value of $NAME in a script; may be repeated
    #[arg(id = "settings.env", short = 'e', long = "env", value_name = "NAME=VALUE", help_heading = SOURCES)]
    #[arg(value_parser = assignment)]
    variables: Vec<(String, String)>,
    /// A start-up log, for the values that only the deployment knows
    #[arg(id = "settings.log", long = "log", value_name = "FILE", help_heading = SOURCES)]
    log: Option<PathBuf>,
    /// Gaudi: the local copy of the file that VLLM_BUCKETING_FROM_FILE names
    #[arg(id = "settings.bucket-file", long = "bucket-file", value_name = "FILE", help_heading = SOURCES)]
    bucket_file: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineFlags,
}

/// Settings from every source.
pub(super) struct Gathered {
    pub settings: Settings,
    pub log: Option<StartupLog>,
    /// Whether any of these flags was used.
    pub given: bool,
}

impl SettingsArgs {
    /// Layers all sources over `base`, the settings of a plan if there is one.
    pub(super) fn gather(&self, base: Option<&Settings>) -> Result<Gathered> {
        let text = |os: OsString| os.to_string_lossy().into_owned();
        let other = Sources {
            environment: std::env::vars_os()
                .map(|(name, value)| (text(name), text(value)))
                .collect(),
            base,
            variables: self.variables.iter().cloned().collect(),
            flags: self.engine.0.clone(),
            runner: self.runner,
            ..Sources::default()
        };
        let paths = Paths {
            log: self.log.as_deref(),
            config: self.config.as_deref(),
            env_files: &self.env_files,
            bucket_file: self.bucket_file.as_deref(),
        };
        let (Layered { settings, notes, .. }, log) = paths.layer(other)?;
        notes.iter().for_each(|note| output::note(format_args!("note: {note}")));
        Ok(Gathered { settings, log, given: *self != Self::default() })
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    parts.map(|(name, value)| (name.trim().to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}

/// Engine keys and the servers' spellings of them, with their values, in the order given.
#[derive(Debug, Default, PartialEq)]
struct EngineFlags(Vec<(String, String)>);

/// Each name that is a flag: a switch has a second, with `no_` in front.
fn spellings() -> impl Iterator<Item = (String, &'static Flag)> {
    FLAGS.iter().flat_map(|flag| {
        let negated = (flag.kind == Kind::Switch).then(|| format!("no_{}", flag.name));
        [flag.name.to_owned()].into_iter().chain(negated).map(move |name| (name, flag))
    })
}

fn engine_flag(name: String, flag: &Flag) -> Arg {
    let help = Engine::KEYS.iter().find(|key| key.name == name).map(|key| key.help);
    let arg = Arg::new(format!("engine.{name}"))
        .long(name.replace('_', "-"))
        .aliases(name.contains('_').then_some(name))
        .action(ArgAction::Append)
        .help(help.unwrap_or_default())
        .hide(help.is_none())
        .help_heading(ENGINE);
    match flag.kind {
        Kind::Size => arg.value_name("N"),
        Kind::Sizes => arg.value_name("N,N").num_args(1..),
        Kind::Text => arg.value_name("TEXT"),
        Kind::Switch => arg
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
    }
}

impl Args for EngineFlags {
    fn augment_args(command: Command) -> Command {
        command.args(spellings().map(|(name, flag)| engine_flag(name, flag)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for EngineFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = spellings().filter_map(|(name, _)| {
            let id = format!("engine.{name}");
            let value = matches.get_occurrences::<String>(&id)?.next_back()?.join(",");
            Some((matches.indices_of(&id)?.next_back(), (name, value)))
        });
        Ok(Self(given.sorted().map(|(_, flag)| flag).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

/// The command line as clap must see it. Clap cannot tell `--switch false` from `--switch plan.yaml`, nor where a
/// list ends, so values are joined to their flags with `=`. vLLM's short forms, such as `-dp`, are spelt out.
pub(super) fn join_values(args: impl IntoIterator<Item = impl Into<OsString>>) -> Vec<OsString> {
    let mut args = args.into_iter().map(Into::into).peekable();
    let mut joined = Vec::new();
    while let Some(arg) = args.next_if(|arg: &OsString| arg != "--") {
        let word = arg.to_str().unwrap_or_default();
        let (head, value) = word.split_at(word.find('=').unwrap_or(word.len()));
        let name = flags::name_of(head).unwrap_or_default();
        let Some(flag) = Flag::named(name.trim_start_matches("no_")) else {
            joined.push(arg);
            continue;
        };
        let is_size = |text: &str| {
            text.contains(|c: char| c.is_ascii_digit())
                && text.chars().all(|c| c.is_ascii_digit() || ", []".contains(c))
        };
        let mut next_if = |fits: &dyn Fn(&str) -> bool| {
            args.next_if(|next| next.to_str().is_some_and(fits))?.into_string().ok()
        };
        let values = match flag.kind {
            Kind::Switch if value.is_empty() => next_if(&is_truth_value).unwrap_or_default(),
            Kind::Sizes if value.is_empty() => std::iter::from_fn(|| next_if(&is_size)).join(","),
            _ => String::new(),
        };
        let equals = if values.is_empty() { "" } else { "=" };
        joined.push(format!("{}{value}{equals}{values}", flags::typed(&name)).into());
    }
    joined.extend(args);
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_and_lists_leave_a_following_path_alone() {
        for (line, name, value) in [
            ("--prefix-caching plan.yaml", "prefix_caching", "true"),
            ("--prefix_caching false plan.yaml", "prefix_caching", "false"),
            ("plan.yaml --no-enable-prefix-caching", "no_enable_prefix_caching", "true"),
            ("--decode-bs 3 6,12 plan.yaml", "decode_bs", "3,6,12"),
            ("-dp 2 plan.yaml", "data_parallel_size", "2"),
            ("-cc.compile_sizes=[1] -- plan.yaml", "compilation_config.compile_sizes", "[1]"),
        ] {
            let command = SettingsArgs::augment_args(Command::new("padplan").arg(Arg::new("plan")));
            let matches =
                command.no_binary_name(true).get_matches_from(join_values(line.split(' ')));
            assert_eq!(matches.get_one::<String>("plan").unwrap(), "plan.yaml");
            let flags = EngineFlags::from_arg_matches(&matches).unwrap();
            assert_eq!(flags.0, [(name.to_owned(), value.to_owned())]);
        }
    }
}
