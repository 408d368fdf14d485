//! `padplan ladder`.

use anyhow::Result;
use clap::{Args, Subcommand};
use itertools::Itertools;

use super::output::OutputArgs;
use crate::ladder::Rule;

#[derive(Subcommand, Debug)]
pub(super) enum LadderCommand {
    /// TPU token sizes: doubling, or doubling and then a fixed gap
    #[command(after_help = "Example:\n  padplan ladder tokens --min 16 --max 2048 --gap 256")]
    Tokens {
        /// The distance between rungs once doubling reaches it; 0 doubles all the way
        #[arg(long, default_value_t = 0)]
        gap: u64,
        #[command(flatten)]
        common: Common,
    },
    /// TPU request counts: powers of two, then the maximum
    #[command(after_help = "Example:\n  padplan ladder requests --min 8 --max 100")]
    Requests {
        #[command(flatten)]
        common: Common,
    },
    /// Gaudi's `lin`: doubling up to the step, then its multiples
    #[command(after_help = "Example:\n  padplan ladder linear --min 1 --step 32 --max 100")]
    Linear {
        /// The distance between rungs
        #[arg(long)]
        step: u64,
        #[command(flatten)]
        common: Common,
    },
    /// Gaudi's `exp`: equal ratios, rounded up to the step
    #[command(
        after_help = "Example:\n  padplan ladder exponential --min 128 --step 128 --max 4096 --limit 6"
    )]
    Exponential {
        /// Rungs are multiples of this
        #[arg(long)]
        step: u64,
        /// The most rungs
        #[arg(long)]
        limit: u64,
        /// End at the maximum without rounding, as under contiguous paged attention
        #[arg(long)]
        contiguous_pa: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Gaudi's `pad`: linear, without the rungs that the padding bounds do not need
    #[command(
        after_help = "Example:\n  padplan ladder padding-aware --min 16 --step 16 --max 128 --pad-max 32 --pad-percent 25"
    )]
    PaddingAware {
        /// The distance between candidate rungs
        #[arg(long)]
        step: u64,
        /// The most padding; 0 is no bound
        #[arg(long)]
        pad_max: u64,
        /// The most padding as a share of the rung, from 0 to 50
        #[arg(long)]
        pad_percent: u64,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args, Debug)]
pub(super) struct Common {
    /// The smallest size
    #[arg(long)]
    min: u64,
    /// The largest size to hold
    #[arg(long)]
    max: u64,
    /// Print the runner's own ladder, which may stop short of the maximum
    #[arg(long)]
    stock: bool,
    #[command(flatten)]
    output: OutputArgs,
}

impl LadderCommand {
    pub(super) fn run(&self) -> Result<()> {
        let (Self::Tokens { common, .. }
        | Self::Requests { common }
        | Self::Linear { common, .. }
        | Self::Exponential { common, .. }
        | Self::PaddingAware { common, .. }) = self;
        let Common { min, max, .. } = *common;
        let rule = match *self {
            Self::Tokens { gap, .. } => Rule::Tokens { min, max, gap },
            Self::Requests { .. } => Rule::Requests { min, max },
            Self::Linear { step, .. } => Rule::Linear { min, step, max },
            Self::Exponential { step, limit, contiguous_pa, .. } => {
                Rule::Exponential { min, step, max, limit, contiguous_pa }
            }
            Self::PaddingAware { step, pad_max, pad_percent, .. } => {
                Rule::PaddingAware { min, step, max, pad_max, pad_percent }
            }
        };
        let ladder = if common.stock { rule.stock() } else { rule.ladder() }?;
        common.output.emit(&ladder, |out| writeln!(out, "{}", ladder.iter().format(" ")))
    }
}
