//! vLLM's CUDA graph sizes.

use super::{
    Buckets, Check, DummyRequests, Effect, Export, FaultKind, FreeAxis, Freedom, Model, Reach,
    WarmupStep, at_least_one, scheduler_limits,
};
use crate::{Engine, Error, Histogram, Ladder, Result};

const TOKENS: &str = "tokens";
const SIZES: &str = "cudagraph_capture_sizes";
const MAX_SIZE: &str = "max_cudagraph_capture_size";

#[derive(Debug)]
pub(super) struct Vllm {
    engine: Engine,
    seqs: u64,
    budget: u64,
    /// Tokens of a request in a decode step: its drafts and one more.
    width: u64,
    /// The largest size that is meant to have a graph.
    limit: u64,
}

/// 1, 2, 4, multiples of 8 below 256 and multiples of 16 from there, up to `most`.
fn grid(most: u64) -> impl Iterator<Item = u64> {
    [1, 2, 4]
        .into_iter()
        .chain((8..256).step_by(8))
        .chain((256..).step_by(16))
        .take_while(move |&size| size <= most)
}

impl Vllm {
    pub fn new(engine: &mut Engine) -> Result<Self> {
        let mode = engine.performance_mode.as_deref().unwrap_or("balanced");
        if !["balanced", "interactivity", "throughput"].contains(&mode) {
            let problem = format!("must be balanced, interactivity or throughput, not {mode:?}");
            return Err(Error::setting("performance_mode", problem));
        }
        let (seqs, budget) = scheduler_limits(engine)?;
        let width = engine.num_speculative_tokens.unwrap_or(0) + 1;
        let largest = match (&engine.cudagraph_capture_sizes, engine.max_cudagraph_capture_size) {
            (Some(sizes), given) => largest_listed(sizes, given, budget)?,
            (None, Some(given)) => at_least_one(MAX_SIZE, given)?,
            (None, None) => {
                (2 * seqs * width).min(if engine.blackwell == Some(true) { 1024 } else { 512 })
            }
        };
        Ok(Self { engine: engine.clone(), seqs, budget, width, limit: largest.min(budget) })
    }

    /// The largest decode step within the limit. Only a size that rounds up to it, and no further, serves it in full.
    fn fullest_decode(&self) -> u64 {
        self.seqs.min(self.limit / self.width) * self.width
    }

    /// The largest decode step that gets a full graph.
    fn full_graphs_reach(&self, ladder: &Ladder) -> u64 {
        let most = ladder.top().min(self.seqs * self.width);
        ladder
            .iter()
            .map(|size| size.next_multiple_of(self.width))
            .filter(|&size| size <= most)
            .max()
            .unwrap_or(0)
    }

    fn compile_sizes(&self, most: u64) -> impl Iterator<Item = u64> + '_ {
        self.engine
            .compile_sizes
            .iter()
            .flatten()
            .copied()
            .filter(move |size| (1..=most).contains(size))
    }

    fn forced(&self) -> impl Iterator<Item = u64> + '_ {
        [self.fullest_decode(), self.limit]
            .into_iter()
            .filter(|&size| size > 0)
            .chain(self.compile_sizes(self.limit))
    }
}

fn largest_listed(sizes: &[u64], given_max: Option<u64>, budget: u64) -> Result<u64> {
    sizes.iter().try_for_each(|&size| at_least_one(SIZES, size).map(drop))?;
    let kept = sizes.iter().copied().filter(|&size| size <= budget).max();
    let kept = kept.ok_or_else(|| {
        Error::setting(SIZES, format!("needs a size within the token budget of {budget}"))
    })?;
    match given_max {
        Some(given) if given != kept => Err(Error::setting(
            MAX_SIZE,
            format!("is {given} and must equal the largest of {SIZES}, {kept}"),
        )),
        _ => Ok(kept),
    }
}

impl Model for Vllm {
    fn stock(&self) -> Result<Buckets> {
        let Self { seqs, budget, width, limit, .. } = *self;
        let ladder = if let Some(sizes) = &self.engine.cudagraph_capture_sizes {
            Ladder::new(sizes.iter().copied().filter(|&size| size <= budget))?
        } else {
            let interactive = self.engine.performance_mode.as_deref() == Some("interactivity");
            let mut extra: Vec<u64> = (1..=32).filter(|_| interactive).chain([budget]).collect();
            if self.engine.max_cudagraph_capture_size.is_none() {
                extra.extend(grid(seqs.min(limit)).chain([seqs]).map(|requests| requests * width));
            }
            Ladder::new(grid(limit).chain(extra.into_iter().filter(|&size| size <= limit)))?
        };
        Ok(Buckets::default().with_ladder(TOKENS, ladder))
    }

