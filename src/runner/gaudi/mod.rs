//! vllm-gaudi: buckets of batch, query tokens and context blocks, for prompts and for decode.

mod bucket_file;
mod check;
mod config;
mod corners;
mod ladders;
mod limits;
mod mend;
mod serve;
mod stock;
mod verdict;

pub(crate) use config::{DEFAULT_BLOCK_SIZE, Gaudi};
pub(crate) use serve::{MERGED_BAND, Server};

use itertools::Itertools;

use super::phase::nonsense;
use super::{
    Buckets, Check, DummyRequests, Effect, Export, FaultKind, Freedom, Gap, Grid, Model, Phase,
    WarmupStep,
};
use crate::settings::names::gaudi::{
    BUCKETING, CONTIGUOUS, FROM_FILE, MERGED, PREFIX_CACHING, PROMPT_BATCH,
};
use crate::{BucketSet, Extent, Result, Shape};

pub(crate) const PROMPT: &str = "prompt";
pub(crate) const DECODE: &str = "decode";

impl Gaudi {
    /// Tokens, attention size and requests: what a graph's memory grows with.
    fn footprint(&self, Shape { batch, query, blocks }: Shape, is_prompt: bool) -> [u128; 3] {
        let (tokens, context) = (u128::from(batch * query), u128::from(blocks * self.block));
        [
            tokens,
            if is_prompt { tokens * (context + u128::from(query)) } else { context },
            batch.into(),
        ]
    }

    /// The buckets that no other exceeds, largest first.
    pub(crate) fn peaks(&self, set: &BucketSet, is_prompt: bool) -> Vec<Shape> {
        let tops = set.rows().map(|row| Shape::new(row.batch, row.query, row.top()));
        let mut peaks: Vec<Shape> = Vec::new();
        for top in tops.sorted_by_key(|&top| self.footprint(top, is_prompt)).rev() {
            if !peaks.iter().any(|&peak| self.measures(peak, top, is_prompt)) {
                peaks.push(top);
            }
        }
        peaks
    }

    /// Whether running `measured` takes at least the memory of `bucket`.
    pub(crate) fn measures(&self, measured: Shape, bucket: Shape, is_prompt: bool) -> bool {
        self.footprint(measured, is_prompt)
            .iter()
            .zip(self.footprint(bucket, is_prompt))
            .all(|(&a, b)| a >= b)
    }

    fn stock_profile_run(&self) -> Shape {
        match self.length.checked_sub(self.budget) {
            Some(context) => Shape::new(1, self.budget, context.div_ceil(self.block)),
            None => Shape::new(self.seqs.min(self.budget / self.length), self.length, 0),
        }
    }

    fn check_profile_run(&self, prompt: &BucketSet, findings: &mut Check) {
        let profiled = self.stock_profile_run();
        for peak in self.peaks(prompt, true) {
            let sizes = self.footprint(profiled, true).into_iter().zip(self.footprint(peak, true));
            let short = sizes
                .zip(["fewer tokens", "less attention", "fewer sequences"])
                .filter(|((a, b), _)| a < b);
            let short = short.map(|(_, what)| what).join(" and ");
            if !short.is_empty() {
                findings.fault(
                    FaultKind::ProfileRun,
                    format_args!("the profile run {profiled} has {short} than the bucket {peak}"),
                );
            }
        }
    }
}

fn passes(check: impl FnOnce(&mut Check)) -> bool {
    let mut findings = Check::new();
    check(&mut findings);
    findings.passed()
}

impl Model for Gaudi {
    fn stock(&self) -> Result<Buckets> {
        self.stock_buckets()
    }

    fn phase_names(&self) -> Vec<&str> {
        vec![PROMPT, DECODE]
    }

    fn phase(&self, name: &str, listed: Grid) -> Result<Phase> {
        let listed = Buckets([(name.to_owned(), listed)].into());
        let set = listed.set(name)?;
        if let Some(row) = set
            .rows()
            .find(|row| row.batch == 0 || row.query == 0 || (name == DECODE && row.query != 1))
        {
            let rule = "batch and query are at least 1, and the query of decode is 1";
            return Err(nonsense(name, Shape::new(row.batch, row.query, row.top()), rule));
        }
        Ok(Phase::of_set(name, if name == DECODE { self.with_derived(set)? } else { set.clone() }))
    }

    fn check(&self, buckets: &Buckets, stock: bool, findings: &mut Check) -> Result<()> {
        if stock {
            self.check_profile_run(buckets.set(PROMPT)?, findings);
        }
        findings.beyond_limits.extend(self.beyond_limits());
        self.check_buckets(buckets.set(PROMPT)?, buckets.set(DECODE)?, stock, findings)
    }

    fn mend(&self, buckets: &Buckets) -> Result<Buckets> {
        self.sound_ranges()?;
        let (prompt, base) = (buckets.set(PROMPT)?, buckets.set(DECODE)?);
        let server = self.server(prompt, base)?;
        let prompt_is_sound = prompt.iter().all(|bucket| self.can_warm_prompt(bucket))
            && passes(|findings| server.check_prompts(findings));
        let decode_is_sound = self.ranks == 1
            && base.iter().all(|bucket| self.kept_decode(bucket) == Some(bucket))
            && passes(|findings| server.check_decodes(findings));
        let prompt = if prompt_is_sound { prompt.clone() } else { self.mend_prompts(prompt)? };
        let base = if decode_is_sound { base.clone() } else { self.mend_decodes(base)? };
        Ok(Buckets::default().with_set(PROMPT, prompt).with_set(DECODE, base))
    }

