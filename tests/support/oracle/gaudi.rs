//! vllm-gaudi, one batch at a time. A batch that needs a bucket made up at run time counts as unserved, and
//! warm-up that needs one lands nowhere.

use std::collections::{BTreeMap, BTreeSet};

use padplan::{Plan, Shape};

use super::{Outcome, listed};

/// A request as a step sees it: the tokens scheduled, and those already computed.
pub type Request = (u64, u64);

pub struct Runner {
    seqs: u64,
    budget: u64,
    length: u64,
    block: u64,
    cache: u64,
    drafts: u64,
    ranks: u64,
    prompt_batch: u64,
    pub merged: bool,
    pub contiguous: bool,
    /// The `*_MAX` variables that bound what the plan must cover, by axis.
    maxima: BTreeMap<&'static str, u64>,
    /// The most that the second decode lookup asks for within the limits, before drafts.
    most_blocks: u64,
    prompt: Vec<Shape>,
    pub seeds: Vec<Shape>,
    decode: Vec<Shape>,
    unloadable: bool,
}

/// The first of the sorted `buckets` that is large enough.
pub fn scan(buckets: &[Shape], shape: Shape) -> Option<Shape> {
    let holds =
        |b: &Shape| b.batch >= shape.batch && b.query >= shape.query && b.blocks >= shape.blocks;
    buckets.iter().copied().find(holds)
}

fn made_up(size: u64, step: u64) -> u64 {
    let stride = (1..).find(|root| root * root * root >= size).unwrap() * step;
    if size <= 1 { size } else { size.div_ceil(stride) * stride }
}

fn sorted(buckets: impl Iterator<Item = Shape>) -> Vec<Shape> {
    buckets.collect::<BTreeSet<_>>().into_iter().collect()
}

impl Runner {
    pub fn new(plan: &Plan) -> Self {
        let (engine, env) = (&plan.settings().engine, &plan.settings().env);
        let switch = |name| env.get(name).map(|text| ["1", "true"].contains(&text.as_str()));
        let max = |axis| env.get(&format!("VLLM_{axis}_BUCKET_MAX")).map(|n| n.parse().unwrap());
        let merged = switch("VLLM_MERGED_PREFILL") == Some(true);
        let contiguous =
            switch("VLLM_CONTIGUOUS_PA").unwrap_or(switch("VLLM_PREFIX_CACHING") == Some(false));
        let stepped = !env.contains_key("VLLM_BUCKETING_FROM_FILE")
            && env.get("VLLM_BUCKETING_STRATEGY").is_some_and(|name| name != "exp");
        let maxima: BTreeMap<_, _> = ["PROMPT_QUERY", "PROMPT_CTX", "DECODE_BS", "DECODE_BLOCK"]
            .into_iter()
            .filter(|&axis| stepped && !(merged && axis == "PROMPT_QUERY"))
            .filter_map(|axis| Some((axis, max(axis)?)))
            .collect();
        let cache = engine.num_blocks.unwrap();
        let sendable = match (contiguous, engine.prefix_caching.unwrap()) {
            (true, _) => cache,
            (false, true) => u64::MAX,
            (false, false) => cache - 1,
        };
        let limit = engine.max_decode_blocks.unwrap_or(3 * cache);
        let mut runner = Self {
            seqs: engine.max_num_seqs.unwrap(),
            budget: engine.max_num_batched_tokens.unwrap(),
            length: engine.max_model_len.unwrap(),
            block: engine.block_size.unwrap(),
            cache,
            drafts: engine.num_speculative_tokens.unwrap_or(0),
            ranks: engine.data_parallel_size.unwrap_or(1),
            prompt_batch: max("PROMPT_BS").unwrap_or(1),
            merged,
            contiguous,
            most_blocks: sendable.min(limit).min(*maxima.get("DECODE_BLOCK").unwrap_or(&limit)),
            maxima,
            prompt: Vec::new(),
            seeds: Vec::new(),
            decode: Vec::new(),
            unloadable: false,
        };
        runner.load(plan);
        runner
    }

