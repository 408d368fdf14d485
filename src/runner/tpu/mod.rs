//! tpu-inference: ladders of tokens, requests, attention requests and logits, all counted over every rank.

mod config;
mod load;

pub(super) use config::Tpu;

use itertools::chain;

use super::{
    Buckets, Check, DummyRequests, Effect, Export, FaultKind, FreeAxis, Freedom, Gap, Model, Phase,
    Reach, WarmupStep,
};
use crate::settings::names::tpu::{
    ATTENTION_ON, ATTENTION_SIZES, GAP, MIN_TOKENS, MULTIPROCESS, SKIP_WARMUP,
};
use crate::{Histogram, Ladder, Result};

const TOKENS: &str = "tokens";
const REQUESTS: &str = "requests";
const ATTENTION: &str = "attention_requests";
const LOGITS: &str = "logits";

impl Tpu {
    /// The runner divides each rung among its ranks, rounding down, and runs what is left.
    fn check_ladder(
        &self,
        phase: &str,
        ladder: &Ladder,
        most_on_a_rank: u64,
        findings: &mut Check,
    ) {
        let (ranks, limit) = (self.ranks, most_on_a_rank * self.ranks);
        for (below, rung) in chain([0], ladder.iter()).zip(ladder.iter()) {
            let (size, runs_as) = ((below + 1).next_multiple_of(ranks), rung / ranks * ranks);
            if size <= rung.min(limit) && !ladder.contains(runs_as) {
                let reason = format!("{rung} is compiled, but {ranks} ranks pad to {runs_as}");
                findings.gap(phase, size, reason);
            }
        }
        findings.reaches(phase, ladder, ranks, limit);
    }

    /// The runner bisects the custom list as it was written.
    fn check_attention_order(&self, findings: &mut Check) -> Result<()> {
        let sizes = self.attention_on_a_rank()?;
        if sizes.is_sorted() {
            return Ok(());
        }
        findings.fault(
            FaultKind::Ladder,
            format_args!("{ATTENTION_SIZES} gives {sizes:?}, which is not sorted"),
        );
        let fails = |count: u64| {
            let (mut low, mut high) = (0, sizes.len());
            while low < high {
                let middle = (low + high) / 2;
                if sizes[middle] < count { low = middle + 1 } else { high = middle }
            }
            low == sizes.len()
        };
        let corners =
            sizes.iter().map(|size| size + 1).filter(|&count| count <= self.seqs.min(self.budget));
        if let Some(count) = corners.filter(|&count| fails(count)).min() {
            findings.gap(ATTENTION, count * self.ranks, "the lookup fails in the unsorted list");
        }
        Ok(())
    }

    /// The rungs that a gap below the minimum puts under it, while the ladder is the runner's own.
    fn below_minimum(&self, tokens: &Ladder) -> Vec<u64> {
        let is_stock = self.stock_tokens().is_ok_and(|stock| stock == *tokens);
        tokens
            .iter()
            .filter(|rung| is_stock && *rung < self.min_tokens && !self.extra_sizes.contains(rung))
            .collect()
    }

    /// The ladders that no setting overrides.
    fn fixed_ladders(&self) -> Result<Vec<(&'static str, Ladder)>> {
        Ok(chain([(REQUESTS, self.requests()?)], self.logits()?.map(|ladder| (LOGITS, ladder)))
            .collect())
    }
}

impl Model for Tpu {
    fn stock(&self) -> Result<Buckets> {
        let attention =
            Ladder::new(self.attention_on_a_rank()?.iter().map(|size| size * self.ranks))?;
        let free = Buckets::default()
            .with_ladder(TOKENS, self.stock_tokens()?)
            .with_ladder(ATTENTION, attention);
        Ok(self
            .fixed_ladders()?
            .into_iter()
            .fold(free, |buckets, (phase, ladder)| buckets.with_ladder(phase, ladder)))
    }

    fn phase_names(&self) -> Vec<&str> {
        chain([TOKENS, REQUESTS, ATTENTION], (self.drafts > 0).then_some(LOGITS)).collect()
    }

    fn check(&self, buckets: &Buckets, stock: bool, findings: &mut Check) -> Result<()> {
        let (tokens, attention) = (buckets.ladder(TOKENS)?, buckets.ladder(ATTENTION)?);
        let requests = self.seqs.min(self.budget);
        self.check_ladder(REQUESTS, buckets.ladder(REQUESTS)?, requests, findings);
        self.check_ladder(TOKENS, tokens, self.budget, findings);
        self.check_ladder(ATTENTION, attention, requests, findings);
        if self.drafts > 0 {
            findings.reaches(
                LOGITS,
                buckets.ladder(LOGITS)?,
                1,
                (self.seqs * (self.drafts + 1)).min(self.budget),
            );
        }
        if stock {
            self.check_attention_order(findings)?;
        }
        for rung in self.below_minimum(tokens) {
            let reason = format!(
                "token size {rung} is below the minimum, {}, because {GAP} is",
                self.min_tokens
            );
            findings.fault(FaultKind::Ladder, reason);
        }
        for (phase, ladder) in self.fixed_ladders()? {
            if *buckets.ladder(phase)? != ladder {
                let reason = format!(
                    "the {phase} ladder has no override; the runner builds {:?}",
                    ladder.rungs()
                );
                findings.fault(FaultKind::Unloadable, reason);
            }
        }
        let missing = self.nearest_rule(tokens)?.missing_from(tokens);
        if !missing.is_empty() {
            findings.fault(
                FaultKind::Unloadable,
                format_args!("the runner adds the token sizes {missing:?}"),
            );
        }
        if *attention != self.loadable_attention(attention)? {
            let (ranks, top) = (self.ranks, self.seqs * self.ranks);
            let reason = format!(
                "{ATTENTION} must be multiples of the rank count, {ranks}, and include {top}"
            );
            findings.fault(FaultKind::Unloadable, reason);
        }
        if self.skips_warmup {
            findings
                .beyond_limits
                .push(format!("{SKIP_WARMUP} is set, so nothing is warmed until it is unset"));
        }
        Ok(())
    }

