//! Traffic with the rungs over it, and heat maps with the buckets on them.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::Judged;
use super::chart::{Axis, Chart, Figure, Form, Mark};
use super::scale::{Bins, Scale};
use super::words::{counted, number, span};
use crate::runner::gaudi::PROMPT;
use crate::{Extent, Histogram, Result, fit};

const BARS: u64 = 120;
const CELLS: u64 = 48;
/// Rungs, or buckets, that are nearer than this percentage of the plot share a mark.
const RUNG_GAP: f64 = 0.5;
const DOT_GAP: f64 = 2.0;
/// More buckets than this get fewer and smaller dots, which leave the cells in sight.
const CROWD: usize = 1000;
const SHADES: u32 = 6;

/// One of the sizes of a shape.
#[derive(Clone, Copy)]
struct Measure<'a> {
    label: &'a str,
    /// Its place in a three-axis shape.
    axis: usize,
}

const BATCH: Measure<'_> = Measure { label: "requests", axis: 0 };
const QUERY: Measure<'_> = Measure { label: "query tokens", axis: 1 };
const BLOCKS: Measure<'_> = Measure { label: "context blocks", axis: 2 };

impl Measure<'_> {
    fn of(self, extent: Extent) -> u64 {
        match extent {
            Extent::Size(size) => size,
            Extent::Shape(shape) => <[u64; 3]>::from(shape)[self.axis],
        }
    }
}

/// One phase as each plan's runner sees it.
struct PhaseView<'a> {
    name: &'a str,
    plans: Vec<(&'a Judged<'a>, &'a [(Extent, u64)])>,
}