    fn load(&mut self, plan: &Plan) {
        let Self { seqs, budget, length, block, merged, contiguous, .. } = *self;
        let listed = listed(plan);
        let [prompt, decode] =
            ["prompt", "decode"].map(|name| sorted(listed[name].iter().filter_map(|b| b.shape())));
        let in_range = |b: &Shape| match merged {
            true => {
                b.query / seqs <= length && b.blocks <= seqs * ((length - b.query / seqs) / block)
            }
            false => {
                b.blocks <= (length - 1).div_ceil(block)
                    && b.query <= length
                    && b.batch * b.query <= budget
            }
        };
        // Only a bucket file takes a query of 1 for decode.
        let is_prompt = |b: &Shape| b.query > 1 || plan.is_stock();
        self.prompt = prompt.iter().copied().filter(in_range).filter(is_prompt).collect();
        let corrected = |batch: u64, blocks: u64| {
            let most = if contiguous { blocks } else { batch * length.div_ceil(block) };
            Shape::new(batch, 1, blocks.min(most))
        };
        let kept = decode.iter().filter(|b| contiguous || b.batch <= b.blocks);
        self.seeds = sorted(kept.map(|b| corrected(b.batch, b.blocks)));
        let mut all = self.seeds.clone();
        for seed in &self.seeds {
            let width = self.drafts + 1;
            all.push(corrected(seed.batch * width, seed.blocks * width));
            if seed.batch * width <= seed.blocks {
                all.push(corrected(seed.batch * width, seed.blocks));
            }
        }
        self.decode = sorted(all.into_iter());
        let overruns = self.decode.iter().any(|b| b.batch > budget);
        self.unloadable = self.prompt != prompt || self.seeds != decode || overruns;
    }

    fn within(&self, axis: &str, size: u64) -> bool {
        self.maxima.get(axis).is_none_or(|&max| size <= max)
    }

    /// Whether fresh prompts that make `shape` may share a batch.
    fn merges(&self, shape: Shape) -> bool {
        let fallback = || {
            let query = made_up(shape.query, 32).min(self.budget);
            Shape::new(made_up(shape.batch, 2).min(self.seqs), query, 0)
        };
        let bucket = scan(&self.prompt, shape).unwrap_or_else(fallback);
        let batch = if self.merged { 1 } else { bucket.batch };
        shape.batch.max(batch) <= self.prompt_batch && batch * bucket.query <= self.budget
    }

    /// `shape` with one more fresh prompt.
    fn joined(&self, shape: Shape, query: u64) -> Shape {
        match self.merged {
            true => Shape::new(1, shape.query + query, 0),
            false => Shape::new(shape.batch + 1, shape.query.max(query), 0),
        }
    }

    fn prompt_graph(&self, shape: Shape) -> Option<Shape> {
        let bucket = scan(&self.prompt, shape)?;
        let merged = Shape::new(1, bucket.query, shape.blocks.div_ceil(32) * 32);
        Some(if self.merged { merged } else { bucket })
    }

    /// The graph of each batch that these prompts form.
    pub fn run_prompts(&self, requests: &[Request]) -> Vec<Option<Shape>> {
        let mut batches: Vec<Shape> = Vec::new();
        for &(query, context) in requests.iter().filter(|&&(query, _)| query > 0) {
            match batches.last_mut() {
                Some(last)
                    if last.blocks + context == 0 && self.merges(self.joined(*last, query)) =>
                {
                    *last = self.joined(*last, query)
                }
                _ => batches.push(Shape::new(1, query, context.div_ceil(self.block))),
            }
        }
        batches.into_iter().map(|shape| self.prompt_graph(shape)).collect()
    }

    /// The requests that the runner's own warm-up makes for a prompt bucket.
    pub fn dummy_prompts(&self, Shape { batch, query, blocks }: Shape) -> Vec<Request> {
        let dealt = |total: u64, to: u64| total / self.seqs + u64::from(to < total % self.seqs);
        let once = if query + blocks * self.block <= self.length {
            vec![(query, blocks * self.block)]
        } else if self.merged {
            (0..self.seqs).map(|to| (dealt(query, to), dealt(blocks, to) * self.block)).collect()
        } else {
            vec![(query, (self.length - query) / self.block * self.block)]
        };
        once.repeat(batch as usize)
    }