    fn phase_names(&self) -> Vec<&str> {
        vec![TOKENS]
    }

    fn check(&self, buckets: &Buckets, _stock: bool, findings: &mut Check) -> Result<()> {
        let Self { seqs, budget, width, limit, .. } = *self;
        let listed = buckets.ladder(TOKENS)?;
        for size in listed.iter().filter(|&size| size > budget) {
            findings.fault(
                FaultKind::Unloadable,
                format_args!("size {size} is dropped: the token budget is {budget}"),
            );
        }
        let Ok(ladder) = Ladder::new(listed.iter().filter(|&size| size <= budget)) else {
            findings.gap(TOKENS, 1, "no size is within the token budget");
            return Ok(());
        };
        for size in self.compile_sizes(ladder.top()).filter(|&size| !ladder.contains(size)) {
            findings.fault(
                FaultKind::Unloadable,
                format_args!("compile_sizes holds {size}, which is not a graph size"),
            );
        }
        findings.reaches(TOKENS, &ladder, 1, limit);
        let (first, last) =
            (self.full_graphs_reach(&ladder) / width + 1, self.fullest_decode() / width);
        if first <= last {
            let reason = format!("decode steps of {first} to {last} requests get no full graph");
            findings.gap(TOKENS, first * width, reason);
        }
        if limit < budget {
            findings.beyond_limits.push(format!(
                "steps of {} to {budget} tokens run eagerly",
                limit.max(ladder.top()) + 1
            ));
        }
        let most = seqs.min(budget / width);
        if last < most {
            findings.beyond_limits.push(format!(
                "decode steps of {} to {most} requests run eagerly; set {MAX_SIZE} to {} to give them graphs",
                last + 1,
                most * width
            ));
        }
        Ok(())
    }

    fn mend(&self, buckets: &Buckets) -> Result<Buckets> {
        let mut sizes: Vec<u64> =
            buckets.ladder(TOKENS)?.iter().filter(|&size| size <= self.budget).collect();
        let top = sizes.last().map_or(self.limit, |&top| top.max(self.limit));
        let reach = Ladder::new(sizes.clone()).map_or(0, |ladder| self.full_graphs_reach(&ladder));
        sizes.push(top);
        if reach < self.fullest_decode() {
            // List what decode steps will be rounded to, so that no two sizes make the same graph.
            sizes = sizes.iter().map(|size| size.next_multiple_of(self.width).min(top)).collect();
            sizes.push(self.fullest_decode());
        }
        Ok(Buckets::default()
            .with_ladder(TOKENS, Ladder::new(sizes.into_iter().chain(self.compile_sizes(top)))?))
    }

    fn export(&self, buckets: &Buckets, _stock: bool, _runner_path: &str) -> Result<Export> {
        let ladder = buckets.ladder(TOKENS)?;
        let mut export = Export::default();
        export.flag("--cudagraph-capture-sizes", ladder.iter());
        if self.engine.max_cudagraph_capture_size.is_some() {
            export.flag("--max-cudagraph-capture-size", [ladder.top()]);
        }
        if self.engine.max_cudagraph_capture_size.is_some()
            || self.engine.cudagraph_capture_sizes.is_some()
        {
            export
                .notes
                .push(format!("remove any {SIZES} and {MAX_SIZE} from --compilation-config"));
        }
        Ok(export)
    }

    fn effect(&self, name: &str) -> Effect {
        match self.engine.max_cudagraph_capture_size {
            Some(given) if name == MAX_SIZE => Effect::clamped(given, self.limit),
            _ => Effect::Used,
        }
    }

    fn engine_keys(&self) -> &'static [&'static str] {
        &[
            "max_num_seqs",
            "max_num_batched_tokens",
            "num_speculative_tokens",
            "blackwell",
            "performance_mode",
            "compile_sizes",
            MAX_SIZE,
            SIZES,
        ]
    }

    fn freedom(&self, _stock: &Buckets) -> Result<Freedom<'_>> {
        let axis = FreeAxis {
            phase: TOKENS.to_owned(),
            series: [Histogram::TOKENS, Histogram::SIZE].map(String::from).into(),
            unit: 1,
            limit: self.limit,
            step: self.width,
            tiled: true,
            reach: Reach::Any,
            forced: vec![self.forced().collect()],
        };
        Ok(Freedom::Ladders { axes: vec![axis], graphs_per_rung: 1 })
    }

    fn dummy_requests(&self, step: &WarmupStep<'_>) -> Vec<DummyRequests> {
        DummyRequests::prompts(step, self.engine.max_model_len)
    }
}
