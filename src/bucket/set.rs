//! A sorted set of buckets with an index for the first-covering rule.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::Shape;
use super::table::{Cell, Table};
use crate::limits::{MAX_BUCKETS, MAX_SIZE, at_most};
use crate::{Error, Result};

/// Sorted, distinct three-axis buckets; never empty.
///
/// ```
/// use padplan::{BucketSet, Shape};
///
/// let set = BucketSet::new([Shape::new(8, 1, 64), Shape::new(4, 1, 2048)])?;
/// // The first bucket in tuple order that is large enough, not the cheapest.
/// assert_eq!(set.find(Shape::new(3, 1, 20)), Some(Shape::new(4, 1, 2048)));
/// assert_eq!(set.find(Shape::new(9, 1, 20)), None);
/// # Ok::<(), padplan::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<Shape>")]
pub struct BucketSet {
    /// Batch and query of each row, packed so that one comparison orders them.
    keys: Vec<u64>,
    /// Where each row begins in `blocks`, and then the end.
    starts: Vec<u32>,
    blocks: Vec<u32>,
    /// A binary tree of maxima whose leaves, the second half, are each row's largest block count.
    tops: Vec<u32>,
    /// Answers lookups without a search, where it is small enough.
    table: Option<Arc<Table>>,
}

/// The buckets that share a batch and a query.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row<'a> {
    pub batch: u64,
    pub query: u64,
    pub blocks: &'a [u32],
}

impl Row<'_> {
    pub fn top(&self) -> u64 {
        self.blocks[self.blocks.len() - 1].into()
    }

    pub fn shapes(self) -> impl DoubleEndedIterator<Item = Shape> + Clone {
        self.blocks.iter().map(move |&blocks| Shape::new(self.batch, self.query, blocks.into()))
    }
}

fn key(batch: u64, query: u64) -> u64 {
    batch << 32 | query
}

#[inline]
fn unpack(key: u64) -> (u64, u64) {
    (key >> 32, key & u64::from(u32::MAX))
}

impl BucketSet {
    /// Sorts the buckets and drops repeats. Fails if there are none, or past the [`limits`](crate::limits).
    pub fn new(buckets: impl IntoIterator<Item = Shape>) -> Result<Self> {
        let (mut packed, mut largest) = (Vec::new(), 0);
        buckets.into_iter().take(MAX_BUCKETS as usize + 1).for_each(
            |Shape { batch, query, blocks }| {
                largest = largest.max(batch).max(query).max(blocks);
                packed.push([batch as u32, query as u32, blocks as u32]);
            },
        );
        if at_most("buckets in a plan", packed.len() as u64, MAX_BUCKETS)? == 0 {
            return Err(Error::setting("buckets", "a phase needs at least one bucket"));
        }
        at_most("size of a bucket", largest, MAX_SIZE)?;
        let order = |&[batch, query, blocks]: &[u32; 3]| (key(batch.into(), query.into()), blocks);
        if !packed.is_sorted_by(|a, b| order(a) < order(b)) {
            // The stable sort merges sorted runs, which is how buckets are generated.
            packed.sort_by_key(order);
            packed.dedup();
        }

        let (mut keys, mut starts, mut row_tops) = (Vec::new(), vec![0], Vec::new());
        for row in packed.chunk_by(|a, b| a[..2] == b[..2]) {
            let (key, top) = order(&row[row.len() - 1]);
            keys.push(key);
            starts.push(starts[starts.len() - 1] + row.len() as u32);
            row_tops.push(top);
        }
        let leaves = keys.len().next_power_of_two();
        let mut tops = vec![0; 2 * leaves];
        tops[leaves..][..keys.len()].copy_from_slice(&row_tops);
        for node in (1..leaves).rev() {
            tops[node] = tops[2 * node].max(tops[2 * node + 1]);
        }
        let blocks = packed.into_iter().map(|[.., blocks]| blocks).collect();
        let mut set = Self { keys, starts, blocks, tops, table: None };
        set.blocks.shrink_to_fit();
        set.table = Table::new(set.rows(), &set.blocks).map(Arc::new);
        Ok(set)
    }

    /// The first bucket in tuple order that is at least `shape` on every axis. Does not allocate.
    #[inline]
    pub fn find(&self, shape: Shape) -> Option<Shape> {
        self.locate(shape).map(|(_, bucket)| bucket)
    }

    /// Like [`find`](Self::find), with the bucket's position in [`iter`](Self::iter).
    #[inline]
    pub fn locate(&self, shape: Shape) -> Option<(usize, Shape)> {
        let cell = match &self.table {
            Some(table) => table.find(shape)?,
            None => self.search(shape.batch, shape.query, shape.blocks)?,
        };
        let (batch, query) = unpack(*self.keys.get(cell.row as usize)?);
        Some((cell.position as usize, Shape::new(batch, query, cell.blocks.into())))
    }

    /// Takes the sizes apart so that they stay in registers on the way to the table.
    fn search(&self, batch: u64, query: u64, blocks: u64) -> Option<Cell> {
        if batch | query | blocks > MAX_SIZE {
            return None;
        }
        let blocks = blocks as u32;
        let mut wanted = key(batch, query);
        loop {
            let row =
                self.first_row_holding(self.keys.partition_point(|&key| key < wanted), blocks)?;
            let (found_batch, found_query) = unpack(self.keys[row]);
            if found_query >= query {
                let start = self.starts[row];
                let rungs = &self.blocks[start as usize..self.starts[row + 1] as usize];
                let rung = rungs.partition_point(|&rung| rung < blocks);
                let position = start + rung as u32;
                return Some(Cell { position, row: row as u32, blocks: *rungs.get(rung)? });
            }
            // A larger batch starts again at its shortest query.
            wanted = key(found_batch, query);
        }
    }

    /// The first row from `row` on whose top is at least `blocks`.
    #[inline]
    fn first_row_holding(&self, row: usize, blocks: u32) -> Option<usize> {
        if row >= self.keys.len() {
            return None;
        }
        let leaves = self.tops.len() / 2;
        let mut node = leaves + row;
        while self.tops[node] < blocks {
            // Climb while this is a right child, then step to the subtree on the right.
            node >>= node.trailing_ones();
            if node == 0 {
                return None;
            }
            node += 1;
        }
        while node < leaves {
            node = 2 * node + usize::from(self.tops[2 * node] < blocks);
        }
        Some(node - leaves)
    }

    /// Whether `bucket` is in the set.
    #[inline]
    pub fn contains(&self, bucket: Shape) -> bool {
        self.find(bucket) == Some(bucket)
    }

    /// The number of buckets.
    #[allow(clippy::len_without_is_empty, reason = "never empty")]
    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    /// The largest block count of any bucket.
    pub fn max_blocks(&self) -> u64 {
        self.tops[1].into()
    }

    /// The buckets in tuple order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Shape> + Clone + '_ {
        self.rows().flat_map(Row::shapes)
    }

    pub(crate) fn rows(&self) -> impl DoubleEndedIterator<Item = Row<'_>> + Clone {
        self.keys.iter().zip(self.starts.windows(2)).map(|(&key, span)| {
            let (batch, query) = unpack(key);
            Row { batch, query, blocks: &self.blocks[span[0] as usize..span[1] as usize] }
        })
    }
}

impl TryFrom<Vec<Shape>> for BucketSet {
    type Error = Error;

    fn try_from(buckets: Vec<Shape>) -> Result<Self> {
        Self::new(buckets)
    }
}

impl Serialize for BucketSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.iter().collect::<Vec<_>>().serialize(serializer)
    }
}
