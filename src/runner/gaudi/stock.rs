//! The buckets that the runner builds and keeps.

use super::config::{Gaudi, Strategy};
use super::ladders::LONG_CONTEXT;
use super::{DECODE, PROMPT, bucket_file};
use crate::limits::{MAX_BUCKETS, at_most};
use crate::runner::Buckets;
use crate::settings::names::gaudi::FROM_FILE;
use crate::{BucketSet, Error, Ladder, Result, Shape};

/// Buckets that share a batch and a query: some rungs of a ladder, and perhaps one more.
struct Row<'a> {
    batch: u64,
    query: u64,
    rungs: &'a [u64],
    edge: Option<u64>,
}

impl Row<'_> {
    fn len(&self) -> u64 {
        self.rungs.len() as u64
            + u64::from(self.edge.is_some_and(|edge| self.rungs.binary_search(&edge).is_err()))
    }

    fn shapes(self) -> impl Iterator<Item = Shape> {
        let (before, after) =
            self.rungs.split_at(self.rungs.partition_point(|&rung| Some(rung) < self.edge));
        let blocks =
            before.iter().copied().chain(self.edge.filter(|edge| after.first() != Some(edge)));
        blocks
            .chain(after.iter().copied())
            .map(move |blocks| Shape::new(self.batch, self.query, blocks))
    }
}

fn up_to(rungs: &[u64], most: u64) -> &[u64] {
    &rungs[..rungs.partition_point(|&rung| rung <= most)]
}

impl Gaudi {
    pub(super) fn stock_buckets(&self) -> Result<Buckets> {
        if self.strategy == Strategy::File {
            let hint = "give a copy of the file with --bucket-file, or unset the variable";
            let text = self
                .bucket_file
                .as_deref()
                .ok_or_else(|| Error::missing(format!("the file of {FROM_FILE}"), hint))?;
            let (decode, prompt): (Vec<_>, Vec<_>) =
                bucket_file::parse(&self.env[FROM_FILE], text)?
                    .into_iter()
                    .partition(|b| b.query == 1);
            let prompt = prompt.into_iter().filter(|&bucket| self.keeps_prompt(bucket));
            return self.buckets_of(
                prompt,
                decode.into_iter().filter_map(|bucket| self.kept_decode(bucket)),
            );
        }
        let (prompt_ladders, decode_ladders) = (self.prompt_ladders()?, self.decode_ladders()?);
        let (prompt, decode) =
            (self.prompt_rows(&prompt_ladders), self.decode_rows(&decode_ladders));
        // Counting rows is quick, and stops far past the limit even where the rows are too many to count.
        let rows = prompt.clone().take(4 * MAX_BUCKETS as usize).chain(decode.clone());
        let what =
            "buckets in a plan (raise the *_BUCKET_STEP variables or lower the *_BUCKET_MAX ones)";
        at_most(what, rows.map(|row| row.len()).sum(), MAX_BUCKETS)?;
        self.buckets_of(prompt.flat_map(Row::shapes), decode.flat_map(Row::shapes))
    }

    fn buckets_of(
        &self,
        prompt: impl Iterator<Item = Shape>,
        decode: impl Iterator<Item = Shape>,
    ) -> Result<Buckets> {
        let none_kept = |phase: &str, limits: &str, error| match (error, self.strategy) {
            (Error::Setting { .. }, Strategy::File) => Error::setting(
                FROM_FILE,
                format!(
                    "the file has no {phase} bucket that suits {limits}; a query of 1 means decode"
                ),
            ),
            (Error::Setting { .. }, _) => Error::setting(
                format!("VLLM_{}_*_BUCKET_*", phase.to_uppercase()),
                format!("the runner builds no {phase} bucket that suits {limits}"),
            ),
            (other, _) => other,
        };
        let limits =
            format!("max_model_len {} and max_num_batched_tokens {}", self.length, self.budget);
        let prompt = BucketSet::new(prompt).map_err(|error| none_kept(PROMPT, &limits, error))?;
        let decode = BucketSet::new(decode)
            .map_err(|error| none_kept(DECODE, "one block a request", error))?;
        Ok(Buckets::default().with_set(PROMPT, prompt).with_set(DECODE, decode))
    }

