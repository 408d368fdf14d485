//! Every answer of a bucket set, worked out in advance. Shapes that round up to the same size on each axis share one.

use super::{Row, Shape};

/// Larger sets and sizes are searched instead, as a table would outgrow the processor's caches.
const MOST_CELLS: usize = 1 << 20;
const LARGEST_SIZE: u32 = 1 << 19;
/// Keeps the cost of a table in step with that of its set.
const CELLS_PER_BUCKET: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Table {
    axes: [Axis; 3],
    /// By batch, then query, then blocks.
    cells: Vec<Cell>,
}

/// A bucket, by its place in the set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cell {
    pub position: u32,
    pub row: u32,
    pub blocks: u32,
}

const MISS: Cell = Cell { position: u32::MAX, row: u32::MAX, blocks: 0 };

#[derive(Debug, PartialEq, Eq)]
struct Axis {
    /// For each size up to the largest, how many of the buckets' sizes are below it.
    ranks: Vec<u16>,
    distinct: usize,
}

impl Axis {
    fn new(sizes: impl Iterator<Item = u32> + Clone) -> Option<Self> {
        let largest = sizes.clone().max().filter(|&largest| largest <= LARGEST_SIZE)?;
        let mut ranks = vec![0; largest as usize + 1];
        sizes.for_each(|size| ranks[size as usize] = 1);
        let mut distinct = 0;
        for rank in &mut ranks {
            distinct += usize::from(std::mem::replace(rank, distinct as u16));
        }
        (distinct <= usize::from(u16::MAX)).then_some(Self { ranks, distinct })
    }

    #[inline]
    fn rank(&self, size: u64) -> Option<usize> {
        self.ranks.get(usize::try_from(size).ok()?).map(|&rank| rank.into())
    }
}

impl Table {
    /// None if the table would be too large.
    pub fn new<'a>(rows: impl Iterator<Item = Row<'a>> + Clone, blocks: &[u32]) -> Option<Self> {
        let axes = [
            Axis::new(rows.clone().map(|row| row.batch as u32))?,
            Axis::new(rows.clone().map(|row| row.query as u32))?,
            Axis::new(blocks.iter().copied())?,
        ];
        let count =
            axes.iter().try_fold(1, |count: usize, axis| count.checked_mul(axis.distinct))?;
        if count > MOST_CELLS.min(CELLS_PER_BUCKET * blocks.len()) {
            return None;
        }
        let mut table = Self { axes, cells: vec![MISS; count] };
        let buckets = (0..).zip(rows).flat_map(|(row, all)| all.shapes().map(move |b| (row, b)));
        for (position, (row, bucket)) in (0..).zip(buckets) {
            let index = table.index(bucket)?;
            table.cells[index] = Cell { position, row, blocks: bucket.blocks as u32 };
        }
        // Along each axis in turn, a cell takes the next one's bucket if that comes earlier in the set.
        let mut stride = 1;
        for axis in table.axes.iter().rev() {
            for span in table.cells.chunks_mut(stride * axis.distinct) {
                for index in (stride..span.len()).rev() {
                    if span[index].position < span[index - stride].position {
                        span[index - stride] = span[index];
                    }
                }
            }
            stride *= axis.distinct;
        }
        Some(table)
    }

    #[inline]
    fn index(&self, shape: Shape) -> Option<usize> {
        let [batch, query, blocks] = &self.axes;
        let row = batch.rank(shape.batch)? * query.distinct + query.rank(shape.query)?;
        Some(row * blocks.distinct + blocks.rank(shape.blocks)?)
    }

    /// The first bucket that holds `shape`.
    #[inline]
    pub fn find(&self, shape: Shape) -> Option<Cell> {
        self.cells.get(self.index(shape)?).copied().filter(|cell| cell.row != MISS.row)
    }
}
