//! A runner of the user's own: named axes, each compiled by itself.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Buckets, Check, DummyRequests, Export, FreeAxis, Freedom, Model, Reach, WarmupStep, blame,
};
use crate::settings::Axis;
use crate::{Error, Histogram, Ladder, Result};

#[derive(Debug)]
pub(super) struct Custom {
    axes: BTreeMap<String, Axis>,
}

impl Custom {
    pub fn new(axes: &BTreeMap<String, Axis>) -> Result<Self> {
        if axes.is_empty() {
            let hint = "list them in the config, as in `axes: {tokens: {rule: tokens, min: 16, max: 2048}}`";
            return Err(Error::missing("axes", hint));
        }
        let is_plain = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        if let Some(name) = axes.keys().find(|name| !is_plain(name)) {
            return Err(Error::setting(
                "axes",
                format!("{name:?} must be a letter and then letters, digits, _ or -"),
            ));
        }
        Ok(Self { axes: axes.clone() })
    }
}

fn counts_requests(axis: &str) -> bool {
    ["req", "batch", "seqs"].iter().any(|word| axis.contains(word))
}

impl Model for Custom {
    fn stock(&self) -> Result<Buckets> {
        self.axes.iter().try_fold(Buckets::default(), |buckets, (name, axis)| {
            let ladder = match axis {
                Axis::Sizes(ladder) => ladder.clone(),
                Axis::Rule(rule) => rule
                    .stock()
                    .map_err(|error| blame(error, |part| format!("axes.{name}.{part}")))?,
            };
            Ok(buckets.with_ladder(name, ladder))
        })
    }

    fn phase_names(&self) -> Vec<&str> {
        self.axes.keys().map(String::as_str).collect()
    }

    /// An axis such as context blocks starts at 0.
    fn phase(&self, name: &str, listed: super::Grid) -> Result<super::Phase> {
        super::Phase::of_any_ladder(name, listed)
    }

    fn check(&self, buckets: &Buckets, _stock: bool, findings: &mut Check) -> Result<()> {
        for (name, axis) in &self.axes {
            findings.reaches(name, buckets.ladder(name)?, 1, axis.limit());
            findings.beyond_limits.push(format!(
                "{name} above {}, if the runner sends any, has no bucket",
                axis.limit()
            ));
        }
        Ok(())
    }

    fn mend(&self, buckets: &Buckets) -> Result<Buckets> {
        self.axes.iter().try_fold(Buckets::default(), |mended, (name, axis)| {
            let ladder = buckets.ladder(name)?;
            let ladder = match axis {
                Axis::Rule(rule) if rule.stock().is_ok_and(|stock| stock == *ladder) => rule
                    .ladder()
                    .map_err(|error| blame(error, |part| format!("axes.{name}.{part}")))?,
                _ => Ladder::new(ladder.iter().chain([axis.limit().max(ladder.top())]))?,
            };
            Ok(mended.with_ladder(name, ladder))
        })
    }

    fn export(&self, buckets: &Buckets, _stock: bool, _runner_path: &str) -> Result<Export> {
        let mut export = Export::default();
        let mut config = "runner: custom\naxes:\n".to_owned();
        for name in self.axes.keys() {
            let sizes = buckets.ladder(name)?.iter().join(",");
            config += &format!("  \"{name}\": [{sizes}]\n");
            export.set(&format!("{}_BUCKETS", name.to_uppercase().replace('-', "_")), sizes);
        }
        export.file = Some(config);
        Ok(export)
    }

    fn engine_keys(&self) -> &'static [&'static str] {
        &[]
    }

    fn freedom(&self, stock: &Buckets) -> Result<Freedom<'_>> {
        let axes = self.axes.iter().map(|(name, axis)| {
            let requests = counts_requests(name);
            let mut series = vec![name.clone()];
            if requests {
                series.push(Histogram::REQUESTS.to_owned());
            } else if self.axes.len() == 1 || name.contains("token") {
                series.push(Histogram::TOKENS.to_owned());
            }
            if self.axes.len() == 1 || name == Histogram::TOKENS {
                series.push(Histogram::SIZE.to_owned());
            }
            let zero = stock.ladder(name)?.contains(0).then_some(0);
            let forced = vec![zero.into_iter().chain([axis.limit()]).dedup().collect()];
            let (phase, limit) = (name.clone(), axis.limit());
            Ok(FreeAxis {
                phase,
                series,
                unit: 1,
                limit,
                step: 1,
                tiled: !requests,
                reach: Reach::Any,
                forced,
            })
        });
        Ok(Freedom::Ladders { axes: axes.collect::<Result<_>>()?, graphs_per_rung: 1 })
    }

    fn dummy_requests(&self, step: &WarmupStep<'_>) -> Vec<DummyRequests> {
        if counts_requests(&step.phase) {
            DummyRequests::decoding(step)
        } else {
            DummyRequests::prompts(step, None)
        }
    }
}
