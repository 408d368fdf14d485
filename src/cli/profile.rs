//! The profile commands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand};
use itertools::Itertools;

use super::output::OutputArgs;
use super::workload::WorkloadArgs;
use super::{files, output, plan};
use crate::fit::{Cost, CostTable};
use crate::limits::MAX_FILE_BYTES;
use crate::profile::{
    ApiGroup, LayerTable, LayerView, MergeError, ProfileShape, ProfilerSettings, Reason,
    ShapeChoice, TableKind, merge_traces, shapes,
};

#[derive(Subcommand, Debug)]
pub(super) enum ProfileCommand {
    /// Print a table of vLLM's layerwise profile
    #[command(
        after_help = "Example:\n  padplan profile layers --json-trace examples/profile/layers.json --phase prefill --depth 2"
    )]
    Layers(LayersArgs),
    /// Put a runner's host events and a PyTorch trace on one timeline
    #[command(
        after_help = "Example:\n  padplan profile merge --host examples/profile/host.json --torch examples/profile/torch.json -o timeline.json.gz"
    )]
    Merge(MergeArgs),
    /// Write Gaudi's profiler settings, and print the variables to start the server with
    #[command(
        after_help = "Example:\n  padplan profile config -o profiler.json --trace-dir /data/traces"
    )]
    Config(ConfigArgs),
    /// List the shapes worth profiling: peak memory, and most of the cost
    #[command(
        after_help = "Example:\n  padplan profile shapes plan.yaml --workload examples/requests.csv --cost-table costs.csv"
    )]
    Shapes(Box<ShapesArgs>),
}

impl ProfileCommand {
    pub(super) fn run(&self) -> Result<()> {
        match self {
            Self::Layers(args) => args.run(),
            Self::Merge(args) => args.run(),
            Self::Config(args) => args.run(),
            Self::Shapes(args) => args.run(),
        }
    }
}

#[derive(Args, Debug)]
pub(super) struct LayersArgs {
    /// The profile, as vLLM's layerwise profiler saved it
    #[arg(long, value_name = "FILE")]
    json_trace: PathBuf,
    /// prefill, decode_1, decode_2 and so on
    #[arg(long)]
    phase: String,
    /// summary adds up layers of one name; model lists each call
    #[arg(long, default_value = "summary", value_name = "summary|model")]
    table: TableKind,
    /// The deepest level to show; 0 is the outermost
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Under each layer, show only the N rows with the most device time
    #[arg(long, value_name = "N")]
    top: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    output: OutputArgs,
}

impl LayersArgs {
    fn run(&self) -> Result<()> {
        let view =
            LayerView { table: self.table, depth: self.depth, top: self.top.map(Into::into) };
        let table = files::parse(&self.json_trace, MAX_FILE_BYTES, |json| {
            LayerTable::read(json, &self.phase, view)
        })?;
        self.output.emit(&table.rows, |out| write!(out, "{table}"))
    }
}

#[derive(Args, Debug)]
pub(super) struct MergeArgs {
    /// Gaudi's server_events file, or a timeline that padplan wrote
    #[arg(long, value_name = "FILE")]
    host: PathBuf,
    /// The PyTorch profiler's trace
    #[arg(long, value_name = "FILE")]
    torch: PathBuf,
    /// Write the merged trace to FILE, gzipped if its name ends in .gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl MergeArgs {
    fn run(&self) -> Result<()> {
        let is_piped = |path: &Path| path == Path::new("-");
        ensure!(
            !(is_piped(&self.host) && is_piped(&self.torch)),
            "only one trace can come from standard input"
        );
        let merged = merge_files(&self.host, &self.torch, self.output.as_deref())?;
        let (host, torch) = (merged.host_events, merged.torch_events);
        output::note(format_args!("merged {host} host events and {torch} PyTorch events"));
        Ok(())
    }
}

/// Merges the traces at two paths into `output`. An error names the file that it comes from.
pub(crate) fn merge_files(
    host: &Path,
    torch: &Path,
    output: Option<&Path>,
) -> Result<crate::profile::Merged> {
    files::write(output, |out| {
        // Each `read` names its own file if it cannot be opened.
        let merged = files::read(host, |host| {
            Ok(files::read(torch, |torch| Ok(merge_traces(host, torch, out))))
        });
        merged??.map_err(|error| match error {
            MergeError::Host(error) => anyhow!(error).context(files::name(host)),
            MergeError::Torch(error) => anyhow!(error).context(files::name(torch)),
            output => output.into(),
        })
    })
}

