//! `padplan fit`, and the options that scoring shares with it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::files;
use super::output::{OutputArgs, note, table};
use super::plan::{note_peaks, save, stock_plan};
use super::score::waste_cell;
use super::settings::SettingsArgs;
use super::workload::WorkloadArgs;
use crate::fit::{Budget, Cost, CostTable, Options, Score, Summary, Trial, fit};

/// Fit buckets to traffic, within a budget of graphs, warm-up time or waste
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  padplan fit --runner gaudi --max-model-len 4096 --num-blocks 2048 --workload examples/requests.csv -o fitted.yaml
  padplan fit --runner vllm --workload examples/requests.csv --max-waste 5%
  padplan fit --runner gaudi --max-model-len 4096 --num-blocks 2048 --max-warmup 10m --per-graph 14s")]
pub(super) struct FitArgs {
    /// The most graphs [default: as many as the stock plan]
    #[arg(long, value_name = "N", group = "budget")]
    max_graphs: Option<usize>,
    /// The longest warm-up, such as 10m or 90s
    #[arg(long, value_name = "TIME", value_parser = seconds, group = "budget")]
    max_warmup: Option<f64>,
    /// Use the fewest graphs that waste no more than this, such as 10% or 0.1
    #[arg(long, value_name = "SHARE", value_parser = share, group = "budget")]
    max_waste: Option<f64>,
    /// The warm-up time of one graph, such as 14s [default: from --log]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    per_graph: Option<f64>,
    /// Also write the figures of the fit to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    #[command(flatten)]
    fitting: FittingArgs,
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Fitting")]
pub(super) struct FittingArgs {
    /// The bound on (256 + cost of the bucket) / (256 + cost of the shape), for every reachable shape
    #[arg(long, value_name = "RATIO", default_value_t = Options::default().max_blowup)]
    max_blowup: f64,
    /// The share of traffic expected to drift to shapes near those seen; 0 fits the workload as it is
    #[arg(long, value_name = "SHARE", value_parser = share, default_value_t = Options::default().hedge)]
    hedge: f64,
    /// Make token rungs multiples of N, in place of the rule for hardware tiles
    #[arg(long, value_name = "N")]
    align: Option<u64>,
    /// Measured times, as `tokens,ms` or `phase,batch,query,blocks,ms`
    #[arg(long, value_name = "FILE")]
    cost: Option<PathBuf>,
    /// Gaudi's cost model: the context at which attention doubles the cost of a prompt token
    #[arg(long, value_name = "TOKENS", default_value_t = Cost::default().prompt_context)]
    prompt_context: f64,
    /// Gaudi's cost model: the context that costs as much to read in decode as one token to compute
    #[arg(long, value_name = "TOKENS", default_value_t = Cost::default().decode_context)]
    decode_context: f64,
}

impl FittingArgs {
    pub(super) fn options(&self) -> Result<Options> {
        let Self { max_blowup, hedge, align, prompt_context, decode_context, .. } = *self;
        let table = self
            .cost
            .as_deref()
            .map(|path| files::read(path, |input| CostTable::read(input)))
            .transpose()?;
        Ok(Options {
            budget: Budget::Stock,
            max_blowup,
            hedge,
            align,
            cost: Cost { prompt_context, decode_context, table },
        })
    }
}

/// `90`, `90s`, `1.5m` or `1h 30m`.
pub(super) fn seconds(text: &str) -> Result<f64, String> {
    let with_unit = || text.parse::<jiff::SignedDuration>().ok().map(|time| time.as_secs_f64());
    let seconds = text
        .parse()
        .ok()
        .or_else(with_unit)
        .filter(|&seconds: &f64| seconds.is_finite() && seconds > 0.0);
    seconds.ok_or_else(|| "expected a time above 0, such as 14s, 10m or 1h".to_owned())
}

/// `10%` or `0.1`. A bare 10 could mean either.
pub(super) fn share(text: &str) -> Result<f64, String> {
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().map(|percent: f64| percent / 100.0),
        None => text.trim().parse().ok().filter(|&share| share <= 1.0),
    };
    share
        .filter(|&share| share >= 0.0)
        .ok_or_else(|| "expected a percentage such as 10%, or a share from 0 to 1".to_owned())
}

