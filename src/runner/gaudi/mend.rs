//! Raises, adds and drops edge buckets until a plan is covered and every bucket is warmed.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use itertools::{Itertools, chain};

use super::DECODE;
use super::config::Gaudi;
use super::serve::MERGED_BAND;
use crate::limits::{MAX_BUCKETS, at_most};
use crate::settings::names::gaudi::PROMPT_BATCH;
use crate::{BucketSet, Error, Result, Shape};

/// Sorted block counts, by query in the prompt phase and by batch in the decode phase.
type Rows = BTreeMap<u64, Vec<u64>>;

fn rows_of(buckets: impl Iterator<Item = (u64, u64)>) -> Rows {
    let mut rows = Rows::new();
    for (row, blocks) in buckets {
        rows.entry(row).or_default().push(blocks);
    }
    rows
}

/// Gives `rows` one at `size` if none reaches `needed`. It takes the ladder below it, so that padding stays as fine.
fn extend_to(rows: &mut Rows, needed: u64, size: u64) {
    if rows.keys().next_back().is_none_or(|&top| top < needed) {
        rows.insert(size, rows.values().next_back().cloned().unwrap_or_default());
    }
}

/// Leaves one rung at or above `warm_from`, the only one that warm-up lands on, and makes the top reach `needed`.
fn top_off(rungs: &mut Vec<u64>, warm_from: u64, needed: u64) {
    rungs.truncate(rungs.partition_point(|&rung| rung < warm_from) + 1);
    match rungs.last_mut() {
        Some(top) if *top >= warm_from.min(needed) => *top = needed.max(*top),
        _ => rungs.push(needed),
    }
}

/// Adds the axis-wise maximum of any two buckets.
fn close(rows: &mut Rows) -> Result<()> {
    let (mut earlier, mut count) = (BTreeSet::new(), 0);
    for rungs in rows.values_mut() {
        earlier.extend(rungs.iter().copied());
        *rungs = earlier.range(rungs.first().copied().unwrap_or(0)..).copied().collect();
        count = at_most("buckets in a plan", count + rungs.len() as u64, MAX_BUCKETS)?;
    }
    Ok(())
}

impl Gaudi {
    /// Whether a bucket file can hold this prompt bucket, and the runner keeps it and can make its warm-up requests.
    pub(super) fn can_warm_prompt(&self, bucket: Shape) -> bool {
        (2..=self.budget).contains(&bucket.query)
            && self.keeps_prompt(bucket)
            && (!self.merged || self.fits_warmup(bucket))
    }

    pub(super) fn mend_prompts(&self, listed: &BucketSet) -> Result<BucketSet> {
        let usable = listed.iter().filter(|&bucket| self.can_warm_prompt(bucket));
        let mut rows =
            rows_of(usable.clone().filter(|b| b.batch == 1).map(|b| (b.query, b.blocks)));
        extend_to(&mut rows, self.longest_fresh_query(), self.top_query());
        if self.merged {
            self.fill_bands(&mut rows)?;
        } else if self.ranks > 1 {
            self.share_contexts(&mut rows)?;
        } else {
            let mut shortest = 1;
            for (&query, rungs) in &mut rows {
                let needed =
                    if shortest <= self.longest_query() { self.context_for(shortest) } else { 0 };
                top_off(rungs, self.warmup_context(query), needed);
                shortest = query + 1;
            }
        }
        let single = rows.iter().flat_map(|(&query, rungs)| {
            rungs.iter().map(move |&blocks| Shape::new(1, query, blocks))
        });
        // Prompts with context go alone, so only a batch without any is ever run.
        let batched = usable.filter(|b| (2..=self.prompt_batch).contains(&b.batch) && !self.merged);
        let batched = self
            .cover_batches(batched.map(|bucket| Shape { blocks: 0, ..bucket }).dedup().collect())?;
        BucketSet::new(single.chain(batched))
    }

