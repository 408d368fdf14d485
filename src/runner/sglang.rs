//! SGLang's CUDA graph sizes: requests for decode, tokens for prefill.

use itertools::chain;

use super::{
    Buckets, Check, DummyRequests, Export, FaultKind, FreeAxis, Freedom, Grid, Model, Phase, Reach,
    WarmupStep, at_least_one, positive,
};
use crate::ladder::gcd;
use crate::limits::at_least_one_if_set;
use crate::{Engine, Error, Histogram, Ladder, Result};

const DECODE: &str = "decode";
const PREFILL: &str = "prefill";

/// Runs of sizes as (first, last, step).
type Runs = &'static [(u64, u64, usize)];
const PLAIN_DECODE: Runs =
    &[(1, 2, 1), (4, 12, 4), (16, 256, 8), (272, 496, 16), (512, u64::MAX, 32)];
const SPECULATIVE_DECODE: Runs =
    &[(1, 8, 1), (10, 32, 2), (40, 64, 4), (72, 256, 8), (272, u64::MAX, 16)];
const UNPADDED_DECODE: Runs = &[(1, u64::MAX, 1)];
const PREFILL_RUNS: Runs = &[
    (4, 32, 4),
    (48, 256, 16),
    (288, 512, 32),
    (576, 1024, 64),
    (1280, 4096, 256),
    (4608, u64::MAX, 512),
];

fn sizes(runs: Runs, most: u64) -> impl Iterator<Item = u64> {
    runs.iter().flat_map(move |&(first, last, step)| (first..=last.min(most)).step_by(step))
}

#[derive(Debug)]
pub(super) struct Sglang {
    engine: Engine,
    decode: Captures,
    prefill: Captures,
}

/// What the runner accepts and must serve in one phase.
#[derive(Debug)]
struct Captures {
    phase: &'static str,
    /// The configured largest size.
    largest: u64,
    /// The largest size that is sent and meant to have a graph.
    limit: u64,
    /// Sizes must be multiples of this, and at most `ceiling`.
    step: u64,
    ceiling: u64,
    reach: Reach,
}

impl Sglang {
    pub fn new(engine: &mut Engine) -> Result<Self> {
        let overlap = engine.two_batch_overlap == Some(true);
        let mut alignment = at_least_one_if_set("attention_tp_size", engine.attention_tp_size)?
            .unwrap_or(1)
            << u32::from(overlap);
        let context_ranks =
            at_least_one_if_set("attention_cp_size", engine.attention_cp_size)?.unwrap_or(1);
        if !alignment.is_multiple_of(context_ranks) {
            alignment = at_least_one("attention_cp_size", alignment * context_ranks)?;
        }
        let width = if overlap { 1 } else { engine.num_speculative_tokens.unwrap_or(0) + 1 };
        let pool = at_least_one_if_set("max_num_seqs", engine.max_num_seqs)?;
        let chunk = at_least_one_if_set("max_num_batched_tokens", engine.max_num_batched_tokens)?;

        // The defaults are those for a GPU of unknown size.
        let largest = largest(
            DECODE,
            &engine.decode_bs,
            &mut engine.decode_max_bs,
            pool.unwrap_or(160).min(160),
        )?;
        let decode = Captures {
            phase: DECODE,
            largest,
            limit: largest.min(pool.unwrap_or(u64::MAX)),
            step: alignment / gcd(alignment, width),
            ceiling: pool.map_or(u64::MAX, |pool| pool.next_multiple_of(alignment)),
            reach: if engine.disable_cuda_graph_padding == Some(true) {
                Reach::Exact
            } else {
                Reach::Any
            },
        };
        let largest = largest_prefill(engine)?;
        let limit = largest.min(chunk.unwrap_or(u64::MAX));
        let prefill = Captures {
            phase: PREFILL,
            largest,
            limit,
            step: alignment,
            ceiling: u64::MAX,
            reach: Reach::Double,
        };
        Ok(Self { engine: engine.clone(), decode, prefill })
    }

    fn both(&self) -> [&Captures; 2] {
        [&self.decode, &self.prefill]
    }

    fn stock_decode(&self) -> Result<Ladder> {
        let Captures { largest, ceiling, .. } = self.decode;
        let speculative =
            self.engine.speculative.unwrap_or(self.engine.num_speculative_tokens.unwrap_or(0) > 0);
        let runs = match self.decode.reach {
            Reach::Exact => UNPADDED_DECODE,
            _ if speculative => SPECULATIVE_DECODE,
            _ => PLAIN_DECODE,
        };
        let asked = match &self.engine.decode_bs {
            Some(listed) => Ladder::new(listed.iter().copied()),
            None => Ladder::new(sizes(runs, largest).chain([largest])),
        }?;
        self.decode.kept(asked.iter().chain((largest > ceiling).then_some(ceiling))).map_err(|_| {
            let problem = format!(
                "no size up to {largest} is a multiple of the alignment, {}",
                self.decode.step
            );
            Error::setting("decode_max_bs", problem)
        })
    }

