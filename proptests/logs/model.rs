//! vLLM's scheduler, written as plainly as its rules: every block has a number, and a key is the tokens themselves.

use std::collections::VecDeque;

use padplan::workload::{Prefill, Step};

pub const HASH_TOKENS: usize = 6;
pub const STEP_US: u64 = 10;

#[derive(Clone, Debug)]
pub struct Engine {
    pub seqs: usize,
    pub budget: usize,
    pub block_size: usize,
    pub blocks: usize,
    pub prefix_caching: bool,
}

#[derive(Clone, Debug)]
pub struct Arrival {
    pub time_us: u64,
    pub input: usize,
    pub output: usize,
    pub hash_ids: Vec<u64>,
}

/// How often the hard cases came up.
#[derive(Debug, Default)]
pub struct Reached {
    pub preemptions: u64,
    pub hits: u64,
    pub evictions: u64,
    pub twins: u64,
}

struct Request {
    tokens: Vec<u64>,
    input: usize,
    known: usize,
    computed: usize,
    blocks: Vec<usize>,
}

#[derive(Default)]
struct Cache {
    holders: Vec<usize>,
    free: VecDeque<usize>,
    /// In the order in which the blocks got their keys.
    keys: Vec<(Vec<u64>, usize)>,
    reached: Reached,
}

impl Cache {
    fn find(&self, key: &[u64]) -> Option<usize> {
        self.keys.iter().find(|(own, _)| own == key).map(|&(_, block)| block)
    }

    fn grow(&mut self, request: &mut Request, query: usize, engine: &Engine) -> bool {
        let (end, size) = (request.computed + query, engine.block_size);
        let more = end.div_ceil(size) - request.blocks.len();
        if more > self.free.len() {
            return false;
        }
        for block in self.free.drain(..more) {
            self.reached.evictions += self.keys.extract_if(.., |key| key.1 == block).count() as u64;
            self.holders[block] = 1;
            request.blocks.push(block);
        }
        for index in (request.computed / size..end / size).filter(|_| engine.prefix_caching) {
            let key = &request.tokens[..(index + 1) * size];
            self.reached.twins += u64::from(self.find(key).is_some());
            self.keys.push((key.to_vec(), request.blocks[index]));
        }
        true
    }

    fn release(&mut self, request: &mut Request) {
        for block in request.blocks.drain(..).rev() {
            self.holders[block] -= 1;
            match (self.holders[block], self.keys.iter().any(|key| key.1 == block)) {
                (0, true) => self.free.push_back(block),
                (0, false) => self.free.push_front(block),
                _ => {}
            }
        }
    }

    fn admit(&mut self, request: &mut Request, size: usize) -> bool {
        let prefixes = (1..=(request.known - 1) / size).map(|full| &request.tokens[..full * size]);
        let hits: Vec<usize> = prefixes.map_while(|key| self.find(key)).collect();
        let unheld = hits.iter().filter(|&&block| self.holders[block] == 0).count();
        if request.known.div_ceil(size) - hits.len() + unheld > self.free.len() {
            return false;
        }
        self.free.retain(|block| !hits.contains(block));
        hits.iter().for_each(|&block| self.holders[block] += 1);
        self.reached.hits += hits.len() as u64;
        (request.computed, request.blocks) = (hits.len() * size, hits);
        true
    }
}

/// `arrivals` are in order, and each fits the cache.
pub fn steps(arrivals: &[Arrival], engine: &Engine) -> (Vec<Step>, Reached) {
    let (holders, free) = (vec![0; engine.blocks], (0..engine.blocks).collect());
    let mut cache = Cache { holders, free, ..Cache::default() };
    let mut coming = arrivals.iter().zip(1000..).peekable();
    let (mut waiting, mut running) = (VecDeque::new(), Vec::<Request>::new());
    let (mut steps, mut clock) = (Vec::new(), 0);
    loop {
        if waiting.is_empty() && running.is_empty() {
            let Some((next, _)) = coming.peek() else { return (steps, cache.reached) };
            clock = next.time_us.max(clock);
        }
        while let Some((arrival, own)) = coming.next_if(|(arrival, _)| arrival.time_us <= clock) {
            let Arrival { input, output, ref hash_ids, .. } = *arrival;
            let token = |at| *hash_ids.get(at / HASH_TOKENS).filter(|_| at < input).unwrap_or(&own);
            let tokens = (0..input + output).map(token).collect();
            waiting.push_back(Request { tokens, input, known: input, computed: 0, blocks: vec![] });
        }
        let (mut queries, mut budget, mut preempted) = (Vec::new(), engine.budget, false);
        while let Some(request) = running.get_mut(queries.len()).filter(|_| budget > 0) {
            let query = budget.min(request.known - request.computed);
            if cache.grow(request, query, engine) {
                queries.push(query);
                budget -= query;
            } else {
                let mut victim = running.pop().unwrap();
                cache.release(&mut victim);
                waiting.push_front(victim);
                cache.reached.preemptions += 1;
                preempted = true;
            }
        }
        while !preempted && budget > 0 && running.len() < engine.seqs {
            if !waiting.front_mut().is_some_and(|head| cache.admit(head, engine.block_size)) {
                break;
            }
            let mut request = waiting.pop_front().unwrap();
            let query = budget.min(request.known - request.computed);
            assert!(cache.grow(&mut request, query, engine));
            running.push(request);
            queries.push(query);
            budget -= query;
        }
        let mut step = Step { time_us: clock, requests: queries.len() as u64, ..Step::default() };
        for (request, query) in running.iter_mut().zip(queries) {
            if request.known > request.input && request.known - request.computed == 1 {
                step.decode_requests += 1;
                step.decode_blocks += (request.computed + 1).div_ceil(engine.block_size) as u64;
            } else {
                step.prefills
                    .push(Prefill { query: query as u64, computed: request.computed as u64 });
                step.prefill_tokens += query as u64;
            }
            request.computed += query;
            request.known += usize::from(request.computed == request.known);
        }
        for mut finished in running.extract_if(.., |request| request.known == request.tokens.len())
        {
            cache.release(&mut finished);
        }
        step.tokens = step.prefill_tokens + step.decode_requests;
        clock += STEP_US + step.tokens;
        steps.push(step);
    }
}
