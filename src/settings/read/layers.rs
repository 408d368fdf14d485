//! All sources of settings, laid over one another.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::arguments::{Arg, Arguments, Audience, Place};
use super::doubt::Doubts;
use super::launch::Launch;
use super::log::StartupLog;
use super::{flags, shell};
use crate::settings::names::gaudi::FROM_FILE;
use crate::settings::variables::nearest;
use crate::settings::{Runner, Settings, intended_variable, is_bucket_variable};
use crate::{Error, Result};

/// The variable that names Gaudi's bucket file.
pub const BUCKET_FILE_VARIABLE: &str = FROM_FILE;

/// Every source of settings, from the weakest to the strongest.
#[derive(Debug, Default)]
pub struct Sources<'a> {
    /// The process environment. Only bucket variables count, and none when there is a `base`.
    pub environment: BTreeMap<String, String>,
    /// The settings of a plan that the other sources change.
    pub base: Option<&'a Settings>,
    /// A start-up log.
    pub log: Option<&'a StartupLog>,
    /// What [`config`](super::config()) read.
    pub config: Option<Settings>,
    /// The name and text of each `.env` file or launch script.
    pub scripts: Vec<(String, String)>,
    /// Variables given with `-e`. They also stand for `$NAME` in scripts.
    pub variables: BTreeMap<String, String>,
    /// Engine keys or server flags, without dashes in front, and their values.
    pub flags: Vec<(String, String)>,
    /// The runner, if it was named.
    pub runner: Option<Runner>,
}

/// The outcome of [`Sources::layer`].
#[derive(Debug)]
pub struct Layered {
    /// The strongest value of each setting.
    pub settings: Settings,
    /// What could not be read or had no effect, for the user to see.
    pub notes: Vec<String>,
    /// The bucket file whose text the caller must put in [`Settings::bucket_file`].
    pub bucket_file_to_read: Option<String>,
}

