//! What a reader or a replay assumed or left out.

use std::fmt;

/// Why requests were left out of a replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Dropped {
    /// The trace marks them as failed, or they have no prompt.
    Failed,
    /// Prompt and output together are over this many tokens.
    TooLong(u64),
    /// They would not fit a cache of this many usable blocks even alone.
    OverCache(u64),
}

/// Something that a user should know about a result. It displays as a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Note {
    /// The input ends inside a record, on `line` if it has lines. Everything before it was read.
    CutOff { line: Option<u64> },
    /// `requests` were replayed, and a step was taken to last `step_us` plus `token_us` a token.
    Replayed { requests: u64, step_us: u64, token_us: u64 },
    /// `count` of the trace's `of` requests were not replayed.
    Dropped { count: u64, of: u64, why: Dropped },
    /// The engine key `name` was not given, so the replay had no such limit.
    Unbounded { name: &'static str },
    /// The settings ask for speculation, and the replay has no drafts.
    NoDrafts,
    /// The rows of a step table are not in step order, so its halves cannot be told apart.
    Shuffled,
    /// A Gaudi profile has this many warm-up batches, which were left out.
    WarmUp { batches: u64 },
    /// A Gaudi profile starts with the server and shows no end of warm-up.
    NoWarmUp,
    /// A vLLM log has both kinds of record; token counts came from the tables or from the iteration lines.
    CountedOnce { from_tables: bool },
    /// An SGLang log does not show its interval, so each decode line was taken for this many steps.
    AssumedInterval { steps: u64 },
    /// This many files held one TPU step each.
    SingleSteps { files: u64 },
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::CutOff { line } => {
                let place = line.map(|line| format!(" (line {line})")).unwrap_or_default();
                write!(f, "the last record is cut off{place}; everything before it was read")
            }
            Self::Replayed { requests, step_us, token_us } => write!(
                f,
                "replayed {requests} requests, assuming that a step takes {step_us} us plus \
                 {token_us} us a token (--step-us, --token-us)"
            ),
            Self::Dropped { count, of, why } => {
                write!(f, "dropped {count} of {of} requests: ")?;
                match why {
                    Dropped::Failed => f.write_str("failed, or without a prompt"),
                    Dropped::TooLong(most) => {
                        write!(f, "longer than max_model_len ({most} tokens)")
                    }
                    Dropped::OverCache(blocks) => {
                        write!(f, "larger than the whole KV cache ({blocks} usable blocks)")
                    }
                }
            }
            Self::Unbounded { name } => {
                write!(f, "{name} is not set, so the replay takes it as unbounded")
            }
            Self::NoDrafts => f.write_str("the replay has no speculation: one token a decode step"),
            Self::Shuffled => f.write_str(
                "the rows are not in step order, so they count as traffic without order; \
                 sort them by step to check a fit on later traffic",
            ),
            Self::WarmUp { batches } => write!(f, "left out {batches} warm-up batches"),
            Self::NoWarmUp => f.write_str(
                "no warm-up ends in this file; unless the server skipped warm-up, \
                 these batches are warm-up and not traffic",
            ),
            Self::CountedOnce { from_tables } => write!(
                f,
                "the log has CUDA graph tables and iteration lines; step sizes come from the {} alone",
                if from_tables { "tables" } else { "lines" }
            ),
            Self::AssumedInterval { steps } => write!(
                f,
                "each decode line is taken for {steps} steps, SGLang's default (--decode-log-interval)"
            ),
            Self::SingleSteps { files } => write!(
                f,
                "{files} files of one step each were read as one log; the phased profiler writes \
                 only the steps that it captures, and AGGREGATED_STATS_DIR records them all"
            ),
        }
    }
}
