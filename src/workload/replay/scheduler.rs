//! The choices of one rank: who runs, who is preempted and who is admitted.

use std::collections::VecDeque;

use super::cache::{Cache, Keys, Lease};
use crate::workload::options::Limits;
use crate::workload::{Prefill, Step};

#[derive(Debug)]
pub(super) struct Scheduler {
    limits: Limits,
    pub cache: Cache,
    waiting: VecDeque<Waiting>,
    /// In order of admission.
    running: Vec<Running>,
}

#[derive(Clone, Copy, Debug)]
struct Waiting {
    request: u32,
    generated: u32,
}

#[derive(Debug)]
struct Running {
    /// The prompt and the output so far.
    known: u64,
    computed: u64,
    input: u64,
    /// `known` once all the output is there.
    last: u64,
    /// While `computed` stays below this, no block is needed or filled.
    quiet_below: u64,
    lease: Lease,
}

impl Scheduler {
    pub(super) fn new(limits: Limits, cache: Cache) -> Self {
        Self { limits, cache, waiting: VecDeque::new(), running: Vec::new() }
    }

    pub(super) fn arrive(&mut self, request: u32) {
        self.waiting.push_back(Waiting { request, generated: 0 });
    }

    /// Fills in `step` and returns how many requests finished in it.
    pub(super) fn step(&mut self, keys: &Keys, step: &mut Step) -> u64 {
        let mut prefills = std::mem::take(&mut step.prefills);
        prefills.clear();
        let mut chosen = Step { prefills, ..Step::default() };
        let budget = self.limits.token_budget;
        let (mut next, mut finished, mut preempted) = (0, 0, false);
        while chosen.tokens < budget {
            if next == self.running.len()
                && (preempted || !self.admit(keys, budget - chosen.tokens))
            {
                break;
            }
            let request = &self.running[next];
            let query = (request.known - request.computed).min(budget - chosen.tokens);
            let end = request.computed + query;
            if end >= request.quiet_below && !self.grow(next, end, keys) {
                self.preempt_last();
                preempted = true;
                continue;
            }
            finished += u64::from(self.running[next].run(query, &mut chosen));
            next += 1;
        }
        chosen.requests = next as u64;
        *step = chosen;
        if finished > 0 {
            let done = self.running.extract_if(.., |request| request.known == request.last);
            done.for_each(|request| self.cache.release(request.lease));
        }
        finished
    }

    /// Gives a running request the blocks for `end` tokens, if there are enough.
    #[inline(never)]
    fn grow(&mut self, index: usize, end: u64, keys: &Keys) -> bool {
        let (request, block_size) = (&mut self.running[index], self.limits.block_size);
        let (blocks, full) = (end.div_ceil(block_size), end / block_size);
        if !self.cache.grow(&mut request.lease, blocks, full, keys) {
            return false;
        }
        request.quiet_below = blocks * block_size;
        true
    }

    #[cold]
    fn preempt_last(&mut self) {
        if let Some(Running { known, input, lease, .. }) = self.running.pop() {
            let generated = (known - input) as u32;
            self.waiting.push_front(Waiting { request: lease.request, generated });
            self.cache.release(lease);
        }
    }

    /// Moves the head of the queue to the running list, if it may enter.
    fn admit(&mut self, keys: &Keys, budget: u64) -> bool {
        let Limits { max_num_seqs, block_size, chunked_prefill, .. } = self.limits;
        let has_room = (self.running.len() as u64) < max_num_seqs;
        let Some(&Waiting { request, generated }) = self.waiting.front().filter(|_| has_room)
        else {
            return false;
        };
        let row = &keys.trace.rows[request as usize];
        let input = u64::from(row.input);
        let known = input + u64::from(generated);
        let hits = self.cache.look_up(request, (known - 1) / block_size, keys);
        let computed = hits * block_size;
        if !chunked_prefill && known - computed > budget {
            return false;
        }
        let Some(lease) = self.cache.admit(request, hits, known.div_ceil(block_size)) else {
            return false;
        };
        self.waiting.pop_front();
        let last = row.length();
        self.running.push(Running { known, computed, input, last, quiet_below: 0, lease });
        true
    }
}

impl Running {
    /// Computes `query` tokens as a part of `step`, and tells whether the request has finished.
    #[inline]
    fn run(&mut self, query: u64, step: &mut Step) -> bool {
        step.tokens += query;
        if self.known > self.input && self.computed + 1 == self.known {
            step.decode_requests += 1;
            step.decode_blocks += self.lease.blocks;
        } else {
            step.prefill_tokens += query;
            step.prefills.push(Prefill { query, computed: self.computed });
        }
        self.computed += query;
        self.known += u64::from(self.computed == self.known);
        self.known == self.last
    }
}