    fn stock_prefill(&self) -> Result<Ladder> {
        let aligned = |size: u64| size.next_multiple_of(self.prefill.step);
        match &self.engine.prefill_bs {
            Some(listed) => Ladder::new(listed.iter().copied().map(aligned)),
            None if self.prefill.largest < 4 => {
                Err(Error::setting("prefill_max_bs", "the runner's smallest size is 4"))
            }
            None => Ladder::new(sizes(PREFILL_RUNS, self.prefill.largest).map(aligned)),
        }
    }
}

pub(super) fn largest_prefill(engine: &mut Engine) -> Result<u64> {
    let chunk = engine.max_num_batched_tokens.unwrap_or(4096);
    largest(PREFILL, &engine.prefill_bs, &mut engine.prefill_max_bs, chunk)
}

fn largest(
    phase: &str,
    listed: &Option<Vec<u64>>,
    max: &mut Option<u64>,
    default: u64,
) -> Result<u64> {
    let Some(listed) = listed else { return positive(&format!("{phase}_max_bs"), max, default) };
    at_least_one(&format!("{phase}_bs"), listed.iter().copied().min().unwrap_or(0))?;
    Ok(listed.iter().copied().max().unwrap_or(default))
}

impl Captures {
    fn accepts(&self, size: u64) -> bool {
        size.is_multiple_of(self.step) && size <= self.ceiling
    }

    fn kept(&self, sizes: impl Iterator<Item = u64>) -> Result<Ladder> {
        Ladder::new(sizes.filter(|&size| self.accepts(size)))
    }

    /// The first size above `rung` that some aligned rung could serve.
    fn first_above(&self, rung: u64) -> u64 {
        match self.reach {
            Reach::Any => rung + 1,
            Reach::Double => (rung + 1).max(self.step.div_ceil(2)),
            Reach::Exact => rung + self.step,
        }
    }

    /// Without padding, only multiples of the alignment can have a graph.
    fn unit(&self) -> u64 {
        if self.reach == Reach::Exact { self.step } else { 1 }
    }

    /// The largest size that must have a graph.
    fn last(&self) -> u64 {
        self.limit - self.limit % self.unit()
    }

    fn check(&self, listed: &Ladder, findings: &mut Check) {
        let Self { phase, limit, step, ceiling, .. } = *self;
        for size in listed.iter().filter(|&size| !self.accepts(size)) {
            let why = if size > ceiling {
                format!("above the request pool, {ceiling}")
            } else {
                format!("not a multiple of {step}")
            };
            findings.fault(
                FaultKind::Unloadable,
                format_args!("{phase} size {size} is not kept: it is {why}"),
            );
        }
        let loaded = listed.iter().filter_map(|size| match phase {
            PREFILL => Some(size.next_multiple_of(step)),
            _ => Some(size.min(ceiling)).filter(|&size| self.accepts(size)),
        });
        let Ok(ladder) = Ladder::new(loaded) else {
            if self.first_above(0) <= limit {
                findings.gap(phase, self.first_above(0), "the runner keeps no size");
            }
            return;
        };
        for (below, rung) in chain([0], ladder.iter()).zip(ladder.iter()) {
            let size = self.first_above(below);
            if size <= limit && !self.reach.allows(size, rung) {
                findings.gap(
                    phase,
                    size,
                    format_args!("runs eagerly: the runner does not pad it as far as {rung}"),
                );
            }
        }
        findings.reaches(phase, &ladder, self.unit(), self.last());
    }

    fn mend(&self, listed: &Ladder) -> Result<Ladder> {
        let aligned = listed.iter().map(|size| size.next_multiple_of(self.step).min(self.ceiling));
        let top = self.last().max(listed.top().min(self.ceiling)).next_multiple_of(self.step);
        let ladder = Ladder::new(aligned.chain([top]))?;
        let bridges = chain([0], ladder.iter()).zip(ladder.iter()).flat_map(|(below, rung)| {
            let bridge = move |&last: &u64| {
                let size = self.first_above(last);
                let furthest = if self.reach == Reach::Exact {
                    size
                } else {
                    2 * size / self.step * self.step
                };
                (size <= self.limit && !self.reach.allows(size, rung)).then_some(furthest)
            };
            std::iter::successors(Some(below), bridge).skip(1)
        });
        Ladder::new(ladder.iter().chain(bridges))
    }
}