impl Sources<'_> {
    /// Takes each setting from the strongest source that has it.
    pub fn layer(&self) -> Result<Layered> {
        let mut notes = self.log.map(|log| log.notes.clone()).unwrap_or_default();
        let mut settings = self.below_scripts(&mut notes);
        let flags = self.own_flags()?;
        let mut arguments = Arguments::default();
        let (mut known, mut used) = (BTreeMap::new(), Vec::new());
        for (name, text) in &self.scripts {
            let mut script = shell::read(name, text, &self.variables, &mut known)?;
            notes.append(&mut script.notes);
            used.append(&mut script.uses);
            let launch = self.only_launch(&script.launches, &settings, &flags)?;
            launch.apply_variables(&mut settings)?;
            arguments.overlay(&launch.arguments);
        }
        self.apply_own_variables(&mut settings);
        let strays = self.variables.keys().filter(|name| !used.contains(name));
        notes.extend(strays.filter_map(|name| stray_note(name, "-e")));
        arguments.overlay(&flags);
        arguments.apply(&mut settings)?;
        arguments.require_drafts(&settings)?;
        let bucket_file_to_read = self.settle_bucket_file(&mut settings);
        Ok(Layered { settings, notes: notes.into_iter().unique().collect(), bucket_file_to_read })
    }

    fn below_scripts(&self, notes: &mut Vec<String>) -> Settings {
        let mut settings = self.base.cloned().unwrap_or_else(|| {
            let env = self.environment.clone();
            Settings { env, ..Settings::default() }.with_source("environment")
        });
        if let Some(log) = self.log {
            let runner = settings.runner.or(log.settings.runner);
            settings.overlay(Settings { runner, ..log.settings.clone() });
        }
        if let Some(config) = &self.config {
            notes.extend(config.env.keys().filter_map(|name| stray_note(name, "config")));
            settings.overlay(config.clone().with_source("config"));
        }
        let Settings { env, sources, .. } = &mut settings;
        env.retain(|name, _| {
            let is_kept = is_bucket_variable(name);
            if !is_kept {
                sources.remove(name);
            }
            is_kept
        });
        settings
    }

    fn own_flags(&self) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for (name, value) in &self.flags {
            let name = name.trim_start_matches('-').replace('-', "_");
            let doubts = Doubts::new(&flags::typed(&name));
            let place = Place { doubts: &doubts, line: 0, audience: Audience::Padplan };
            if !arguments.put(&name, &value.as_str().into(), &place)? {
                let meant = nearest(&name, flags::FLAGS.iter().map(|flag| flag.name));
                let problem = format!("no runner has this engine key{}", did_you_mean(meant));
                return Err(Error::setting(name, problem));
            }
        }
        Ok(arguments)
    }

    fn apply_own_variables(&self, settings: &mut Settings) {
        settings.runner = self.runner.or(settings.runner);
        for (name, value) in self.variables.iter().filter(|(name, _)| is_bucket_variable(name)) {
            settings.set_env(name, value, "-e");
        }
    }

    /// The first of a script's servers, if all come to the same settings.
    fn only_launch<'a>(
        &self,
        launches: &'a [Launch],
        below: &Settings,
        flags: &Arguments,
    ) -> Result<&'a Launch> {
        let outcome = |launch: &Launch| -> Result<BTreeSet<(String, String)>> {
            let mut settings =
                Settings { runner: below.runner, env: below.env.clone(), ..Settings::default() };
            launch.apply_variables(&mut settings)?;
            self.apply_own_variables(&mut settings);
            let mut arguments = launch.arguments.clone();
            arguments.overlay(flags);
            arguments.apply(&mut settings)?;
            let runner = settings.chosen_runner().ok();
            let keys = settings
                .engine
                .entries()
                .into_iter()
                .filter(|(key, _)| flags::bears_on(key, runner));
            let keys = keys.map(|(key, value)| (key.to_owned(), value));
            let server = ("the server".to_owned(), launch.program().to_owned());
            Ok(keys.chain(settings.env).chain([server]).collect())
        };
        let (first, others) = launches.split_first().ok_or_else(|| Error::input("no settings"))?;
        for other in others {
            let (ours, theirs) = (outcome(first)?, outcome(other)?);
            let Some((name, _)) = ours.symmetric_difference(&theirs).next() else { continue };
            let [here, there] = [&ours, &theirs].map(|all| {
                all.iter().find(|(other, _)| other == name).map_or("not set", |(_, value)| value)
            });
            return Err(Error::input(format!(
                "two servers differ: {name} is {here} at {} and {there} at {}; \
                 keep one in the file, or settle it with -e or a flag",
                first.source, other.source
            )));
        }
        Ok(first)
    }

    /// Drops the text of a bucket file that is no longer the one named.
    fn settle_bucket_file(&self, settings: &mut Settings) -> Option<String> {
        let named = |settings: &Settings| {
            let path = settings.env.get(BUCKET_FILE_VARIABLE).cloned()?;
            Some((path, settings.sources.get(BUCKET_FILE_VARIABLE).cloned()))
        };
        let now = named(settings);
        let config = self.config.clone().filter(|config| config.bucket_file.is_some());
        let holder = config.map(|config| config.with_source("config"));
        if holder.as_ref().or(self.base).is_some_and(|holder| named(holder) == now) {
            return None;
        }
        settings.bucket_file = None;
        let is_gaudi = settings.chosen_runner().ok() == Some(Runner::Gaudi);
        now.map(|(path, _)| path).filter(|path| is_gaudi && !path.is_empty())
    }
}

fn did_you_mean(name: Option<&str>) -> String {
    name.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

pub(super) fn stray_note(name: &str, source: &str) -> Option<String> {
    let hint = || did_you_mean(intended_variable(name));
    (!is_bucket_variable(name))
        .then(|| format!("{source}: {name} is not a bucket variable and is left out{}", hint()))
}

/// Reads one `.env` file or launch script, without running it. `name` goes into sources and errors.
pub fn script(name: &str, text: &str) -> Result<Settings> {
    let scripts = vec![(name.to_owned(), text.to_owned())];
    Ok(Sources { scripts, ..Sources::default() }.layer()?.settings)
}

/// The settings of a server that is started with `args` under `env`: by `vllm serve`, unless `runner` is SGLang.
/// Other flags and variables are passed over.
pub fn server_arguments(
    runner: Runner,
    args: &[impl AsRef<str>],
    env: &BTreeMap<String, String>,
) -> Result<Settings> {
    let mut settings = Settings::new(runner);
    for (name, value) in env.iter().filter(|(name, _)| is_bucket_variable(name)) {
        settings.set_env(name, value, "environment");
    }
    let words = args.iter().map(|arg| Arg { text: arg.as_ref().to_owned(), line: 0 }).collect_vec();
    let arguments = Arguments::from_words(&words, &Doubts::new("arguments"), Audience::VllmServe)?;
    arguments.apply(&mut settings)?;
    arguments.require_drafts(&settings)?;
    Ok(settings)
}