impl FitArgs {
    pub(super) fn run(&self) -> Result<()> {
        let (stock, log) = stock_plan(&self.settings)?;
        let logged =
            log.and_then(|log| log.warmup_seconds).map(|seconds| seconds / stock.graphs() as f64);
        let per_graph = self.per_graph.or(logged);
        let mut options = self.fitting.options()?;
        if let Some(seconds) = self.max_warmup {
            let per_graph = per_graph
                .context("--max-warmup needs --per-graph, or a --log that shows a warm-up")?;
            options.budget = Budget::Warmup { seconds, per_graph };
        }
        options.budget = self
            .max_graphs
            .map(Budget::Graphs)
            .or(self.max_waste.map(Budget::Waste))
            .unwrap_or(options.budget);
        let workload = (!self.workload.is_empty())
            .then(|| self.workload.read(stock.settings()))
            .transpose()?;
        let fitted = fit(stock.settings(), workload.as_ref(), &options)?;

        fitted
            .plan
            .changes_from(&stock)
            .take_while(|change| matches!(change, crate::plan::Change::Set { .. }))
            .for_each(note);
        describe(&fitted.summary, &options, per_graph);
        note_peaks(&fitted.plan, &stock);
        save(&fitted.plan, &self.output)?;
        match &self.summary {
            Some(path) => files::write(Some(path), |out| {
                Ok(writeln!(out, "{}", serde_json::to_string_pretty(&fitted.summary)?)?)
            }),
            None => Ok(()),
        }
    }
}

fn describe(summary: &Summary, options: &Options, per_graph: Option<f64>) {
    let Summary { budget, graphs, stock_graphs, blowup, .. } = *summary;
    match &summary.trial {
        Some(Trial { held_out, fitted, stock }) => {
            let steps = match held_out {
                true => "Fitted on the earlier half of the workload and judged on the later half",
                false => "In-sample, as the workload has no order to split it by",
            };
            let row = |name: &str, score: &Score| {
                [
                    name.to_owned(),
                    score.graphs.to_string(),
                    waste_cell(score),
                    score.missed_steps.to_string(),
                    format!("{:.2}", score.blowup),
                ]
            };
            let rows = table(
                ["plan", "graphs", "waste", "missed steps", "blow-up"],
                [row("fitted", fitted), row("stock", stock)],
            );
            note(format_args!("{steps}, in {}:\n{rows}", options.cost));
            if fitted.missed_steps > 0 {
                let share = 100.0 * fitted.missed_steps as f64 / fitted.steps as f64;
                note(format_args!(
                    "{share:.1}% of these steps lie beyond the plan's limits, and add no waste; `padplan check` names the limits."
                ));
            }
        }
        None => note("With no workload, this is the plan with the least blow-up."),
    }
    if summary.kept_stock {
        note("The fit shows no gain, so the plan is the covered stock plan.");
    }
    note(format_args!(
        "The final plan has {graphs} graphs of {budget} allowed (stock: {stock_graphs}) and a blow-up of {blowup:.2}."
    ));
    if let (Some(waste), Some(bound)) = (summary.waste, summary.lower_bound) {
        let [waste, bound] = [waste, bound].map(|share| 100.0 * share);
        note(format_args!(
            "In-sample it wastes {waste:.2}% of the whole workload; the lower bound for this budget is {bound:.2}%."
        ));
    }
    if blowup > options.max_blowup {
        note(format_args!(
            "The runner's alignment does not allow a blow-up of {} for every shape.",
            options.max_blowup
        ));
    }
    if let Some(each) = per_graph {
        let [ours, theirs] = [graphs, stock_graphs].map(|graphs| graphs as f64 * each);
        note(format_args!(
            "At {each:.1} s a graph, warm-up takes {ours:.0} s (stock: {theirs:.0} s)."
        ));
    }
}