impl Model for Sglang {
    fn stock(&self) -> Result<Buckets> {
        Ok(Buckets::default()
            .with_ladder(DECODE, self.stock_decode()?)
            .with_ladder(PREFILL, self.stock_prefill()?))
    }

    fn phase_names(&self) -> Vec<&str> {
        vec![DECODE, PREFILL]
    }

    fn phase(&self, name: &str, listed: Grid) -> Result<Phase> {
        Phase::of_ladder(
            name,
            listed,
            if name == DECODE { self.decode.reach } else { self.prefill.reach },
        )
    }

    fn check(&self, buckets: &Buckets, _stock: bool, findings: &mut Check) -> Result<()> {
        for captures in self.both() {
            captures.check(buckets.ladder(captures.phase)?, findings);
        }
        let beyond = &mut findings.beyond_limits;
        if self.engine.max_num_seqs.is_none_or(|pool| pool > self.decode.limit) {
            beyond.push(format!(
                "decode steps of more than {} requests on the busiest rank run eagerly",
                self.decode.limit
            ));
        }
        if self.engine.max_num_batched_tokens.is_none_or(|chunk| chunk > self.prefill.limit) {
            beyond.push(format!(
                "prefill steps of more than {} tokens run eagerly",
                self.prefill.limit
            ));
        }
        if self.decode.unit() > 1 {
            let step = self.decode.step;
            beyond.push(format!(
                "without padding, decode steps that are not a multiple of {step} run eagerly"
            ));
        }
        if self.prefill.first_above(0) > 1 {
            let (size, step) = (self.prefill.first_above(0), self.prefill.step);
            beyond.push(format!(
                "prefill steps of fewer than {size} tokens run eagerly, as sizes align to {step}"
            ));
        }
        Ok(())
    }

    fn mend(&self, buckets: &Buckets) -> Result<Buckets> {
        self.both().into_iter().try_fold(Buckets::default(), |mended, captures| {
            Ok(mended.with_ladder(captures.phase, captures.mend(buckets.ladder(captures.phase)?)?))
        })
    }

    fn export(&self, buckets: &Buckets, _stock: bool, _runner_path: &str) -> Result<Export> {
        let mut export = Export::default();
        for phase in [DECODE, PREFILL] {
            export.flag(&format!("--cuda-graph-bs-{phase}"), buckets.ladder(phase)?.iter());
        }
        export.notes.push(
            "remove any bs and max_bs from --cuda-graph-config, which overrides these flags"
                .to_owned(),
        );
        Ok(export)
    }

    fn engine_keys(&self) -> &'static [&'static str] {
        &[
            "max_num_seqs",
            "max_num_batched_tokens",
            "num_speculative_tokens",
            "decode_max_bs",
            "prefill_max_bs",
            "decode_bs",
            "prefill_bs",
            "speculative",
            "disable_cuda_graph_padding",
            "attention_tp_size",
            "attention_cp_size",
            "two_batch_overlap",
        ]
    }

    fn freedom(&self, _stock: &Buckets) -> Result<Freedom<'_>> {
        let series: [&[&str]; 2] = [
            &[Histogram::DECODE_REQUESTS, DECODE, Histogram::SIZE],
            &[Histogram::PREFILL_TOKENS, PREFILL],
        ];
        let axes = self.both().into_iter().zip(series).map(|(captures, series)| FreeAxis {
            phase: captures.phase.to_owned(),
            series: series.iter().map(|&name| name.to_owned()).collect(),
            unit: captures.unit(),
            limit: captures.limit,
            step: captures.step,
            tiled: captures.phase == PREFILL,
            reach: captures.reach,
            forced: vec![vec![captures.limit.next_multiple_of(captures.step)]],
        });
        Ok(Freedom::Ladders { axes: axes.collect(), graphs_per_rung: 1 })
    }

    fn warmup<'a>(&'a self, phases: &'a [Phase]) -> Box<dyn Iterator<Item = WarmupStep<'a>> + 'a> {
        Box::new(phases.iter().flat_map(Phase::steps).rev())
    }

    fn dummy_requests(&self, step: &WarmupStep<'_>) -> Vec<DummyRequests> {
        match &*step.phase {
            DECODE => DummyRequests::decoding(step),
            _ => DummyRequests::prompts(step, self.engine.max_model_len),
        }
    }
}
