//! The KV cache of one rank: free blocks, and which prefixes they still hold.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasherDefault;

use crate::histogram::WordHasher;
use crate::workload::Trace;
use crate::workload::options::Limits;
use crate::workload::trace::mix;

type Map = HashMap<u64, u32, BuildHasherDefault<WordHasher>>;

/// Names the content of full blocks. Like vLLM's own, the names are hashes.
#[derive(Debug)]
pub(super) struct Keys {
    pub trace: Trace,
    pub hash_tokens: u64,
    pub block_size: u64,
}

impl Keys {
    /// The hash of a request's ids up to the end of a block, if other requests can have that block too.
    fn shared_prefix(&self, request: u32, block: u64) -> Option<u64> {
        let row = &self.trace.rows[request as usize];
        let last_token = (block + 1) * self.block_size - 1;
        let ids = &self.trace.prefixes[row.prefixes.start as usize..row.prefixes.end as usize];
        if ids.is_empty() || last_token >= u64::from(row.input) {
            return None;
        }
        ids.get((last_token / self.hash_tokens) as usize).copied()
    }

    fn of(&self, request: u32, block: u64) -> u64 {
        mix(self.shared_prefix(request, block).unwrap_or(request.into()), block)
    }
}

/// The blocks that a running request holds.
#[derive(Debug)]
pub(super) struct Lease {
    pub request: u32,
    pub blocks: u64,
    full: u64,
    /// The entries of its full blocks in the [`Pool`].
    keyed: Vec<u32>,
}

#[derive(Debug)]
pub(super) struct Cache {
    /// Free blocks without a key. They always go first and are all alike, so a count is enough.
    blank: u64,
    prefixes: Prefixes,
}

#[derive(Debug)]
enum Prefixes {
    /// Nothing can ever be hit.
    None,
    /// Nothing is evicted, so it is enough to know how many blocks of each shared prefix were filled.
    Endless(Map),
    Bounded(Pool),
}

impl Cache {
    pub(super) fn new(limits: &Limits, shares_prefixes: bool) -> Self {
        let prefixes = match (limits.prefix_caching, limits.usable_blocks) {
            (true, Some(_)) => Prefixes::Bounded(Pool::default()),
            (true, None) if shares_prefixes => Prefixes::Endless(Map::default()),
            _ => Prefixes::None,
        };
        Self { blank: limits.usable_blocks.unwrap_or(u64::MAX / 2), prefixes }
    }

    /// What the cache's memory grows with.
    pub(super) fn entries(&self) -> usize {
        match &self.prefixes {
            Prefixes::None => 0,
            Prefixes::Endless(filled) => filled.len(),
            Prefixes::Bounded(pool) => pool.blocks.len(),
        }
    }

    /// How many of the first `most` blocks of a request are cached, without a break.
    pub(super) fn look_up(&mut self, request: u32, most: u64, keys: &Keys) -> u64 {
        match &mut self.prefixes {
            Prefixes::None => 0,
            Prefixes::Endless(filled) => {
                let filled = |block| filled.get(&keys.shared_prefix(request, block)?).copied();
                let is_hit = |&block: &u64| filled(block).is_some_and(|to| block < to.into());
                (0..most).take_while(is_hit).count() as u64
            }
            Prefixes::Bounded(Pool { hits, oldest, .. }) => {
                hits.clear();
                hits.extend((0..most).map_while(|block| oldest.get(&keys.of(request, block))));
                hits.len() as u64
            }
        }
    }

    /// Takes the `hits` just looked up, if there would be room for `needed` blocks in all.
    pub(super) fn admit(&mut self, request: u32, hits: u64, needed: u64) -> Option<Lease> {
        let mut lease = Lease { request, blocks: hits, full: hits, keyed: Vec::new() };
        let Prefixes::Bounded(pool) = &mut self.prefixes else {
            // Without a pool a hit is a copy, which an endless cache has room for.
            return (needed <= self.blank).then(|| {
                self.blank -= hits;
                lease
            });
        };
        let unheld = pool.hits.iter().filter(|&&id| pool.blocks[id as usize].holders == 0);
        if needed - hits + unheld.count() as u64 > self.blank + pool.free {
            return None;
        }
        lease.keyed.reserve_exact(needed as usize + 1);
        lease.keyed.extend(&pool.hits);
        lease.keyed.iter().for_each(|&id| pool.hold(id));
        Some(lease)
    }

