//! Waste against graphs, with stock marked.

use itertools::{Itertools, chain};

use super::chart::{Axis, Chart, Figure, Form};
use super::scale::Scale;
use super::words::{counted, number, waste};
use super::{Judged, Report};
use crate::Result;
use crate::fit::{Curve, Score, curve};

pub(super) struct Tradeoff {
    pub figure: Figure,
    /// The graphs and waste of each fit.
    pub rows: Vec<[String; 2]>,
    /// What the fit nearest in size to the first plan gains on steps that it did not see.
    pub held_out: Option<String>,
}

impl Tradeoff {
    pub fn new(report: &Report<'_>, plans: &[&Judged<'_>]) -> Result<Self> {
        let curve = curve(report.stock.settings(), report.workload, &report.options)?;
        let graphs = plans.first().map_or(curve.stock.graphs, |first| first.score.graphs);
        let nearest = curve.points.iter().min_by_key(|point| point.graphs.abs_diff(graphs));
        let held_out = nearest.filter(|_| curve.held_out).map(|point| {
            format!(
                "A new fit of {} to the earlier half of the workload wastes {} on the later half, where stock wastes {}.",
                counted(point.graphs as u64, "graph"),
                waste(point, 1),
                waste(&curve.stock, 1)
            )
        });
        let rows = curve.points.iter().map(|point| [number(point.graphs as u64), waste(point, 2)]);
        Ok(Self { figure: figure(&curve, plans), rows: rows.collect(), held_out })
    }
}

/// 1, 10, 100 and so on, and then the round numbers between them.
fn round_numbers() -> impl Iterator<Item = u64> {
    [1, 3, 2, 5].into_iter().flat_map(|digit| (0..12).map(move |power| digit * 10_u64.pow(power)))
}

fn figure(curve: &Curve, plans: &[&Judged<'_>]) -> Figure {
    let scores = chain(&curve.points, [&curve.stock]);
    let counts = chain(scores.clone(), plans.iter().map(|judged| &judged.score)).map(|s| s.graphs);
    let (fewest, most) = counts.minmax().into_option().unwrap_or((1, 1));
    let bounds = |score: &Score| score.waste_range.unwrap_or([score.waste; 2]).map(|w| 100.0 * w);
    let worst = scores.clone().map(|score| bounds(score)[1]).fold(1.0, f64::max);
    let x = Scale { low: fewest as f64 / 1.15, high: most as f64 * 1.15, knee: 0.0 };
    let y = Scale { low: 0.0, high: 1.8 * worst, knee: 2.0 };
    let at = |score: &Score| (x.at(score.graphs as f64), y.at(100.0 * score.waste));
    let tip = |name: &str, score: &Score| {
        format!("{name}: {}, waste {}", counted(score.graphs as u64, "graph"), waste(score, 4))
    };

    // The given plans are scored on other steps than the curve, so only their size belongs here.
    let sizes = plans.iter().flat_map(|Judged { name, score, .. }| {
        let (across, graphs) = (at(score).0, counted(score.graphs as u64, "graph"));
        [Form::Line((across, 0.0), (across, 100.0)).mark("size", format!("{name}: {graphs}"))]
    });
    let named = chain(curve.points.iter().map(|point| ("fit", point)), [("stock", &curve.stock)]);
    let points = named.flat_map(|(name, score)| {
        let range = score.waste_range.map(|_| {
            let [low, high] = bounds(score).map(|waste| (at(score).0, y.at(waste)));
            Form::Line(low, high).mark(format!("{name} range"), tip(name, score))
        });
        chain(range, [Form::Dot(at(score), 5.0).mark(name, tip(name, score))])
    });
    let lines =
        curve.points.iter().tuple_windows().map(|(a, b)| Form::Line(at(a), at(b)).mark("fit", ""));
    let label =
        Form::Label((at(&curve.stock).0, y.at(bounds(&curve.stock)[1])), "stock".to_owned())
            .mark("stock", "");

    let x_ticks = round_numbers().map(|graphs| (x.at(graphs as f64), number(graphs)));
    let y_ticks =
        chain([0], round_numbers()).map(|waste| (y.at(waste as f64), format!("{waste}%")));
    let chart = Chart {
        name: if curve.held_out { "held out" } else { "in-sample" }.to_owned(),
        x: Axis::across("graphs", x_ticks.filter(|&(at, _)| at > 0.0)),
        y: Axis::up("waste", y_ticks),
        marks: chain![sizes, lines, points, [label]].collect(),
    };
    let mut caption = match curve.held_out {
        true => "Each point is a new fit to the earlier half of the workload. It and stock are judged on the later half.",
        false => "The workload has no order to split it by, so each point is judged on the steps that it was fitted to.",
    }
    .to_owned();
    if scores.clone().any(|score| score.waste_range.is_some()) {
        caption +=
            " A point takes the smallest shapes that the log allows, and its bar spans the range.";
    }
    let mut legend = vec![("fit".into(), "fitted plans".into()), ("stock".into(), "stock".into())];
    let names = plans.iter().map(|judged| judged.name).join(", ");
    legend.extend((!plans.is_empty()).then(|| ("size".to_owned(), format!("graphs of {names}"))));
    Figure { title: "Waste against graphs".to_owned(), caption, legend, charts: vec![chart] }
}
