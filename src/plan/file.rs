//! The fields of a plan file, for any serde format.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::{Plan, WarmupStep};
use crate::limits::MAX_BUCKETS;
use crate::runner::{self, Buckets, Grid};
use crate::settings::{Axis, env_values, reader_of};
use crate::{Engine, Error, Extent, Result, Runner, Settings};

/// The format of the plan files that this version writes, and the newest that it reads.
pub const FORMAT: u64 = 1;

/// `Steps` is a list when a plan is written, and a [`Digest`] when one is read.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a plan file")]
pub(super) struct PlanFile<Steps> {
    pub format: u64,
    pub runner: Runner,
    #[serde(default)]
    pub stock: bool,
    #[serde(default)]
    pub engine: Engine,
    #[serde(default, deserialize_with = "env_values::as_text")]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub axes: BTreeMap<String, Axis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bucket_file: Option<String>,
    #[serde(deserialize_with = "env_values::once_each")]
    pub buckets: BTreeMap<String, List>,
    #[serde(default)]
    pub graphs: Option<usize>,
    #[serde(default)]
    pub warmup: Option<Steps>,
    #[serde(default)]
    pub profile_run: Option<Steps>,
}

/// The buckets of one phase.
#[derive(Default, Serialize)]
pub(super) struct List(pub Vec<Extent>);

/// All that loading needs of a list of steps, which can be most of a file: whether it equals another.
#[derive(Default)]
pub(super) struct Digest(DefaultHasher);

impl Digest {
    pub fn add(&mut self, step: &WarmupStep<'_>) {
        step.hash(&mut self.0);
    }

    fn is_of<'a>(&self, steps: impl IntoIterator<Item = WarmupStep<'a>>) -> bool {
        let mut other = Self::default();
        steps.into_iter().for_each(|step| other.add(&step));
        self.0.finish() == other.0.finish()
    }
}

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Fold(|list: &mut Self, bucket| list.0.push(bucket)))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Fold(|digest: &mut Self, step| digest.add(&step)))
    }
}

/// Takes in a list item by item, and stops at one that no plan has room for.
struct Fold<T, Item>(fn(&mut T, Item));

impl<'de, T: Default, Item: Deserialize<'de>> Visitor<'de> for Fold<T, Item> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<T, A::Error> {
        let mut folded = T::default();
        // TPU warms its request ladders beside its graphs.
        for _ in 0..MAX_BUCKETS + 128 {
            let Some(item) = items.next_element()? else { return Ok(folded) };
            self.0(&mut folded, item);
        }
        Err(de::Error::custom(format!("the list is over the limit of {MAX_BUCKETS} buckets")))
    }
}

pub(super) fn known_format(format: u64) -> Result<()> {
    match format {
        0 => Err(Error::setting("format", "must be at least 1, not 0")),
        1..=FORMAT => Ok(()),
        found => Err(Error::NewerFormat { found, supported: FORMAT }),
    }
}

pub(super) fn grid(phase: &str, extents: &[Extent]) -> Result<Grid> {
    Grid::new(extents).map_err(|error| match error {
        Error::Setting { problem, .. } => Error::setting(format!("buckets.{phase}"), problem),
        Error::TooLarge { what, asked, limit } => {
            Error::TooLarge { what: format!("buckets.{phase}: {what}"), asked, limit }
        }
        other => other,
    })
}

impl TryFrom<PlanFile<Digest>> for Plan {
    type Error = Error;

    fn try_from(file: PlanFile<Digest>) -> Result<Self> {
        known_format(file.format)?;
        let PlanFile { runner, engine, env, axes, bucket_file, .. } = file;
        if let Some(name) = env
            .keys()
            .find(|name| reader_of(name).is_none() && crate::settings::is_bucket_variable(name))
        {
            return Err(Error::setting(format!("env.{name}"), "no runner reads this variable"));
        }
        let (model, settings) = runner::resolve(&Settings {
            runner: Some(runner),
            engine,
            env,
            axes,
            bucket_file,
            ..Settings::default()
        })?;
        let grids = file
            .buckets
            .into_iter()
            .map(|(phase, extents)| grid(&phase, &extents.0).map(|grid| (phase, grid)));
        let listed = Buckets(grids.collect::<Result<_>>()?);
        let stock = file.stock && model.stock().is_ok_and(|stock| stock == listed);
        let mut plan = Self::assemble(model, settings.with_source("the plan"), listed, stock)?;
        let fields = [
            ("stock", file.stock == stock),
            ("graphs", file.graphs.is_none_or(|graphs| graphs == plan.graphs())),
            ("warmup", file.warmup.is_none_or(|steps| steps.is_of(plan.warmup()))),
            ("profile_run", file.profile_run.is_none_or(|steps| steps.is_of(plan.profile_run()))),
        ];
        plan.stale =
            fields.into_iter().filter(|(_, current)| !current).map(|(field, _)| field).collect();
        Ok(plan)
    }
}

impl From<Plan> for PlanFile<Vec<WarmupStep<'static>>> {
    fn from(plan: Plan) -> Self {
        let owned = |step: WarmupStep<'_>| WarmupStep {
            phase: Cow::Owned(step.phase.into_owned()),
            ..step
        };
        Self {
            format: FORMAT,
            runner: plan.runner,
            stock: plan.stock,
            buckets: plan
                .listed
                .0
                .iter()
                .map(|(phase, grid)| (phase.clone(), List(grid.iter().collect())))
                .collect(),
            graphs: Some(plan.graphs()),
            warmup: Some(plan.warmup().map(owned).collect()),
            profile_run: Some(plan.profile_run().into_iter().map(owned).collect()),
            engine: plan.settings.engine,
            env: plan.settings.env,
            axes: plan.settings.axes,
            bucket_file: plan.settings.bucket_file,
        }
    }
}
