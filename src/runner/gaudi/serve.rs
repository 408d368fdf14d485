//! What the runner does with a batch: its lookups and fallbacks, and where its warm-up requests land.

use std::iter::repeat_n;

use itertools::Itertools;

use super::config::Gaudi;
use crate::ladder::fallback_size;
use crate::limits::MAX_SIZE;
use crate::runner::DummyRequests;
use crate::runner::phase::shares;
use crate::{BucketSet, Result, Shape};

/// Under merged prefill, context blocks are rounded up to this whatever the plan says.
pub(crate) const MERGED_BAND: u64 = 32;

/// Warm-up requests of one bucket past this many are taken to warm nothing new.
const MOST_FOLLOWED: usize = 4096;

/// The buckets of a running server.
pub(crate) struct Server<'a> {
    pub gaudi: &'a Gaudi,
    pub prompt: &'a BucketSet,
    /// The decode buckets that are listed, and those with the ones derived for speculation.
    pub base: &'a BucketSet,
    pub decode: BucketSet,
}

impl Gaudi {
    pub(crate) fn server<'a>(
        &'a self,
        prompt: &'a BucketSet,
        base: &'a BucketSet,
    ) -> Result<Server<'a>> {
        Ok(Server { gaudi: self, prompt, base, decode: self.with_derived(base)? })
    }

    /// The bucket that the runner makes up for a miss, which can be smaller than the shape.
    pub(super) fn made_up(&self, shape: Shape, most_blocks: u64) -> Shape {
        let size = |size: u64, step| fallback_size(size.min(2 * MAX_SIZE), step).unwrap_or(size);
        let (batch, query) =
            (size(shape.batch, 2).min(self.seqs), size(shape.query, 32).min(self.budget));
        Shape::new(batch, query, size(shape.blocks, 32).min(most_blocks))
    }

    /// Whether fresh prompts share a batch that would run at `bucket`.
    pub(crate) fn merges_at(&self, bucket: Shape) -> bool {
        bucket.batch <= self.prompt_batch && bucket.batch * bucket.query <= self.budget
    }

    /// The first of `queries` at which this many fresh prompts share a batch though no bucket holds them.
    pub(crate) fn merges_unplanned(
        &self,
        prompts: u64,
        mut queries: impl Iterator<Item = u64>,
    ) -> Option<Shape> {
        queries.find_map(|query| {
            let shape = Shape::new(prompts, query, 0);
            self.merges_at(self.made_up(shape, 0)).then_some(shape)
        })
    }

    /// No longer query passes the merge test with this many prompts, unless a bucket holds it.
    pub(crate) fn longest_unplanned(&self, prompts: u64) -> u64 {
        let batch = self.made_up(Shape::new(prompts, 1, 0), 0).batch;
        if batch > self.prompt_batch { 0 } else { self.longest_query().min(self.budget / batch) }
    }

    /// The longest context that a warm-up prompt with this query can have.
    pub(crate) fn warmup_context(&self, query: u64) -> u64 {
        self.length.saturating_sub(query) / self.block
    }

    /// The graph that runs for a prompt or decode bucket.
    pub(crate) fn graph_of(&self, bucket: Shape, is_prompt: bool) -> Shape {
        match is_prompt {
            true if self.merged => {
                Shape::new(1, bucket.query, bucket.blocks.next_multiple_of(MERGED_BAND))
            }
            false if self.contiguous => {
                Shape { blocks: bucket.blocks.min(self.cache + 1), ..bucket }
            }
            _ => bucket,
        }
    }

    pub(super) fn dummy_prompts(
        &self,
        Shape { batch, query, blocks }: Shape,
    ) -> Vec<DummyRequests> {
        if !self.merged || blocks * self.block + query <= self.length {
            return vec![DummyRequests::new(
                batch,
                query,
                blocks.min(self.warmup_context(query)) * self.block,
            )];
        }
        // Dealt over all sequences; the first ones take the remainders.
        let (longer, deeper) = (query % self.seqs, blocks % self.seqs);
        let edges = [0, longer.min(deeper), longer.max(deeper), self.seqs];
        let groups = edges.windows(2).filter(|span| span[0] < span[1]).map(|span| {
            let share = |total: u64, larger: u64| total / self.seqs + u64::from(span[0] < larger);
            DummyRequests::new(
                batch * (span[1] - span[0]),
                share(query, longer),
                share(blocks, deeper) * self.block,
            )
        });
        groups.filter(|group| group.query_tokens > 0).collect()
    }

    /// Whether each warm-up request of a prompt bucket is within the model length.
    pub(super) fn fits_warmup(&self, bucket: Shape) -> bool {
        let requests = self.dummy_prompts(bucket);
        requests.iter().all(|group| group.query_tokens + group.context_tokens <= self.length)
    }

    pub(super) fn dummy_decodes(&self, Shape { batch, blocks, .. }: Shape) -> Vec<DummyRequests> {
        if self.contiguous {
            let block_id = Some(blocks.clamp(1, self.cache) - 1);
            return vec![DummyRequests { block_id, ..DummyRequests::new(batch, 1, self.block) }];
        }
        let context = |blocks: u64| (blocks * self.block).clamp(1, self.length) - 1;
        shares(blocks, batch)
            .map(|(count, blocks)| DummyRequests::new(count, 1, context(blocks)))
            .collect()
    }
}