    fn find_decode(&self, batch: u64, blocks: u64, seeds_first: bool) -> Option<Shape> {
        let most = self.decode.iter().map(|b| b.blocks).max().filter(|&most| most > 0);
        let shape = Shape::new(batch, 1, blocks.min(most.unwrap_or(blocks)));
        scan(&self.seeds, shape).filter(|_| seeds_first).or(scan(&self.decode, shape))
    }

    /// The length of the block list, once the batch is settled.
    fn padded_blocks(&self, batch: u64, needed: u64) -> Option<u64> {
        let padded = self.find_decode(batch, needed, false)?.blocks.max(needed);
        Some(if self.contiguous { padded.min(self.cache + 1) } else { padded })
    }

    /// The graph of a decode step without drafts, whose requests have these contexts and this highest block id.
    pub fn run_decodes(&self, contexts: &[u64], block_id: u64) -> Option<Shape> {
        let blocks = contexts.iter().map(|context| (context + 1).div_ceil(self.block)).sum();
        let batch = self.find_decode(contexts.len() as u64, blocks, false)?.batch;
        let needed = if self.contiguous { block_id + 1 } else { blocks };
        Some(Shape::new(batch, 1, self.padded_blocks(batch, needed)?))
    }

    fn warm_decode(&self, Shape { batch, blocks, .. }: Shape) -> Option<Shape> {
        let context = |to: u64| match self.contiguous {
            true => self.block,
            false => {
                let held = blocks / batch + u64::from(to < blocks % batch);
                (held * self.block).min(self.length) - 1
            }
        };
        let contexts: Vec<u64> = (0..batch).map(context).collect();
        self.run_decodes(&contexts, blocks.min(self.cache).saturating_sub(1))
    }

    /// The graph that a decode bucket stands for.
    pub fn decode_graph(&self, bucket: Shape) -> Shape {
        let most = if self.contiguous { self.cache + 1 } else { u64::MAX };
        Shape { blocks: bucket.blocks.min(most), ..bucket }
    }

    /// Every prompt batch within the limits.
    fn prompt_batches(&self) -> BTreeSet<Shape> {
        let longest = self.budget.min(self.length - 1);
        let queries = (1..=longest).filter(|&query| self.within("PROMPT_QUERY", query));
        let mut batches = BTreeSet::new();
        for query in queries.clone() {
            let contexts = 0..=(self.length - 1 - query).div_ceil(self.block);
            let contexts = contexts.filter(|&blocks| self.within("PROMPT_CTX", blocks));
            batches.extend(contexts.map(|blocks| Shape::new(1, query, blocks)));
        }
        // Each batch of so many fresh prompts, with the fewest tokens that make it.
        let mut level: BTreeMap<Shape, u64> =
            queries.clone().map(|query| (Shape::new(1, query, 0), query)).collect();
        for _ in 1..if self.merged { self.seqs } else { self.seqs.min(self.prompt_batch) } {
            let mut next = BTreeMap::new();
            for (&shape, &tokens) in &level {
                for query in queries.clone().take_while(|query| tokens + query <= self.budget) {
                    let fewest = next.entry(self.joined(shape, query)).or_insert(u64::MAX);
                    *fewest = (tokens + query).min(*fewest);
                }
            }
            next.retain(|&shape, _| self.merges(shape));
            batches.extend(next.keys());
            level = next;
        }
        batches
    }

