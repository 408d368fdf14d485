//! `padplan lookup` and `padplan warmup`: questions put to a plan file.

use std::fmt;
use std::io::{self, Write};
use std::iter::repeat;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use itertools::{Itertools, chain};
use serde::Serialize;

use super::files;
use super::output::{Format, OutputArgs, table};
use super::plan::load;
use crate::Extent;
use crate::plan::{DummyRequests, WarmupStep};

/// Find the bucket that a shape is padded to
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  padplan lookup plan.yaml prompt 1,412,0 1,1665,49")]
pub(super) struct LookupArgs {
    /// The plan file
    plan: PathBuf,
    /// A key under `buckets`, such as prompt, decode or tokens
    phase: String,
    /// A size such as 412, or batch,query,blocks such as 1,412,0
    #[arg(required = true, value_name = "SHAPE")]
    shapes: Vec<Extent>,
    #[command(flatten)]
    output: OutputArgs,
}

impl LookupArgs {
    pub(super) fn run(&self) -> Result<()> {
        let plan = load(&self.plan)?;
        let answers: Vec<_> =
            self.shapes.iter().map(|&shape| plan.answer(&self.phase, shape)).try_collect()?;
        let cell = |extent: Option<Extent>| {
            extent.map_or_else(|| "-".to_owned(), |extent| extent.to_string())
        };
        let rows =
            answers.iter().map(|a| [Some(a.shape), a.bucket, a.fallback, a.served].map(cell));
        self.output.emit(&answers, |out| {
            writeln!(out, "{}", table(["shape", "bucket", "fallback", "served"], rows))
        })
    }
}

/// List the warm-up order, with the dummy requests that land on each bucket
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  padplan warmup plan.yaml --format json")]
pub(super) struct WarmupArgs {
    /// The plan file
    plan: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
struct Scenario<'a> {
    #[serde(flatten)]
    step: WarmupStep<'a>,
    dummy_requests: Vec<DummyRequests>,
}

impl WarmupArgs {
    /// Writes step by step, as a plan can have millions.
    pub(super) fn run(&self) -> Result<()> {
        let plan = load(&self.plan)?;
        let mut scenarios =
            plan.warmup().map(|step| Scenario { dummy_requests: plan.dummy_requests(&step), step });
        files::write(self.output.output.as_deref(), |out| {
            Ok(match self.output.format() {
                Format::Table => scenarios.try_for_each(|scenario| writeln!(out, "{scenario}")),
                Format::Yaml => {
                    scenarios.try_for_each(|scenario| write_json(out, "- ", &scenario, "\n"))
                }
                Format::Json => {
                    let mut marks = chain(["[\n"], repeat(",\n")).zip(scenarios);
                    marks.try_for_each(|(mark, scenario)| write_json(out, mark, &scenario, ""))?;
                    writeln!(out, "\n]")
                }
            }?)
        })
    }
}

fn write_json(
    out: &mut dyn Write,
    before: &str,
    value: &impl Serialize,
    after: &str,
) -> io::Result<()> {
    write!(out, "{before}{}{after}", serde_json::to_string(value)?)
}

impl fmt::Display for Scenario<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.step.phase, self.step.shape)?;
        self.step.requests.map_or(Ok(()), |requests| write!(f, " with {requests} requests"))?;
        let groups = self.dummy_requests.iter().format_with(", ", |group, f| {
            let DummyRequests { count, query_tokens, context_tokens, block_id } = group;
            f(&format_args!("{count} x (query {query_tokens}, context {context_tokens})"))?;
            block_id.map_or(Ok(()), |id| f(&format_args!(" on block {id}")))
        });
        write!(f, ": {groups}")
    }
}