impl Server<'_> {
    /// The graph that a prompt batch runs, if a bucket holds it.
    pub fn run_prompt(&self, shape: Shape) -> Option<Shape> {
        let bucket = self.prompt.find(shape)?;
        Some(if self.gaudi.merged {
            self.gaudi.graph_of(Shape { query: bucket.query, ..shape }, true)
        } else {
            bucket
        })
    }

    /// How many of `prompts` fresh prompts with this query the runner puts in one batch.
    pub fn batch_of(&self, prompts: u64, query: u64) -> u64 {
        let (gaudi, most) = (self.gaudi, prompts.min(self.gaudi.prompt_batch));
        // The buckets for fewer prompts come earlier, and the runner keeps none above the budget.
        if self.prompt.find(Shape::new(most, query, 0)).is_some_and(|b| gaudi.merges_at(b)) {
            return most;
        }
        let mut batch = 1;
        while batch < most {
            let shape = Shape::new(batch + 1, query, 0);
            let bucket = self.prompt.find(shape).unwrap_or_else(|| gaudi.made_up(shape, 0));
            if !gaudi.merges_at(bucket) {
                break;
            }
            // The answer stays the same until the bucket is full.
            batch = bucket.batch.clamp(batch + 1, most);
        }
        batch
    }

    /// The first decode lookup, which settles the batch.
    pub fn first_lookup(&self, requests: u64, blocks: u64, width: u64) -> Option<Shape> {
        let shape = Shape::new(requests, 1, blocks.min(self.decode.max_blocks()));
        (width > 1).then(|| self.base.find(shape)).flatten().or_else(|| self.decode.find(shape))
    }

    /// The second decode lookup: the bucket found, whose blocks alone are taken.
    pub fn second_lookup(&self, batch: u64, blocks: u64) -> Option<Shape> {
        self.decode.find(Shape::new(batch, 1, blocks))
    }

    /// The graph that a decode batch runs, where the second lookup asks for `wanted` blocks.
    pub fn run_decode(&self, requests: u64, blocks: u64, width: u64, wanted: u64) -> Option<Shape> {
        let batch = self.first_lookup(requests, blocks, width)?.batch * width;
        Some(self.gaudi.graph_of(Shape { batch, ..self.second_lookup(batch, wanted)? }, false))
    }

    /// Calls `ran` with each graph that warm-up runs for a prompt bucket.
    pub fn warm_prompt(&self, bucket: Shape, mut ran: impl FnMut(Shape)) {
        let gaudi = self.gaudi;
        let mut run = |shape| self.run_prompt(shape).into_iter().for_each(&mut ran);
        if bucket.query > gaudi.budget {
            return;
        }
        if gaudi.merged && bucket.batch > 1 {
            return self.merged_batches(bucket).for_each(run);
        }
        if gaudi.merged {
            let (fresh, alone): (Vec<_>, Vec<_>) = gaudi
                .dummy_prompts(bucket)
                .into_iter()
                .partition(|group| group.context_tokens == 0);
            alone.iter().for_each(|group| {
                run(Shape::new(1, group.query_tokens, group.context_tokens / gaudi.block))
            });
            let tokens: u64 = fresh.iter().map(|group| group.count * group.query_tokens).sum();
            if tokens > 0 {
                run(Shape::new(1, tokens, 0));
            }
            return;
        }
        let blocks = bucket.blocks.min(gaudi.warmup_context(bucket.query));
        let batch = if blocks == 0 { self.batch_of(bucket.batch, bucket.query) } else { 1 };
        run(Shape { batch, blocks, ..bucket });
        if !bucket.batch.is_multiple_of(batch) {
            run(Shape { batch: bucket.batch % batch, blocks, ..bucket });
        }
    }

    /// The batches that warm-up forms from a merged-prefill bucket of several prompts, which may pass the budget.
    fn merged_batches(&self, bucket: Shape) -> impl Iterator<Item = Shape> + '_ {
        let gaudi = self.gaudi;
        let groups = gaudi.dummy_prompts(Shape { batch: 1, ..bucket });
        let requests = repeat_n(groups, bucket.batch as usize).flatten().flat_map(|group| {
            let shape = Shape::new(1, group.query_tokens, group.context_tokens / gaudi.block);
            repeat_n(shape, group.count as usize)
        });
        requests.take(MOST_FOLLOWED).coalesce(|last, next| {
            let both = Shape::new(1, last.query + next.query, 0);
            let fits = self.prompt.find(both).is_none_or(|bucket| bucket.query <= gaudi.budget);
            if fits && last.blocks + next.blocks == 0 { Ok(both) } else { Err((last, next)) }
        })
    }

    /// The graph that warm-up runs for a decode bucket.
    pub fn warm_decode(&self, bucket: Shape) -> Option<Shape> {
        if !self.gaudi.contiguous {
            return Some(bucket);
        }
        // Each request fills one block and opens the next.
        self.run_decode(bucket.batch, 2 * bucket.batch, 1, bucket.blocks.clamp(1, self.gaudi.cache))
    }
}