    fn advice(&self, gap: &Gap) -> String {
        if !self.merged || gap.phase != PROMPT {
            return format!("{}; raise max_num_batched_tokens", gap.reason);
        }
        if self.seqs == 1 {
            return format!(
                "under merged prefill with max_num_seqs 1 the runner drops every bucket that holds it; unset {MERGED}"
            );
        }
        let length = self.context_for(1).saturating_sub(1) / MERGED_BAND * MERGED_BAND * self.block;
        let or_lower = (length > 0).then(|| format!(", or lower max_model_len to {length}"));
        format!(
            "merged prefill rounds contexts up to {MERGED_BAND} blocks, and no warm-up request within max_model_len \
             reaches that; unset {MERGED}{}",
            or_lower.unwrap_or_default()
        )
    }

    fn export(&self, buckets: &Buckets, stock: bool, runner_path: &str) -> Result<Export> {
        let (prompt, base) = (buckets.set(PROMPT)?, buckets.set(DECODE)?);
        let mut export = Export::default();
        if stock && prompt.rows().any(|row| row.query == 1) {
            export.env = self.env.clone();
            export.notes.push(
                "a bucket file cannot hold prompts of one token, so keep these variables"
                    .to_owned(),
            );
            return Ok(export);
        }
        for (name, value) in &self.env {
            match name.as_str() {
                CONTIGUOUS | PREFIX_CACHING | MERGED | BUCKETING => export.set(name, value),
                FROM_FILE | PROMPT_BATCH => {}
                _ => export.unset.push(name.clone()),
            }
        }
        export.set(FROM_FILE, runner_path);
        export.set(PROMPT_BATCH, self.prompt_batch);
        export.file = Some(bucket_file::write(prompt.iter().chain(base.iter())));
        Ok(export)
    }

    fn effect(&self, name: &str) -> Effect {
        self.effect_of(name)
    }

    fn engine_keys(&self) -> &'static [&'static str] {
        &[
            "max_num_seqs",
            "max_num_batched_tokens",
            "max_model_len",
            "block_size",
            "num_blocks",
            "prefix_caching",
            "num_speculative_tokens",
            "data_parallel_size",
            "max_decode_blocks",
        ]
    }

    fn freedom(&self, _stock: &Buckets) -> Result<Freedom<'_>> {
        Ok(Freedom::Gaudi(self))
    }

    fn warmup<'a>(&'a self, phases: &'a [Phase]) -> Box<dyn Iterator<Item = WarmupStep<'a>> + 'a> {
        let steps = phases.iter().flat_map(|phase| phase.steps().rev());
        Box::new(
            steps.filter(|step| {
                step.shape.shape().is_some_and(|bucket| bucket.query <= self.budget)
            }),
        )
    }

    fn profile_run<'a>(&self, phases: &'a [Phase], stock: bool) -> Vec<WarmupStep<'a>> {
        let shapes = |phase: &Phase| match (stock, phase.name() == PROMPT) {
            (true, true) => vec![self.stock_profile_run()],
            (true, false) => Vec::new(),
            (false, is_prompt) => {
                phase.set().map(|set| self.peaks(set, is_prompt)).unwrap_or_default()
            }
        };
        phases
            .iter()
            .flat_map(|phase| shapes(phase).into_iter().map(|shape| phase.step(shape)))
            .collect()
    }

    fn dummy_requests(&self, step: &WarmupStep<'_>) -> Vec<DummyRequests> {
        match step.shape {
            Extent::Shape(bucket) if step.phase == PROMPT => self.dummy_prompts(bucket),
            Extent::Shape(bucket) => self.dummy_decodes(bucket),
            Extent::Size(_) => Vec::new(),
        }
    }

    fn fallback(&self, phase: &Phase, shape: Extent, stock: bool) -> Option<Extent> {
        let (shape, set) = (shape.shape()?, phase.set()?);
        let most_blocks =
            if phase.name() == PROMPT { self.longest_decode() } else { set.max_blocks() };
        Some(
            match stock {
                true => self.made_up(shape, most_blocks),
                false if shape.blocks > most_blocks => self.made_up(shape, u64::MAX).join(shape),
                false => self.made_up(shape, most_blocks).join(shape),
            }
            .into(),
        )
    }

    fn served(&self, phase: &Phase, shape: Extent) -> Option<Extent> {
        let (asked, set) = (shape.shape().filter(|_| phase.name() == DECODE)?, phase.set()?);
        let answer =
            |shape| set.find(shape).unwrap_or_else(|| self.made_up(shape, set.max_blocks()));
        let served = answer(Shape::new(asked.batch, 1, asked.blocks.min(set.max_blocks())));
        (served != answer(asked)).then_some(served.into())
    }
}