    /// Grows a lease to `blocks`, of which `full` are filled, if enough are free.
    pub(super) fn grow(&mut self, lease: &mut Lease, blocks: u64, full: u64, keys: &Keys) -> bool {
        let more = blocks - lease.blocks;
        let evictions = more.saturating_sub(self.blank);
        let filled = lease.full..full;
        match &mut self.prefixes {
            Prefixes::Bounded(pool) if evictions <= pool.free => {
                (0..evictions).for_each(|_| pool.evict());
                lease.keyed.extend(filled.map(|block| pool.insert(keys.of(lease.request, block))));
            }
            _ if evictions > 0 => return false,
            Prefixes::Endless(prefixes) => {
                for block in filled {
                    let Some(prefix) = keys.shared_prefix(lease.request, block) else { break };
                    let to = prefixes.entry(prefix).or_default();
                    *to = (*to).max(block as u32 + 1);
                }
            }
            _ => {}
        }
        self.blank -= more - evictions;
        (lease.blocks, lease.full) = (blocks, full);
        true
    }

    pub(super) fn release(&mut self, lease: Lease) {
        self.blank += lease.blocks - lease.keyed.len() as u64;
        if let Prefixes::Bounded(pool) = &mut self.prefixes {
            lease.keyed.into_iter().rev().for_each(|id| pool.release(id));
        }
    }
}

/// The blocks that have a key.
#[derive(Debug, Default)]
struct Pool {
    blocks: Vec<Block>,
    /// Entries of `blocks` that can be used again.
    spare: Vec<u32>,
    /// For each key, the block that got it first: the head of a ring in `twins`.
    oldest: Map,
    twins: Rings,
    /// The block that nobody has held for longest: the head of a ring of `free` blocks in `queue`.
    next_evicted: Option<u32>,
    queue: Rings,
    free: u64,
    /// The result of the last look-up.
    hits: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Block {
    key: u64,
    holders: u32,
}

impl Pool {
    fn insert(&mut self, key: u64) -> u32 {
        let id = self.spare.pop().unwrap_or_else(|| {
            self.blocks.push(Block::default());
            self.twins.0.push(Link::default());
            self.queue.0.push(Link::default());
            self.blocks.len() as u32 - 1
        });
        self.blocks[id as usize] = Block { key, holders: 1 };
        self.twins.push_back(*self.oldest.entry(key).or_insert(id), id);
        id
    }

    fn evict(&mut self) {
        let Some(id) = self.next_evicted else { return };
        self.leave_queue(id);
        if let Entry::Occupied(mut oldest) = self.oldest.entry(self.blocks[id as usize].key) {
            match self.twins.remove(*oldest.get(), id) {
                Some(head) => *oldest.get_mut() = head,
                None => _ = oldest.remove(),
            }
        }
        self.spare.push(id);
    }

    fn hold(&mut self, id: u32) {
        self.blocks[id as usize].holders += 1;
        if self.blocks[id as usize].holders == 1 {
            self.leave_queue(id);
        }
    }

    fn release(&mut self, id: u32) {
        self.blocks[id as usize].holders -= 1;
        if self.blocks[id as usize].holders == 0 {
            self.queue.push_back(*self.next_evicted.get_or_insert(id), id);
            self.free += 1;
        }
    }

    fn leave_queue(&mut self, id: u32) {
        self.next_evicted = self.next_evicted.and_then(|head| self.queue.remove(head, id));
        self.free -= 1;
    }
}

/// Circular lists of block entries, each known by its head.
#[derive(Debug, Default)]
struct Rings(Vec<Link>);

#[derive(Clone, Copy, Debug, Default)]
struct Link {
    before: u32,
    after: u32,
}

impl Rings {
    /// Puts `id` last in the ring of `head`, or starts a ring if it is `head`.
    fn push_back(&mut self, head: u32, id: u32) {
        let tail = if head == id { id } else { self.0[head as usize].before };
        self.0[id as usize] = Link { before: tail, after: head };
        self.0[tail as usize].after = id;
        self.0[head as usize].before = id;
    }

    /// Takes `id` out of the ring of `head`, and returns the head of what is left.
    fn remove(&mut self, head: u32, id: u32) -> Option<u32> {
        let Link { before, after } = self.0[id as usize];
        self.0[before as usize].after = after;
        self.0[after as usize].before = before;
        (after != id).then_some(if head == id { after } else { head })
    }
}
