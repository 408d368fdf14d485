//! The shapes that a Gaudi scheduler can send, and the part of them that a plan must cover.

use super::config::Gaudi;
use crate::settings::names::gaudi::SKIP_WARMUP;

impl Gaudi {
    fn within(&self, axis: &str, reachable: u64) -> u64 {
        self.honoured_max(axis).map_or(reachable, |(_, max)| max.min(reachable))
    }

    /// The longest query of one prompt.
    pub(crate) fn longest_query(&self) -> u64 {
        self.within("PROMPT_QUERY", self.budget.min(self.length - 1))
    }

    /// The longest query of a batch without context, which merged prefill makes of several prompts.
    pub(crate) fn longest_fresh_query(&self) -> u64 {
        if self.merged {
            self.budget.min(self.seqs * (self.length - 1))
        } else {
            self.longest_query()
        }
    }

    /// The most context blocks that a prompt with this query has.
    pub(crate) fn context_for(&self, query: u64) -> u64 {
        self.within("PROMPT_CTX", (self.length - 1).saturating_sub(query).div_ceil(self.block))
    }

    /// The most prompts in a batch of the unmerged kind.
    pub(crate) fn most_prompts(&self) -> u64 {
        if self.merged { 1 } else { self.prompt_batch.min(self.seqs).min(self.budget) }
    }

    /// The most requests in a decode batch where the widest has `width` tokens.
    pub(crate) fn most_decodes(&self, width: u64) -> u64 {
        self.within("DECODE_BS", self.sendable_decodes(width)).min(self.most_summed_blocks())
    }

    fn sendable_decodes(&self, width: u64) -> u64 {
        self.seqs.min((self.budget + 1).saturating_sub(width)).min(self.cache - 1)
    }

    /// The most blocks that one decoding request holds.
    pub(crate) fn longest_decode(&self) -> u64 {
        (self.length - 1).div_ceil(self.block)
    }

    /// The most that the second decode lookup asks for: summed blocks or, if contiguous, the highest id plus one.
    pub(crate) fn block_limit(&self) -> u64 {
        let limit = match self.max_decode_blocks {
            Some(most) => most.min(self.sendable_blocks()),
            None => self.default_decode_blocks().min(self.sendable_blocks()),
        };
        self.within("DECODE_BLOCK", limit)
    }

    fn sendable_blocks(&self) -> u64 {
        let all_full = self.sendable_decodes(1) * self.longest_decode();
        match (self.contiguous, self.shared_blocks) {
            (true, _) => self.cache,
            (false, true) => all_full,
            (false, false) => all_full.min(self.cache - 1),
        }
    }

    /// Block 0 is the placeholder, so the highest id is at least the sum.
    fn most_summed_blocks(&self) -> u64 {
        self.block_limit().saturating_sub(self.contiguous.into())
    }

    /// The most blocks that this many decoding requests hold together.
    pub(crate) fn blocks_for(&self, requests: u64) -> u64 {
        (requests * self.longest_decode()).min(self.most_summed_blocks())
    }

    pub(super) fn beyond_limits(&self) -> Vec<String> {
        let axes = [
            ("PROMPT_QUERY", "prompt queries", "tokens", self.budget.min(self.length - 1)),
            ("PROMPT_CTX", "prompt contexts", "blocks", (self.length - 2).div_ceil(self.block)),
            ("DECODE_BS", "decode batches", "requests", self.sendable_decodes(1)),
        ];
        let mut notes: Vec<String> = axes
            .into_iter()
            .filter_map(|(axis, what, unit, reachable)| {
                let (name, max) = self.honoured_max(axis).filter(|&(_, max)| max < reachable)?;
                Some(format!("{what} of {} to {reachable} {unit} are past {name} and may compile while serving", max + 1))
            })
            .collect();
        let (limit, reachable) = (self.block_limit(), self.sendable_blocks());
        if limit < reachable {
            let name = self.honoured_max("DECODE_BLOCK").filter(|&(_, max)| max == limit);
            notes.push(format!(
                "decode batches of {} to {reachable} blocks are reachable but past {}; above the largest bucket the \
                 runner does not pad, so each new count compiles",
                limit + 1,
                name.map_or("max_decode_blocks", |(name, _)| name),
            ));
        }
        if self.width > 2 {
            let most = self.width - 2;
            notes.push(format!(
                "decode steps whose longest draft has 1 to {most} tokens may compile while serving"
            ));
        }
        if self.width > 1 && self.ranks > 1 {
            notes.push(
                "decode steps in which only some ranks have drafts may compile while serving"
                    .to_owned(),
            );
        }
        if self.is_on(SKIP_WARMUP) {
            notes.push(format!("{SKIP_WARMUP} is set, so nothing is warmed until it is unset"));
        }
        notes
    }
}
