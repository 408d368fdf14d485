//! Walks the reachable region in cells. Every shape of a cell runs the same graph, so the cell's smallest shape
//! speaks for it, and the work follows the number of buckets, not the size of the region.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::serve::{MERGED_BAND, Server};
use crate::{BucketSet, Shape};

/// The smallest batch of one cell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Corner {
    /// What the scheduler sends.
    pub sent: Shape,
    /// What that needs, with its drafts or its highest block id.
    pub needed: Shape,
    /// The graph that runs, if any bucket is large enough.
    pub graph: Option<Shape>,
    /// A batch on another rank that this one is padded up to.
    pub beside: Option<Shape>,
}

impl Corner {
    fn plain(shape: Shape, graph: Option<Shape>) -> Self {
        Self { sent: shape, needed: shape, graph, beside: None }
    }
}

/// The spans from `first` to `last` that end at the sizes of `set` on one axis.
fn spans(set: &BucketSet, axis: fn(u64, u64) -> u64, first: u64, last: u64) -> Vec<(u64, u64)> {
    let ends =
        set.rows().map(|row| axis(row.batch, row.query)).filter(|end| (first..last).contains(end));
    let ends = ends.sorted_unstable().dedup().chain((first <= last).then_some(last));
    chain([first - 1], ends).tuple_windows().map(|(before, end)| (before + 1, end)).collect()
}

/// Requests that share a padded batch, and the range that their second lookup asks for.
#[derive(Clone, Copy)]
struct Asks {
    sent: Shape,
    last: u64,
}

impl Server<'_> {
    pub fn prompt_corners(&self, mut visit: impl FnMut(Corner)) {
        let gaudi = self.gaudi;
        let queries = spans(self.prompt, |_, query| query, 1, gaudi.longest_fresh_query());
        for &(query, _) in &queries {
            let (mut blocks, most) = (0, gaudi.context_for(query));
            while blocks <= most {
                let shape = Shape::new(1, query, blocks);
                let bucket = self.prompt.find(shape);
                // So many tokens are several prompts, and those are not merged into a bucket above the budget.
                if query > gaudi.longest_query() && bucket.is_some_and(|b| b.query > gaudi.budget) {
                    break;
                }
                visit(Corner::plain(shape, self.run_prompt(shape)));
                let Some(bucket) = bucket else { break };
                let band_end =
                    if gaudi.merged { blocks.next_multiple_of(MERGED_BAND) } else { u64::MAX };
                blocks = bucket.blocks.min(band_end) + 1;
            }
        }
        for (prompts, _) in spans(self.prompt, |batch, _| batch, 2, gaudi.most_prompts()) {
            // The other prompts need a token each.
            for &(query, _) in
                queries.iter().take_while(|(query, _)| query + prompts - 1 <= gaudi.budget)
            {
                let shape = Shape::new(prompts, query, 0);
                let Some(bucket) = self.prompt.find(shape) else {
                    let unplanned =
                        gaudi.merges_unplanned(prompts, query..=gaudi.longest_unplanned(prompts));
                    unplanned.into_iter().for_each(|shape| visit(Corner::plain(shape, None)));
                    break;
                };
                if gaudi.merges_at(bucket) {
                    visit(Corner::plain(shape, Some(bucket)));
                }
            }
        }
    }

    /// With no drafts and, under speculation, with all of them.
    pub fn decode_corners(&self, mut visit: impl FnMut(Corner)) {
        for width in [1, self.gaudi.width].into_iter().dedup() {
            let mut most_below = 0;
            for (batch, cells) in self.first_lookups(width, &mut visit) {
                let Some(lowest) = cells.iter().min_by_key(|asks| asks.sent.blocks) else {
                    continue;
                };
                if self.gaudi.contiguous {
                    self.second_lookups(
                        batch,
                        width,
                        Asks { last: self.gaudi.block_limit(), ..*lowest },
                        None,
                        &mut visit,
                    );
                    continue;
                }
                cells
                    .iter()
                    .for_each(|&asks| self.second_lookups(batch, width, asks, None, &mut visit));
                // A rank with a smaller batch looks its blocks up again under this one.
                if self.gaudi.ranks > 1 && lowest.sent.blocks <= most_below {
                    self.second_lookups(
                        batch,
                        width,
                        Asks { last: most_below, ..*lowest },
                        Some(lowest.sent),
                        &mut visit,
                    );
                }
                most_below = cells.iter().fold(most_below, |most, asks| most.max(asks.last));
            }
        }
    }

    /// The cells of the first lookup, by the batch that they are padded to.
    fn first_lookups(
        &self,
        width: u64,
        visit: &mut impl FnMut(Corner),
    ) -> BTreeMap<u64, Vec<Asks>> {
        let gaudi = self.gaudi;
        let mut cells: BTreeMap<u64, Vec<Asks>> = BTreeMap::new();
        for (fewest, most) in spans(&self.decode, |batch, _| batch, 1, gaudi.most_decodes(width)) {
            let (mut blocks, top) = (fewest, gaudi.blocks_for(most));
            while blocks <= top {
                let sent = self.smallest_decode(fewest, blocks);
                let Some(bucket) = self.first_lookup(sent.batch, blocks, width) else {
                    visit(Corner::plain(sent, None));
                    break;
                };
                // The runner lowers what it asks for to its largest bucket.
                let last = if bucket.blocks == self.decode.max_blocks() {
                    top
                } else {
                    bucket.blocks.min(top)
                };
                cells.entry(bucket.batch).or_default().push(Asks { sent, last });
                blocks = last + 1;
            }
        }
        cells
    }

    fn smallest_decode(&self, fewest: u64, blocks: u64) -> Shape {
        Shape::new(fewest.max(blocks.div_ceil(self.gaudi.longest_decode())), 1, blocks)
    }

    fn second_lookups(
        &self,
        batch: u64,
        width: u64,
        asks: Asks,
        beside: Option<Shape>,
        visit: &mut impl FnMut(Corner),
    ) {
        let contiguous = self.gaudi.contiguous;
        // Drafts repeat a request's blocks, which adds to their sum but not to their highest id.
        let (scale, mut blocks) =
            if contiguous { (1, asks.sent.blocks + 1) } else { (width, asks.sent.blocks) };
        while blocks <= asks.last {
            let fewest = if beside.is_some() { 1 } else { asks.sent.batch };
            let sent = if contiguous { asks.sent } else { self.smallest_decode(fewest, blocks) };
            let needed = Shape::new(sent.batch.max(asks.sent.batch) * width, 1, blocks * scale);
            let bucket = self.second_lookup(batch * width, needed.blocks);
            let graph = bucket
                .map(|bucket| self.gaudi.graph_of(Shape { batch: batch * width, ..bucket }, false));
            visit(Corner { sent, needed, graph, beside });
            let Some(bucket) = bucket else { break };
            blocks = bucket.blocks / scale + 1;
        }
    }
}