    /// The query of the last row: the longest that is sent, rounded up to blocks as far as the runner allows.
    pub(crate) fn top_query(&self) -> u64 {
        let most = if self.merged {
            self.budget.min(self.seqs * self.length)
        } else {
            self.budget.min(self.length)
        };
        self.longest_fresh_query().next_multiple_of(self.block).min(most).max(2)
    }

    /// The contexts of a merged-prefill row that serves up to `needed` blocks: one to warm each band, one to hold them.
    pub(crate) fn merged_contexts(&self, query: u64, needed: u64) -> Vec<u64> {
        let band_ends = (0..=needed.div_ceil(MERGED_BAND))
            .map(|band| (band * MERGED_BAND).min(self.warmup_context(query)));
        band_ends.chain((needed > self.warmup_context(query)).then_some(needed)).dedup().collect()
    }

    /// Gives each row the bands that its queries reach. Where a row's warm-up is too long to reach one of them, the
    /// longest such row takes that band and all later ones, for every shorter query too: the runner deals a bucket
    /// beyond the model length over all sequences, and those short requests land on the first row that holds them.
    fn fill_bands(&self, rows: &mut Rows) -> Result<()> {
        let top = self.context_for(1);
        let shortest = chain([1], rows.keys().map(|query| query + 1));
        let needed = shortest.map(|query| match self.ranks {
            1 if query > self.longest_query() => 0,
            1 => self.context_for(query),
            _ => top,
        });
        let needed: BTreeMap<u64, u64> = rows.keys().copied().zip(needed).collect();
        let reach = |query| self.warmup_context(query).next_multiple_of(MERGED_BAND);
        let dealer = needed.iter().rfind(|&(&query, &needed)| needed > reach(query));
        let (dealer, direct) = dealer.map_or((0, top), |(&query, _)| (query, reach(query)));
        let bands = needed.values().map(|&needed| needed.min(direct) / MERGED_BAND + 1).sum();
        at_most("buckets in a plan", bands, MAX_BUCKETS)?;
        for (&query, rungs) in rows {
            let needed = needed[&query].min(direct);
            rungs.retain(|&blocks| blocks <= self.warmup_context(query).min(needed));
            rungs.extend(self.merged_contexts(query, needed));
            if query == dealer {
                let band_ends = (direct..top).step_by(MERGED_BAND as usize);
                rungs.extend(band_ends.map(|end| (end * self.seqs + 1).max(top)));
            }
            rungs.retain(|&blocks| self.can_warm_prompt(Shape::new(1, query, blocks)));
        }
        Ok(())
    }

    /// On several ranks a long query meets another rank's long context, and warm-up reaches only one such context.
    /// So contexts stop where the longest query's warm-up does, but not below half way: later rows get the top alone.
    /// Returns that context and whether a query keeps its ladder.
    pub(crate) fn shared_context(
        &self,
        queries: impl Iterator<Item = u64>,
    ) -> (u64, impl Fn(u64) -> bool + '_) {
        let top = self.context_for(1);
        let keeps_ladder = move |query| 2 * self.warmup_context(query) >= top;
        let below = queries
            .filter(|&query| keeps_ladder(query))
            .map(|query| self.warmup_context(query))
            .fold(top, u64::min);
        (below, keeps_ladder)
    }

    fn share_contexts(&self, rows: &mut Rows) -> Result<()> {
        let (below, keeps_ladder) = self.shared_context(rows.keys().copied());
        for (&query, rungs) in rows.iter_mut() {
            rungs.retain(|&blocks| blocks < below && keeps_ladder(query));
            rungs.push(self.context_for(1));
        }
        close(rows)
    }

