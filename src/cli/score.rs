//! `padplan score` and `padplan curve`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use serde::Serialize;

use super::files;
use super::fit::FittingArgs;
use super::output::{Format, OutputArgs, note, table};
use super::plan::{starting_plan, stock_plan};
use super::settings::SettingsArgs;
use super::workload::WorkloadArgs;
use crate::fit::{Curve, Score, curve, score};
use crate::settings::read::StartupLog;
use crate::{Histogram, Plan};

const BAR_WIDTH: f64 = 40.0;

/// Plans, and the traffic to judge them on.
#[derive(Args, Debug)]
pub(super) struct Comparison {
    /// Plan files; the stock plan of the first is shown beside them. Without one, the stock plan of the settings
    #[arg(value_name = "PLAN")]
    plans: Vec<PathBuf>,
    #[command(flatten)]
    pub fitting: FittingArgs,
    #[command(flatten)]
    pub workload: WorkloadArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

/// What a [`Comparison`] names.
pub(super) struct Loaded {
    pub plans: Vec<(String, Plan)>,
    pub stock: Plan,
    pub workload: Histogram,
    pub log: Option<StartupLog>,
}

impl Comparison {
    pub(super) fn load(&self) -> Result<Loaded> {
        ensure!(!self.workload.is_empty(), "give the traffic to judge on with --workload FILE");
        let (mut plans, mut log) = (Vec::new(), None);
        for path in &self.plans {
            let plan;
            (plan, log) = starting_plan(Some(path), &self.settings)?;
            plans.push((files::name(path), plan));
        }
        let (stock, log) = match plans.first() {
            Some((name, first)) => (
                Plan::stock(first.settings())
                    .with_context(|| format!("the stock plan for {name}"))?,
                log,
            ),
            None => stock_plan(&self.settings)?,
        };
        for (name, plan) in &plans {
            ensure!(
                plan.runner() == stock.runner(),
                "{name} is for {} and the first plan for {}; score them apart",
                plan.runner(),
                stock.runner()
            );
        }
        Ok(Loaded { workload: self.workload.read(stock.settings())?, plans, stock, log })
    }
}

/// Compare plans with stock on traffic: graphs, waste, misses and blow-up
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  padplan score fitted.yaml --workload examples/requests.csv")]
pub(super) struct ScoreArgs {
    /// Leave out the curve of waste against graphs, which takes a fit for each point
    #[arg(long)]
    no_curve: bool,
    #[command(flatten)]
    comparison: Comparison,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
    #[serde(flatten)]
    score: Score,
}

impl ScoreArgs {
    pub(super) fn run(&self) -> Result<()> {
        let options = self.comparison.fitting.options()?;
        let Loaded { mut plans, stock, workload, .. } = self.comparison.load()?;
        plans.push(("stock".to_owned(), stock));
        let scores = plans.iter().map(|(name, plan)| {
            score(plan, &workload, &options.cost).map(|score| Named { name, score })
        });
        let scores: Vec<Named<'_>> = scores.try_collect()?;
        let wants_curve = !self.no_curve && self.output.format() == Format::Table;
        let curve = wants_curve.then(|| curve(plans[0].1.settings(), &workload, &options));
        let curve = curve.and_then(|curve| {
            curve.inspect_err(|error| note(format_args!("No curve: {error}"))).ok()
        });
        self.output.emit(&scores, |out| {
            let rows = scores.iter().map(|Named { name, score }| {
                let (missed, blowup) =
                    (score.missed_steps.to_string(), format!("{:.2}", score.blowup));
                [
                    (*name).to_owned(),
                    score.graphs.to_string(),
                    waste_cell(score),
                    missed,
                    blowup,
                    format!("{:.0}", score.cost),
                ]
            });
            writeln!(
                out,
                "{}",
                table(["plan", "graphs", "waste", "missed steps", "blow-up", "cost"], rows)
            )?;
            writeln!(
                out,
                "Costs are {}. A plan that was fitted to this workload scores in-sample.",
                options.cost
            )?;
            curve.iter().try_for_each(|curve| writeln!(out).and_then(|()| draw(curve, out)))
        })
    }
}

/// Show waste against graphs, for choosing a budget
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  padplan curve --runner vllm --workload examples/requests.csv")]
pub(super) struct CurveArgs {
    #[command(flatten)]
    comparison: Comparison,
    #[command(flatten)]
    output: OutputArgs,
}

impl CurveArgs {
    pub(super) fn run(&self) -> Result<()> {
        let options = self.comparison.fitting.options()?;
        let Loaded { stock, workload, .. } = self.comparison.load()?;
        let curve = curve(stock.settings(), &workload, &options)?;
        self.output.emit(&curve, |out| draw(&curve, out))
    }
}

pub(super) fn waste_cell(score: &Score) -> String {
    match score.waste_range {
        Some([low, high]) => format!("{:.2}% to {:.2}%", 100.0 * low, 100.0 * high),
        None => format!("{:.2}%", 100.0 * score.waste),
    }
}

fn draw(curve: &Curve, out: &mut dyn Write) -> io::Result<()> {
    let steps = if curve.held_out {
        "fitted on the earlier half and judged on the later"
    } else {
        "in-sample"
    };
    let all = curve.points.iter().map(|point| ("fitted", point)).chain([("stock", &curve.stock)]);
    // The smallest budgets can waste so much that they would flatten the rest.
    let full = all
        .clone()
        .map(|(_, score)| score.waste)
        .fold(f64::MIN_POSITIVE, f64::max)
        .min(3.0 * curve.stock.waste.max(0.01));
    let rows = all.sorted_by_key(|(_, score)| score.graphs).map(|(name, score)| {
        let bar = "#".repeat((BAR_WIDTH * (score.waste / full).clamp(0.0, 1.0)).round() as usize);
        [
            name.to_owned(),
            score.graphs.to_string(),
            waste_cell(score),
            bar + if score.waste > full { ">" } else { "" },
        ]
    });
    writeln!(
        out,
        "Waste against graphs, {steps}:\n{}",
        table(["plan", "graphs", "waste", ""], rows)
    )
}