#[derive(Args, Debug)]
pub(super) struct ConfigArgs {
    /// Trace the device too
    #[arg(long)]
    hardware_trace: bool,
    /// Trace these groups of host calls: hccl, hlthunk, synapse
    #[arg(long, value_name = "GROUP,...", value_delimiter = ',')]
    api_group: Vec<ApiGroup>,
    /// The folder in which the server saves its traces
    #[arg(long, value_name = "FOLDER", default_value = "traces")]
    trace_dir: String,
    /// The name of the settings file in the server's container, if it is not that of -o
    #[arg(long, value_name = "PATH")]
    runner_path: Option<String>,
    /// Write the settings to FILE; without it they go to standard output, and the variables to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl ConfigArgs {
    fn run(&self) -> Result<()> {
        let settings = ProfilerSettings {
            hardware_trace: self.hardware_trace,
            api_groups: self.api_group.clone(),
        };
        let file = self.output.as_deref().filter(|&path| path != Path::new("-"));
        let local = std::path::absolute(file.unwrap_or(Path::new("profiler.json")))?;
        let config =
            self.runner_path.clone().unwrap_or_else(|| local.to_string_lossy().into_owned());
        let lines: Vec<_> = ProfilerSettings::variables(&config, &self.trace_dir)
            .iter()
            .map(|(name, value)| {
                shlex::try_quote(value).map(|value| format!("export {name}={value}"))
            })
            .try_collect()
            .context("a path cannot be written as shell")?;
        let shell = format!(
            "{}\n# POST to /start_profile and /stop_profile to bound the capture.",
            lines.join("\n")
        );
        files::write(file, |out| Ok(writeln!(out, "{:#}", settings.to_json())?))?;
        match file {
            Some(_) => files::write(None, |out| Ok(writeln!(out, "{shell}")?)),
            None => {
                output::note(format_args!(
                    "# With these settings saved as {}:\n{shell}",
                    config.escape_debug()
                ));
                Ok(())
            }
        }
    }
}

#[derive(Args, Debug)]
pub(super) struct ShapesArgs {
    /// The plan file
    plan: PathBuf,
    /// List the costliest buckets of each phase until they carry this share of its cost, such as 90%
    #[arg(long, value_parser = super::fit::share, default_value_t = ShapeChoice::default().share)]
    share: f64,
    /// List at most N buckets of a phase for their cost
    #[arg(long, value_name = "N", default_value_t = ShapeChoice::default().top)]
    top: usize,
    /// Rank by measured times, as `tokens,ms` or `phase,batch,query,blocks,ms`
    #[arg(long, value_name = "FILE")]
    cost: Option<PathBuf>,
    /// Write a new FILE with the shapes and an empty ms column, to fill in for `fit --cost`
    #[arg(long, value_name = "FILE")]
    cost_table: Option<PathBuf>,
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl ShapesArgs {
    fn run(&self) -> Result<()> {
        let plan = plan::load(&self.plan)?;
        let table = self.cost.as_deref().map(|path| files::read(path, |csv| CostTable::read(csv)));
        let choice = ShapeChoice {
            share: self.share,
            top: self.top,
            range: self.cost_table.is_some(),
            cost: Cost { table: table.transpose()?, ..Cost::default() },
        };
        let workload = (!self.workload.is_empty()).then(|| self.workload.read(plan.settings()));
        let workload = workload.transpose()?;
        let list = shapes(&plan, workload.as_ref(), &choice)?;
        if let Some(path) = &self.cost_table {
            ensure!(
                !path.is_file() || files::parse(path, MAX_FILE_BYTES, |csv| Ok(is_unfilled(csv)))?,
                "{} exists and is not an empty cost table; move it, or choose another name",
                path.display()
            );
            files::write(Some(path), |out| Ok(list.write_cost_table(out)?))?;
        }
        // The table has taken standard output.
        if self.cost_table.as_deref() == Some("-".as_ref()) && self.output.output.is_none() {
            return Ok(());
        }
        self.output.emit(&list.shapes, |out| {
            let has_variables = list.shapes.iter().any(|listed| !listed.env.is_empty());
            let shown = |name, is_shown| if is_shown { name } else { "" };
            let header = [
                "phase",
                "shape",
                "why",
                shown("steps", workload.is_some()),
                shown("cost", workload.is_some()),
                shown("start the server with", has_variables),
            ];
            writeln!(out, "{}", output::table(header, list.shapes.iter().map(shape_row)))?;
            if workload.is_some() {
                writeln!(out, "Cost is the share of the phase, in {}.", choice.cost)?;
                writeln!(out, "These shapes carry {}.", carried(&list.shapes))?;
            }
            if list.missed_steps > 0 {
                writeln!(out, "{} steps have no bucket and are left out.", list.missed_steps)?;
            }
            if has_variables {
                writeln!(out, "Set one variable for each run: the server profiles it and exits.")?;
            }
            Ok(())
        })
    }
}

/// Measurements take hours to make, so only a table without any is replaced.
fn is_unfilled(csv: &str) -> bool {
    csv.lines().enumerate().all(|(row, line)| line.ends_with(if row == 0 { ",ms" } else { "," }))
}

/// Each phase's listed share, which `--top` can keep below `--share`.
fn carried(shapes: &[ProfileShape]) -> String {
    let totals = shapes.chunk_by(|a, b| a.phase == b.phase).filter_map(|listed| {
        let share: f64 = listed.iter().map(|shape| shape.cost_share).sum::<Option<f64>>()?;
        Some(format!("{:.1}% of {}", 100.0 * share, listed[0].phase.escape_debug()))
    });
    totals.reduce(|all, next| format!("{all} and {next}")).unwrap_or("no cost".to_owned())
}

fn shape_row(listed: &ProfileShape) -> [String; 6] {
    let why = listed.reasons.iter().map(|reason| match reason {
        Reason::PeakMemory => "peak memory",
        Reason::Cost => "cost",
        Reason::Range => "range",
    });
    [
        listed.phase.escape_debug().to_string(),
        listed.shape.to_string(),
        why.format(", ").to_string(),
        listed.steps.map(|steps| steps.to_string()).unwrap_or_default(),
        listed.cost_share.map(|share| format!("{:.1}%", 100.0 * share)).unwrap_or_default(),
        listed.env.iter().map(|(name, value)| format!("{name}={value}")).join(" "),
    ]
}