    /// Adds a bucket wherever the runner would batch prompts into one that it makes up.
    fn cover_batches(&self, mut batched: Vec<Shape>) -> Result<Vec<Shape>> {
        let mut batches: BTreeSet<u64> = batched.iter().map(|bucket| bucket.batch).collect();
        let mut longest: BinaryHeap<_> = batched.iter().map(|b| (b.query, b.batch)).collect();
        let mut prompts = 2;
        while prompts <= self.most_prompts() {
            while longest.peek().is_some_and(|&(_, batch)| batch < prompts) {
                longest.pop();
            }
            let covered = longest.peek().map_or(0, |&(query, _)| query);
            let batch = self.made_up(Shape::new(prompts, 1, 0), 0).batch;
            if let Some(shape) = self
                .merges_unplanned(prompts, (covered + 1..=self.longest_unplanned(prompts)).rev())
            {
                let query = self.batched_query(batch, shape.query);
                if batch * query > self.budget {
                    let advice = format!(
                        "a bucket file cannot hold a prompt of one token, and {batch} of two tokens pass the budget; \
                         lower {PROMPT_BATCH} to {}",
                        prompts - 1
                    );
                    return Err(Error::Uncoverable {
                        phase: super::PROMPT.to_owned(),
                        shape: shape.into(),
                        advice,
                    });
                }
                batched.push(Shape::new(batch, query, 0));
                batches.insert(batch);
                longest.push((query, batch));
            }
            let Some(full) = batches.range(prompts..).next() else { break };
            prompts = full + 1;
        }
        Ok(batched)
    }

    /// The query of a bucket for `batch` prompts of `needed` tokens: whole blocks if the budget has room.
    pub(crate) fn batched_query(&self, batch: u64, needed: u64) -> u64 {
        let aligned = needed.next_multiple_of(self.block).clamp(2, self.top_query());
        if batch * aligned <= self.budget { aligned } else { needed.max(2) }
    }

    /// The batch of the last decode row, which must fit the token budget with all its drafts.
    pub(crate) fn top_batch(&self) -> Result<u64> {
        let most = self.most_decodes(1).max(1);
        if most * self.width <= self.budget {
            return Ok(most);
        }
        let requests = self.budget / self.width + 1;
        let advice = format!(
            "with its drafts the batch is above the token budget, and warm-up would overrun a buffer; raise \
             max_num_batched_tokens to {}, or lower max_num_seqs or num_speculative_tokens",
            most * self.width
        );
        Err(Error::Uncoverable {
            phase: DECODE.to_owned(),
            shape: Shape::new(requests, 1, requests).into(),
            advice,
        })
    }

    pub(super) fn mend_decodes(&self, listed: &BucketSet) -> Result<BucketSet> {
        let most = self.top_batch()?;
        let usable = listed.iter().filter(|bucket| bucket.batch * self.width <= self.budget);
        let mut rows = rows_of(
            usable.filter_map(|b| self.kept_decode(b)).dedup().map(|b| (b.batch, b.blocks)),
        );
        extend_to(&mut rows, most, most);
        let last = rows.keys().next_back().copied().unwrap_or(most);
        let corner = Shape::new(most, 1, self.blocks_for(most));
        let mut cornered =
            rows.range(most..).any(|(_, rungs)| rungs.last() >= Some(&corner.blocks));
        for (&batch, rungs) in &mut rows {
            if self.contiguous {
                // Warm-up first asks for two blocks a request, and ranks need one top for all.
                let needed = self.block_limit().max(2 * if self.ranks > 1 { last } else { batch });
                rungs.retain(|&blocks| blocks > 0 && (self.ranks == 1 || blocks < self.cache));
                top_off(rungs, self.cache, needed);
                continue;
            }
            rungs.retain(|&blocks| blocks >= batch);
            if self.ranks > 1 || (batch >= most && !std::mem::replace(&mut cornered, true)) {
                top_off(rungs, u64::MAX, self.blocks_for(batch.min(most)).max(batch));
            }
        }
        if self.ranks > 1 {
            close(&mut rows)?;
        }
        BucketSet::new(rows.iter().flat_map(|(&batch, rungs)| {
            rungs.iter().map(move |&blocks| Shape::new(batch, 1, blocks))
        }))
    }
}