pub(super) fn figures(drawn: &[&Judged<'_>], workload: &Histogram) -> Result<Vec<Figure>> {
    let traffic: Vec<_> = drawn.iter().map(|j| fit::traffic(j.plan, workload)).try_collect()?;
    let names = traffic.iter().flatten().filter(|(_, shapes)| !shapes.is_empty());
    let (mut histograms, mut maps) = (Vec::new(), Vec::new());
    for name in names.map(|(name, _)| name).unique() {
        let plans = drawn.iter().zip(&traffic).filter_map(|(&judged, phases)| {
            phases.iter().find(|(phase, _)| phase == name).map(|(_, shapes)| (judged, &shapes[..]))
        });
        let view = PhaseView { name, plans: plans.collect() };
        if drawn[0].gaudi.is_some() {
            let across = if name == PROMPT { QUERY } else { BATCH };
            histograms.push(view.histogram(across));
            maps.push(view.heat_map(across, BLOCKS));
        } else {
            let label = match name.as_str() {
                "decode" => "requests",
                "prefill" => "tokens",
                other => other,
            };
            histograms.push(view.histogram(Measure { label, axis: 0 }));
        }
    }
    Ok(chain(maps, histograms).collect())
}

/// Sums the counts of equal keys.
fn totals<K: Ord>(counts: impl Iterator<Item = (K, u64)>) -> BTreeMap<K, u64> {
    counts.fold(BTreeMap::new(), |mut totals, (key, count)| {
        let total: &mut u64 = totals.entry(key).or_default();
        *total = total.saturating_add(count);
        totals
    })
}

/// Buckets or rungs that share a mark.
struct Cluster {
    first: Extent,
    last: Extent,
    count: u64,
    steps: u64,
}

/// Groups sorted buckets by their place. Those that were used come last, to be drawn on top.
fn clusters<K: Ord>(
    buckets: impl Iterator<Item = (Extent, u64)>,
    place: impl Fn(Extent) -> K,
) -> impl Iterator<Item = Cluster> {
    let mut clusters = BTreeMap::new();
    for (bucket, steps) in buckets {
        let empty = Cluster { first: bucket, last: bucket, count: 0, steps: 0 };
        let cluster = clusters.entry((steps > 0, place(bucket))).or_insert(empty);
        (cluster.last, cluster.count) = (bucket, cluster.count + 1);
        cluster.steps = cluster.steps.saturating_add(steps);
    }
    clusters.into_values()
}

impl Cluster {
    fn mark(&self, form: Form, noun: &str) -> Mark {
        let what = match self.count {
            1 => format!("{noun} {}", self.first),
            count => format!("{} from {} to {}", counted(count, noun), self.first, self.last),
        };
        match self.steps {
            0 => form.mark(format!("{noun} idle"), format!("{what}: never used")),
            steps => form.mark(noun, format!("{what}: {}", counted(steps, "step"))),
        }
    }
}

fn legend<const N: usize>(entries: [(&str, &str); N]) -> Vec<(String, String)> {
    entries.map(|(class, text)| (class.to_owned(), text.to_owned())).into()
}

impl PhaseView<'_> {
    fn bins(&self, measure: Measure<'_>, most: u64) -> Bins {
        let size = move |(extent, _): (Extent, u64)| measure.of(extent);
        let buckets = self.plans.iter().flat_map(|(judged, _)| judged.buckets(self.name)).map(size);
        let shapes = self.plans.iter().flat_map(|(_, shapes)| shapes.iter().copied()).map(size);
        Bins::new(chain(buckets.clone(), shapes), buckets.min().unwrap_or(1), most)
    }

    fn histogram(&self, measure: Measure<'_>) -> Figure {
        let x = self.bins(measure, BARS);
        let binned = |&(shape, steps): &(Extent, u64)| (x.bin(measure.of(shape)), steps);
        let bars =
            self.plans.iter().map(|(_, shapes)| totals(shapes.iter().map(binned))).collect_vec();
        let tallest = bars.iter().flat_map(|bars| bars.values()).copied().max().unwrap_or(1);
        let y = Scale { low: 0.0, high: 1.5 * tallest.max(1) as f64, knee: 1.0 };
        let y_ticks = (0..20).map(|power| {
            let unit = ["", "k", "M", "G", "T", "P", "E"][power as usize / 3];
            (y.at(10_f64.powi(power)), format!("{}{unit}", 10_u32.pow(power as u32 % 3)))
        });
        let mut any_missed = false;
        let charts = self.plans.iter().zip(&bars).map(|(&(judged, shapes), bars)| {
            // One axis of a Gaudi shape does not say whether it has a bucket.
            let is_missed = |&&(shape, _): &&(Extent, u64)| {
                judged.gaudi.is_none() && judged.plan.lookup(self.name, shape).is_none()
            };
            let missed = totals(shapes.iter().filter(is_missed).map(binned));
            any_missed |= !missed.is_empty();
            let bar = |class, which, (&bin, &steps): (&(u64, u64), &u64)| {
                let ((left, right), sizes) = (x.edges(bin), span(bin.0, bin.1));
                let tip = format!("{} {sizes}: {}{which}", measure.label, counted(steps, "step"));
                Form::Box((left, 0.0), (right, y.at(steps as f64))).mark(class, tip)
            };
            let rungs = totals(judged.buckets(self.name).map(|(b, steps)| (measure.of(b), steps)));
            let rungs = rungs.into_iter().map(|(rung, steps)| (Extent::Size(rung), steps));
            let at = |rung: Extent| x.at(measure.of(rung));
            let lines = clusters(rungs, |rung| (at(rung) / RUNG_GAP) as u32).map(|rungs| {
                rungs.mark(Form::Line((at(rungs.last), 0.0), (at(rungs.last), 100.0)), "rung")
            });
            // Dense rungs would hide the bars, so they show through them.
            let marks = chain![
                lines,
                bars.iter().map(|entry| bar("bar", "", entry)),
                missed.iter().map(|entry| bar("bar missed", " with no bucket", entry))
            ];
            Chart {
                name: judged.name.to_owned(),
                x: Axis::across(measure.label, x.ticks()),
                y: Axis::up("steps", y_ticks.clone()),
                marks: marks.collect(),
            }
        });
        let charts = charts.collect();
        let mut legend =
            legend([("bar", "steps"), ("rung", "rung"), ("rung idle", "rung never used")]);
        legend.extend(any_missed.then(|| ("bar missed".into(), "steps with no bucket".into())));
        Figure {
            title: match self.name == measure.label {
                true => format!("Steps by {}", self.name),
                false => format!("{} steps by {}", self.name, measure.label),
            },
            caption: "A step is padded to a rung on its right. Both scales are logarithmic, and bars hold \
                      more sizes after each power of two."
                .to_owned(),
            legend,
            charts,
        }
    }

    fn heat_map(&self, across: Measure<'_>, up: Measure<'_>) -> Figure {
        let (x, y) = (self.bins(across, CELLS), self.bins(up, CELLS));
        let binned = |&(shape, steps): &(Extent, u64)| {
            ((x.bin(across.of(shape)), y.bin(up.of(shape))), steps)
        };
        let cells =
            self.plans.iter().map(|(_, shapes)| totals(shapes.iter().map(binned))).collect_vec();
        let busiest =
            cells.iter().flat_map(|cells| cells.values()).copied().max().unwrap_or(1).max(1);
        // Each shade holds this many times the steps of the one before.
        let base = [2, 3, 4, 5].into_iter().chain((1..5).map(|power| 10_u64.pow(power)));
        let base = base.into_iter().find(|&base| busiest.ilog(base) < SHADES).unwrap_or(10);
        let charts = self.plans.iter().zip(&cells).map(|((judged, _), cells)| {
            let cells = cells.iter().map(|(&(column, row), &steps)| {
                let ((left, right), (bottom, top)) = (x.edges(column), y.edges(row));
                let (columns, rows) = (span(column.0, column.1), span(row.0, row.1));
                let tip = format!(
                    "{} {columns}, blocks {rows}: {}",
                    across.label,
                    counted(steps, "step")
                );
                Form::Box((left, bottom), (right, top))
                    .mark(format!("h{}", steps.max(1).ilog(base)), tip)
            });
            let at = |bucket| (x.at(across.of(bucket)), y.at(up.of(bucket)));
            let is_crowded = judged.buckets(self.name).nth(CROWD).is_some();
            let (gap, size) = if is_crowded { (2.0 * DOT_GAP, 2.5) } else { (DOT_GAP, 3.5) };
            let place = |bucket| <[f64; 2]>::from(at(bucket)).map(|at| (at / gap) as u32);
            let dots = clusters(judged.buckets(self.name), place).map(|buckets| {
                let radius = if buckets.steps > 0 { size } else { 2.2 };
                buckets.mark(Form::Dot(at(buckets.last), radius), "bucket")
            });
            Chart {
                name: judged.name.to_owned(),
                x: Axis::across(across.label, x.ticks()),
                y: Axis::up(up.label, y.ticks()),
                marks: chain(cells, dots).collect(),
            }
        });
        let shades = (0..=busiest.ilog(base)).map(|shade| {
            let noun = if shade == 0 { " steps" } else { "" };
            (format!("h{shade}"), format!("{}+{noun}", number(base.pow(shade))))
        });
        let buckets = self.plans.iter().flat_map(|(judged, _)| judged.buckets(self.name));
        let folded = self.name == PROMPT && buckets.into_iter().any(|(b, _)| BATCH.of(b) > 1);
        Figure {
            title: format!("{} steps, as a heat map", self.name),
            caption: format!(
                "A step is padded to a bucket above it and on its right. Both scales are logarithmic.{}",
                if folded { " All batch sizes are drawn together." } else { "" }
            ),
            legend: chain(legend([("bucket", "bucket"), ("bucket idle", "never used")]), shades)
                .collect(),
            charts: charts.collect(),
        }
    }
}