    fn serve_prompts(&self, outcome: &mut Outcome) {
        let ran = |bucket: Shape| match bucket.query > self.budget {
            true => Vec::new(),
            false => self.run_prompts(&self.dummy_prompts(bucket)),
        };
        let warmed: BTreeSet<Shape> = self.prompt.iter().flat_map(|&b| ran(b)).flatten().collect();
        for &bucket in &self.prompt {
            // Merged prefill takes only the query from a bucket, so any graph of that query will do.
            let is_warm = match self.merged {
                true => {
                    warmed.contains(&Shape::new(1, bucket.query, bucket.blocks.div_ceil(32) * 32))
                        || ran(bucket).iter().flatten().any(|graph| graph.query == bucket.query)
                }
                false => warmed.contains(&bucket),
            };
            if !is_warm {
                outcome.cold.insert(("prompt".to_owned(), bucket.into()));
            }
        }
        let sent: Vec<_> = self
            .prompt_batches()
            .into_iter()
            .map(|shape| (shape, self.prompt_graph(shape)))
            .collect();
        let graphs: BTreeSet<Shape> = sent.iter().filter_map(|&(_, graph)| graph).collect();
        // What the other ranks together can be padded to.
        let mut others = BTreeSet::from([Shape::default()]);
        for _ in 1..self.ranks.min(3) {
            others = others.iter().flat_map(|a| graphs.iter().map(|&b| a.join(b))).collect();
        }
        let is_safe =
            |graph: &&Shape| others.iter().all(|other| warmed.contains(&other.join(**graph)));
        let safe: BTreeSet<&Shape> = graphs.iter().filter(is_safe).collect();
        for (shape, graph) in sent {
            if !graph.is_some_and(|graph| safe.contains(&graph)) {
                outcome.miss("prompt", shape);
            }
        }
    }

    /// Every decode batch within the limits, with what its second lookup asks for.
    fn decode_batches(&self, width: u64) -> Vec<(Shape, u64)> {
        // One request with drafts widens the whole batch.
        let most = self.seqs.min((self.budget + 1).saturating_sub(width)).min(self.cache - 1);
        let mut batches = Vec::new();
        for requests in (1..=most).filter(|&requests| self.within("DECODE_BS", requests)) {
            let held = requests * (self.length - 1).div_ceil(self.block);
            for blocks in requests..=held.min(self.most_blocks) {
                let shape = Shape::new(requests, 1, blocks);
                match self.contiguous {
                    true => batches.extend((blocks + 1..=self.most_blocks).map(|end| (shape, end))),
                    false => batches.push((shape, blocks * width)),
                }
            }
        }
        batches
    }

    fn serve_decodes(&self, outcome: &mut Outcome) {
        let warmed: BTreeSet<Shape> =
            self.decode.iter().filter_map(|&b| self.warm_decode(b)).collect();
        for &seed in self.seeds.iter().filter(|&&seed| !warmed.contains(&self.decode_graph(seed))) {
            if !self.is_hidden(seed) {
                outcome.cold.insert(("decode".to_owned(), seed.into()));
            }
        }
        for width in BTreeSet::from([1, self.drafts + 1]) {
            // The batches by the batch size that they are padded to, and then by what they ask for.
            let mut padded: BTreeMap<u64, BTreeMap<u64, Vec<Shape>>> = BTreeMap::new();
            for (shape, needed) in self.decode_batches(width) {
                match self.find_decode(shape.batch, shape.blocks, width > 1) {
                    Some(b) => {
                        padded.entry(b.batch).or_default().entry(needed).or_default().push(shape)
                    }
                    None => outcome.miss("decode", shape),
                }
            }
            for (&batch, own) in &padded {
                let blocks = |needed| self.padded_blocks(batch * width, needed);
                let (fewest, beside) = match self.ranks {
                    1 => (batch, BTreeSet::from([0])),
                    _ => (1, own.keys().filter_map(|&needed| blocks(needed)).collect()),
                };
                for (&needed, shapes) in padded.range(fewest..=batch).flat_map(|(_, asks)| asks) {
                    let is_warm = |n: u64| warmed.contains(&Shape::new(batch * width, 1, n));
                    if !blocks(needed).is_some_and(|n| beside.iter().all(|&m| is_warm(n.max(m)))) {
                        shapes.iter().for_each(|&shape| outcome.miss("decode", shape));
                    }
                }
            }
        }
    }

    /// Whether a bucket lies beyond the cache and behind one that speculation derives, which no plan can leave out.
    pub fn is_hidden(&self, bucket: Shape) -> bool {
        let first = scan(&self.decode, Shape { blocks: self.cache, ..bucket });
        bucket.blocks > self.cache && first.is_some_and(|first| !self.seeds.contains(&first))
    }
}

pub fn simulate(plan: &Plan) -> Outcome {
    let runner = Runner::new(plan);
    let mut outcome = Outcome { unloadable: runner.unloadable, ..Outcome::default() };
    runner.serve_prompts(&mut outcome);
    runner.serve_decodes(&mut outcome);
    outcome
}
