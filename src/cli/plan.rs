//! `padplan plan`, and what the other commands share with it: loading, saving and describing plans.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use itertools::{EitherOrBoth, Itertools};

use super::files;
use super::output::{Format, OutputArgs, note, table};
use super::settings::SettingsArgs;
use crate::limits::MAX_FILE_BYTES;
use crate::plan::{Change, Phase};
use crate::settings::read::StartupLog;
use crate::{Plan, Runner, Settings};

/// More changes than this are counted, unless all are asked for.
const CHANGES_SHOWN: usize = 200;
/// A longer ladder is shown by its ends.
const RUNGS_SHOWN: usize = 64;

/// Plan a runner's buckets: its own, mended until none is missing
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  padplan plan --runner gaudi --max-model-len 8192 --num-blocks 4096 -o plan.yaml
  padplan plan --env-file examples/launch.sh --num-blocks 4096 --stock
  padplan plan plan.yaml -o plan.yaml")]
pub(super) struct PlanArgs {
    /// A plan file to mend and rewrite, in place of the stock plan
    plan: Option<PathBuf>,
    /// Give the runner's own buckets, faults included
    #[arg(long)]
    stock: bool,
    /// List every change, however many
    #[arg(long)]
    all_changes: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

impl PlanArgs {
    pub(super) fn run(&self) -> Result<()> {
        let (start, _) = starting_plan(self.plan.as_deref(), &self.settings)?;
        let stock =
            if start.is_stock() { Ok(start.clone()) } else { Plan::stock(start.settings()) };
        if self.stock {
            return save(&stock?, &self.output);
        }
        let plan = start.mended()?;
        let mut changes = plan.changes_from(&start).peekable();
        if changes.peek().is_some() {
            note("Changes:");
        }
        let shown = if self.all_changes { usize::MAX } else { CHANGES_SHOWN };
        changes.by_ref().take(shown).for_each(|change| note(format_args!("  {change}")));
        match changes.count() {
            0 => {}
            more => note(format_args!("  and {more} more; --all-changes lists them")),
        }
        note_dealt_buckets(&plan, &start);
        if let Ok(stock) = stock {
            note_peaks(&plan, &stock);
        }
        save(&plan, &self.output)
    }
}

pub(crate) fn load(path: &Path) -> Result<Plan> {
    files::parse(path, MAX_FILE_BYTES, Plan::from_text)
}

/// The plan at `path` under any new settings or, without one, the stock plan of the settings.
pub(super) fn starting_plan(
    path: Option<&Path>,
    args: &SettingsArgs,
) -> Result<(Plan, Option<StartupLog>)> {
    let Some(path) = path else { return stock_plan(args) };
    let plan = load(path)?;
    let gathered = args.gather(Some(plan.settings()))?;
    if !gathered.given {
        return Ok((plan, None));
    }
    if gathered.settings.runner != Some(plan.runner()) {
        bail!(
            "{} is a plan for {}, and the settings are for another runner",
            files::name(path),
            plan.runner()
        );
    }
    note_verdicts(&gathered.settings)?;
    let plan = plan.with_settings(&gathered.settings)?;
    gathered.log.iter().for_each(|log| compare_with_log(&plan, log));
    Ok((plan, gathered.log))
}

/// The stock plan of the settings, with notes on what became of each.
pub(super) fn stock_plan(args: &SettingsArgs) -> Result<(Plan, Option<StartupLog>)> {
    let gathered = args.gather(None)?;
    note_verdicts(&gathered.settings)?;
    let plan = Plan::stock(&gathered.settings)?;
    gathered.log.iter().for_each(|log| compare_with_log(&plan, log));
    Ok((plan, gathered.log))
}

fn note_verdicts(settings: &Settings) -> Result<()> {
    let verdicts = Plan::verdicts(settings)?;
    let assumed = verdicts.iter().any(|v| {
        v.source == "default" && (v.name.starts_with("max_num") || v.name.ends_with("max_bs"))
    });
    if !verdicts.is_empty() {
        let rows = verdicts
            .into_iter()
            .map(|v| [v.name, shortened(&v.value), v.source, v.effect.to_string()]);
        note(table(["setting", "value", "source", "verdict"], rows) + "\n");
    }
    if assumed && matches!(settings.chosen_runner()?, Runner::Vllm | Runner::Sglang) {
        note(
            "The server raises its default limits on large GPUs: give them, or its start-up log with --log.",
        );
    }
    Ok(())
}

fn shortened(value: &str) -> String {
    let mut shown: String = value.escape_debug().take(41).collect();
    if shown.chars().count() > 40 {
        shown.push_str("...");
    }
    shown
}

fn compare_with_log(plan: &Plan, log: &StartupLog) {
    let whose = if plan.is_stock() { "stock" } else { "the plan" };
    for (name, logged) in &log.buckets {
        let Ok(phase) = plan.phase(name) else { continue };
        let mut differences = logged
            .iter()
            .copied()
            .merge_join_by(phase.buckets(), Ord::cmp)
            .filter(|pair| !pair.is_both());
        let first = match differences.next() {
            Some(EitherOrBoth::Left(bucket)) => format!("only the log has {bucket}"),
            Some(EitherOrBoth::Right(bucket)) => format!("only {whose} has {bucket}"),
            _ => {
                note(format_args!("The {} {name} buckets in the log match {whose}.", logged.len()));
                continue;
            }
        };
        note(format_args!(
            "The {name} buckets in the log differ from {whose} in {} places ({first}): the runner had other \
             settings, or is not the version that padplan models.",
            1 + differences.count()
        ));
    }
    if let Some((phase, shape)) = log.missed.first() {
        note(format_args!(
            "The log shows {} shapes that were not warmed, the first {phase} {shape}.",
            log.missed.len()
        ));
    }
    if let Some(seconds) = log.warmup_seconds {
        let each = seconds / plan.graphs() as f64;
        note(format_args!(
            "Warm-up took {seconds:.0} s in the log, {each:.1} s for each graph of {whose}."
        ));
    }
}

/// Merged prefill can need a bucket beyond the model length, whose query every shorter one is then padded to.
fn note_dealt_buckets(plan: &Plan, start: &Plan) {
    let engine = &plan.settings().engine;
    let Some((length, block)) = engine.max_model_len.zip(engine.block_size) else { return };
    let dealt = plan.changes_from(start).find_map(|change| match change {
        Change::Added { phase: "prompt", bucket }
        | Change::Raised { phase: "prompt", to: bucket, .. } => {
            bucket.shape().filter(|bucket| bucket.blocks > length.div_ceil(block))
        }
        _ => None,
    });
    if let Some(bucket) = dealt {
        note(format_args!(
            "Under merged prefill, warm-up reaches some contexts only through {bucket}, and prompts with such a \
             context are padded to {} tokens. A lower max_num_batched_tokens pads less.",
            bucket.query
        ));
    }
}

pub(super) fn note_peaks(plan: &Plan, stock: &Plan) {
    let peaks = plan.peaks_above(stock);
    if !peaks.is_empty() {
        let shapes = peaks
            .iter()
            .take(3)
            .format_with(", ", |step, f| f(&format_args!("{} {}", step.phase, step.shape)));
        note(format_args!(
            "Larger than the stock plan's largest bucket: {shapes}. The runner measures memory with a shape of its \
             own, so leave room for this."
        ));
    }
}

/// Writes the plan file, or its summary if neither a file nor a format was asked for.
pub(super) fn save(plan: &Plan, output: &OutputArgs) -> Result<()> {
    // A summary in a file would be a plan lost.
    let format = match output.format() {
        Format::Table if output.format.is_none() && output.output.is_some() => Format::Yaml,
        format => format,
    };
    files::write(output.output.as_deref(), |out| match format {
        Format::Table => Ok(summarise(plan, out)?),
        Format::Json => Ok(plan.write_json(out)?),
        Format::Yaml => Ok(plan.write_yaml(out)?),
    })?;
    match &output.output {
        Some(path) if path != Path::new("-") => note(format_args!(
            "Wrote {}: {} graphs for {}.",
            path.display(),
            plan.graphs(),
            plan.runner()
        )),
        None if output.format.is_none() => note("This is a summary; -o plan.yaml saves the plan."),
        _ => {}
    }
    Ok(())
}

fn summarise(plan: &Plan, out: &mut dyn Write) -> io::Result<()> {
    let kind = if plan.is_stock() { "stock" } else { "covered" };
    writeln!(out, "{}, {kind}: {} graphs", plan.runner(), plan.graphs())?;
    let rows = plan
        .phases()
        .iter()
        .map(|phase| [phase.name().to_owned(), phase.len().to_string(), outline(phase)]);
    writeln!(out, "{}", table(["phase", "buckets", "sizes"], rows))?;
    let shapes =
        plan.profile_run().into_iter().map(|step| format!("{} {}", step.phase, step.shape));
    writeln!(out, "profile run: {}", shapes.format(", "))
}

fn outline(phase: &Phase) -> String {
    if phase.ladder().is_some() && phase.len() <= RUNGS_SHOWN {
        return phase.buckets().join(" ");
    }
    [phase.buckets().next(), phase.buckets().next_back()].into_iter().flatten().dedup().join(" to ")
}
