//! `padplan lookup` and `padplan warmup`: questions put to a plan file.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use serde::Serialize;

use super::output::{OutputArgs, table};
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
    pub(super) fn run(&self) -> Result<()> {
        let plan = load(&self.plan)?;
        let scenarios = plan
            .warmup()
            .map(|step| Scenario { dummy_requests: plan.dummy_requests(&step), step })
            .collect_vec();
        self.output.emit(&scenarios, |out| {
            scenarios.iter().try_for_each(|Scenario { step, dummy_requests }| {
                let groups = dummy_requests.iter().format_with(", ", |group, f| {
                    f(&format_args!(
                        "{} x {} tokens after {}",
                        group.count, group.query_tokens, group.context_tokens
                    ))?;
                    group.block_id.map_or(Ok(()), |id| f(&format_args!(" on block {id}")))
                });
                writeln!(out, "{} {}: {groups}", step.phase, step.shape)
            })
        })
    }
}
