//! `padplan report`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use itertools::Itertools;

use super::files;
use super::fit::seconds;
use super::output::note;
use super::score::{Comparison, Loaded};
use crate::Plan;
use crate::plan::DEFAULT_RUNNER_PATH;
use crate::report::Report;
use crate::settings::read::StartupLog;

/// Write one offline page that compares plans with stock
#[derive(Args, Debug)]
#[command(after_help = "Example:
  padplan report fitted.yaml --workload examples/requests.csv --per-graph 14s -o report.html")]
pub(super) struct ReportArgs {
    /// Write the page to FILE
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The warm-up time of one graph, such as 14s [default: from --log]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    per_graph: Option<f64>,
    /// Gaudi: the name of the bucket file where the runner runs
    #[arg(long, value_name = "PATH", default_value = DEFAULT_RUNNER_PATH)]
    runner_path: String,
    /// Leave out the curve of waste against graphs, which takes a fit for each point
    #[arg(long)]
    no_curve: bool,
    #[command(flatten)]
    comparison: Comparison,
}

impl ReportArgs {
    pub(super) fn run(&self) -> Result<()> {
        let options = self.comparison.fitting.options()?;
        let Loaded { plans, stock, workload, log } = self.comparison.load()?;
        let report = Report {
            options,
            per_graph: self.per_graph.or_else(|| per_graph(&log?, &plans, &stock)),
            sources: self.comparison.workload.names(),
            curve: !self.no_curve,
            runner_path: &self.runner_path,
            ..Report::new(&plans, &stock, &workload)
        };
        files::write(self.output.as_deref(), |out| Ok(report.write_html(out)?))?;
        self.output.iter().for_each(|path| note(format_args!("Wrote {}.", path.display())));
        Ok(())
    }
}

/// The logged warm-up, shared among the graphs of the plan whose buckets the log lists, or else of stock.
fn per_graph(log: &StartupLog, plans: &[(String, Plan)], stock: &Plan) -> Option<f64> {
    let was_logged = |plan: &&Plan| {
        log.buckets.iter().all(|(name, logged)| {
            plan.phase(name).is_ok_and(|phase| phase.buckets().eq(logged.iter().copied()))
        })
    };
    let candidates = std::iter::once(stock).chain(plans.iter().map(|(_, plan)| plan));
    let warmed = candidates.into_iter().find_or_first(was_logged)?;
    log.warmup_seconds.filter(|&seconds| seconds > 0.0).map(|all| all / warmed.graphs() as f64)
}
