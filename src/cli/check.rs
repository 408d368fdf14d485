//! `padplan check`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::output::OutputArgs;
use super::plan::starting_plan;
use super::settings::SettingsArgs;
use crate::plan::Check;

/// Of each phase's gaps and each kind of fault, in the view for people.
const SHOWN: usize = 16;

/// Prove that every reachable shape has a warmed bucket; exit 1 on a gap or a fault
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  padplan check plan.yaml
  padplan check plan.yaml --max-num-seqs 128")]
pub(super) struct CheckArgs {
    /// The plan file; without one, the stock plan of the settings
    plan: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

impl CheckArgs {
    /// Whether the plan passed.
    pub(super) fn run(&self) -> Result<bool> {
        let check = starting_plan(self.plan.as_deref(), &self.settings)?.0.check()?;
        match self.output.emit(&check, |out| describe(&check, out)) {
            // The verdict must survive `| head`.
            Err(error) if !super::files::is_closed_pipe(&error) => Err(error),
            _ => Ok(check.passed()),
        }
    }
}

fn describe(check: &Check, out: &mut dyn Write) -> io::Result<()> {
    let mut hidden = check.unlisted;
    for gaps in check.gaps.chunk_by(|a, b| a.phase == b.phase) {
        gaps.iter().take(SHOWN).try_for_each(|gap| {
            writeln!(out, "gap: {} {}: {}", gap.phase, gap.shape, gap.reason)
        })?;
        hidden += gaps.len().saturating_sub(SHOWN) as u64;
    }
    for faults in check.faults.chunk_by(|a, b| a.kind == b.kind) {
        faults.iter().take(SHOWN).try_for_each(|fault| {
            writeln!(out, "fault, {}: {}", fault.kind.name(), fault.reason)
        })?;
        hidden += faults.len().saturating_sub(SHOWN) as u64;
    }
    if hidden > 0 {
        writeln!(out, "and {hidden} more; --format json lists up to a thousand of each")?;
    }
    check.beyond_limits.iter().try_for_each(|text| writeln!(out, "beyond the limits: {text}"))?;
    if check.beyond_limits.is_empty() {
        writeln!(out, "beyond the limits: nothing is reachable")?;
    }
    match (check.covered, check.passed()) {
        (_, true) => {
            writeln!(out, "covered: every reachable shape within the limits has a warmed bucket")
        }
        (true, false) => writeln!(out, "covered, but with faults; `padplan plan` mends them"),
        (false, _) => writeln!(out, "not covered; `padplan plan` mends this or says why it cannot"),
    }
}