    fn prompt_rows<'a>(
        &'a self,
        [batch, query, context]: &'a [Ladder; 3],
    ) -> impl Iterator<Item = Row<'a>> + Clone {
        let has_edge = self.length >= LONG_CONTEXT;
        let rungs = &context.rungs()[..context.rungs().len() - usize::from(has_edge)];
        let edge_below = self.ranges.get("VLLM_PROMPT_CTX_BUCKET_MAX").copied().unwrap_or(u64::MAX);
        batch.iter().flat_map(move |batch| {
            // A query whose own edge is not allowed inherits the last one that was.
            query.iter().scan(context.top(), move |edge, query| {
                let own = self.length.checked_sub(query).map(|room| room / self.block);
                *edge = own.filter(|&own| own < edge_below).unwrap_or(*edge);
                let most = self.most_prompt_blocks(batch, query)?;
                Some(Row {
                    batch,
                    query,
                    rungs: up_to(rungs, most),
                    edge: Some(*edge).filter(|&e| has_edge && e <= most),
                })
            })
        })
    }

    fn decode_rows<'a>(
        &'a self,
        [batch, blocks]: &'a [Ladder; 2],
    ) -> impl Iterator<Item = Row<'a>> + Clone {
        batch.iter().map(move |batch| {
            if self.contiguous {
                return Row { batch, query: 1, rungs: blocks.rungs(), edge: None };
            }
            let most = batch * self.blocks_per_request();
            let rungs = up_to(&blocks.rungs()[blocks.position(batch)..], most);
            Row { batch, query: 1, rungs, edge: (blocks.top() > most).then_some(most) }
        })
    }

    /// The largest context of a prompt bucket that the runner keeps; none if it keeps no such batch and query.
    pub(crate) fn most_prompt_blocks(&self, batch: u64, query: u64) -> Option<u64> {
        if self.merged {
            return Some(self.seqs * (self.length.checked_sub(query / self.seqs)? / self.block));
        }
        (query <= self.length && batch * query <= self.budget)
            .then(|| (self.length - 1).div_ceil(self.block))
    }

    pub(super) fn keeps_prompt(&self, bucket: Shape) -> bool {
        self.most_prompt_blocks(bucket.batch, bucket.query)
            .is_some_and(|most| bucket.blocks <= most)
    }

    /// A decode bucket as the runner keeps it, if it does.
    pub(super) fn kept_decode(&self, bucket: Shape) -> Option<Shape> {
        (self.contiguous || bucket.batch <= bucket.blocks).then(|| self.lowered(bucket))
    }

    fn lowered(&self, bucket: Shape) -> Shape {
        let most = if self.contiguous {
            u64::MAX
        } else {
            bucket.batch.saturating_mul(self.blocks_per_request())
        };
        Shape { blocks: bucket.blocks.min(most), ..bucket }
    }

    pub(crate) fn blocks_per_request(&self) -> u64 {
        self.length.div_ceil(self.block)
    }

    /// `base` and the buckets that the runner adds to it for speculation.
    pub(crate) fn with_derived(&self, base: &BucketSet) -> Result<BucketSet> {
        if self.width == 1 {
            return Ok(base.clone());
        }
        let wide = base.iter().map(|bucket| Shape { batch: bucket.batch * self.width, ..bucket });
        let longer =
            wide.clone().map(|bucket| Shape { blocks: bucket.blocks * self.width, ..bucket });
        let derived = wide.filter(|bucket| bucket.batch <= bucket.blocks).chain(longer);
        BucketSet::new(base.iter().chain(derived.map(|bucket| self.lowered(bucket))))
    }
}
