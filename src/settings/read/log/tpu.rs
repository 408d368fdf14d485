//! The ladders that tpu-inference prints, which only their order tells apart.

use std::collections::BTreeSet;

use super::fields::{after, list, number};
use crate::Result;
use crate::limits::{MAX_BUCKETS, at_most};

#[derive(Default)]
pub(super) struct TpuLadders {
    tokens: BTreeSet<u64>,
    attention: BTreeSet<u64>,
    attention_on_rank: Vec<u64>,
    requests: Vec<u64>,
    logits: Vec<u64>,
    awaits_requests: bool,
    /// How many more lines the dictionary of a backbone line may run over.
    open_lines: usize,
}

impl TpuLadders {
    pub fn read_paddings(&mut self, label: &str, text: &str) {
        let Some(sizes) = list(text) else { return };
        if label.contains("token") {
            // The same words announce the logits ladder, after the attention one.
            self.logits = if self.attention_on_rank.is_empty() { Vec::new() } else { sizes };
            self.awaits_requests = true;
        } else if label.contains("attn") {
            self.attention_on_rank = sizes;
        } else if std::mem::take(&mut self.awaits_requests) || self.requests.is_empty() {
            // Only the first such line: a second is the attention ladder of one rank.
            (self.requests, self.logits) = (sizes, Vec::new());
        }
    }

    pub fn open_backbone(&mut self, text: &str) -> Result<()> {
        const MOST_LINES: usize = 100;
        self.open_lines = MOST_LINES;
        self.continue_backbone(text.as_bytes());
        at_most("logged rungs", self.tokens.len().max(self.attention.len()) as u64, MAX_BUCKETS)
            .map(drop)
    }

    pub fn continue_backbone(&mut self, line: &[u8]) {
        if self.open_lines == 0 {
            return;
        }
        let text = String::from_utf8_lossy(line);
        if text.contains("Precompile") {
            self.open_lines = 0;
            return;
        }
        let member = |label| after(&text, label).and_then(number::<u64>);
        self.tokens.extend(member("'num_tokens': "));
        self.attention.extend(member("'num_reqs': "));
        self.open_lines -= 1;
    }

    /// Each phase over all ranks.
    pub fn finish(self, ranks: u64) -> [(&'static str, Vec<u64>); 4] {
        let attention = if self.attention_on_rank.is_empty() {
            self.attention.into_iter().collect()
        } else {
            self.attention_on_rank.iter().map(|size| size.saturating_mul(ranks)).collect()
        };
        [
            ("tokens", self.tokens.into_iter().collect()),
            ("requests", self.requests),
            ("attention_requests", attention),
            ("logits", self.logits),
        ]
    }
}