    fn mend(&self, buckets: &Buckets) -> Result<Buckets> {
        let listed = buckets.ladder(TOKENS)?;
        let below = self.below_minimum(listed);
        let shared = |rung: u64| {
            if rung.is_multiple_of(self.ranks) { rung } else { rung.next_multiple_of(self.step()) }
        };
        let kept = listed.iter().filter(|rung| below.binary_search(rung).is_err()).map(shared);
        let tokens = Ladder::new(kept.chain((!below.is_empty()).then_some(self.min_tokens)))?;
        let tokens = Ladder::new(
            tokens.iter().chain(self.nearest_even_rule(&tokens)?.missing_from(&tokens)),
        )?;
        let attention = self.loadable_attention(buckets.ladder(ATTENTION)?)?;
        Ok(self.stock()?.with_ladder(TOKENS, tokens).with_ladder(ATTENTION, attention))
    }

    fn advice(&self, _gap: &Gap) -> String {
        format!(
            "the request ladder has no override, so data_parallel_size must be a power of two, not {}",
            self.ranks
        )
    }

    fn export(&self, buckets: &Buckets, _stock: bool, _runner_path: &str) -> Result<Export> {
        self.settings_for(buckets.ladder(TOKENS)?, buckets.ladder(ATTENTION)?)
    }

    fn effect(&self, name: &str) -> Effect {
        match name {
            MIN_TOKENS => Effect::clamped(self.asked_min_tokens, self.min_tokens),
            ATTENTION_SIZES if !self.bucketed_attention => {
                Effect::ignored(format!("{ATTENTION_ON} is not on"))
            }
            SKIP_WARMUP => {
                Effect::ignored("it changes no bucket, though none is warmed while it is true")
            }
            "data_parallel_size" if self.multiprocess => {
                Effect::ignored(format!("under {MULTIPROCESS} each rank is a runner of its own"))
            }
            _ => Effect::Used,
        }
    }

    fn engine_keys(&self) -> &'static [&'static str] {
        &[
            "max_num_seqs",
            "max_num_batched_tokens",
            "num_speculative_tokens",
            "data_parallel_size",
            "kv_packing",
            "compilation_sizes",
            "cap_at_budget",
            "enable_dp_attention",
        ]
    }

    fn freedom(&self, stock: &Buckets) -> Result<Freedom<'_>> {
        let axis = FreeAxis {
            phase: TOKENS.to_owned(),
            series: [Histogram::TOKENS, Histogram::SIZE].map(String::from).into(),
            unit: self.ranks,
            limit: self.budget * self.ranks,
            step: self.step().next_power_of_two().max(16),
            tiled: true,
            reach: Reach::Any,
            forced: self
                .doubling_rules()?
                .iter()
                .map(|rule| rule.forced.rungs().to_vec())
                .collect(),
        };
        Ok(Freedom::Ladders {
            axes: vec![axis],
            graphs_per_rung: stock.ladder(ATTENTION)?.rungs().len(),
        })
    }

    fn graphs(&self, phases: &[Phase]) -> usize {
        phases
            .iter()
            .filter(|phase| [TOKENS, ATTENTION].contains(&phase.name()))
            .map(Phase::len)
            .product()
    }

    /// The backbone for each pair of a token size and an attention size, then the steps that sample.
    fn warmup<'a>(&'a self, phases: &'a [Phase]) -> Box<dyn Iterator<Item = WarmupStep<'a>> + 'a> {
        let named = |names: &'static [&str]| {
            phases.iter().filter(move |phase| names.contains(&phase.name()))
        };
        let attention = named(&[ATTENTION]).flat_map(Phase::buckets);
        let backbone = named(&[TOKENS]).flat_map(Phase::steps).flat_map(move |step| {
            attention
                .clone()
                .map(move |requests| WarmupStep { requests: requests.size(), ..step.clone() })
        });
        Box::new(backbone.chain(named(&[REQUESTS, LOGITS]).flat_map(Phase::steps)))
    }

    fn dummy_requests(&self, step: &WarmupStep<'_>) -> Vec<DummyRequests> {
        match &*step.phase {
            TOKENS => DummyRequests::prompts(step, self.length),
            _ => DummyRequests::decoding(step),
        }
    }
}
