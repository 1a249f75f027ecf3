//! Where a block overlaps its neighbours least.
//!
//! The cost of an offset is the weighted bytes of overlap, and a toll for each neighbour touched.
//! It is least with the block against a neighbour, the ground or the ceiling, and running sums
//! over the neighbours' edges give it for all of those in one sweep.

use super::Extent;
use super::neighbours::Around;
use crate::Buffer;
use crate::heuristics::layout::align;
use crate::index::{BlockId, Table};
use crate::search::Random;
use alloc::vec::Vec;

/// The toll, as a share of the smaller block's size.
const TOLL: f64 = 0.25;

/// A neighbour's start or end.
#[derive(Clone, Copy)]
struct Edge {
    at: u64,
    weight: f32,
    size: f32,
    /// Where the neighbour is in its list.
    position: u32,
}

/// Sums over the edges below some height.
#[derive(Clone, Copy, Default)]
struct Passed {
    count: usize,
    weight: f64,
    moment: f64,
    toll: f64,
}

impl Passed {
    /// Moves on over the edges below `limit`, for a block of `size`.
    #[inline(always)]
    fn advance(&mut self, edges: &[Edge], limit: u64, size: f32) {
        while let Some(edge) = edges.get(self.count).filter(|edge| edge.at < limit) {
            let weight = f64::from(edge.weight);
            self.count += 1;
            self.weight += weight;
            self.moment += weight * edge.at as i64 as f64;
            self.toll += weight * f64::from(if edge.size < size { edge.size } else { size });
        }
    }

    /// The weighted distances from the edges up to `height`.
    fn below(&self, height: u64) -> f64 {
        self.weight * height as i64 as f64 - self.moment
    }
}

#[derive(Default)]
pub(super) struct Sweep {
    starts: Vec<Edge>,
    ends: Vec<Edge>,
}

impl Sweep {
    /// Sorts the edges of a block's neighbours, and returns the work of that.
    pub fn load(&mut self, around: &mut Around, extents: &Table<BlockId, Extent>) -> u64 {
        let mut work = 0;
        let sides = [(&mut self.starts, false), (&mut self.ends, true)];
        for ((edges, is_end), order) in sides.into_iter().zip(&mut around.orders) {
            edges.clear();
            edges.extend(order.iter().map(|&position| {
                let neighbour = &around.list[position as usize];
                let Extent { start, end } = extents[neighbour.block];
                Edge {
                    at: if is_end { end } else { start },
                    weight: neighbour.weight * neighbour.mass,
                    size: (end - start) as i64 as f32,
                    position,
                }
            }));
            work += resort(edges);
            for (position, edge) in order.iter_mut().zip(edges) {
                *position = edge.position;
            }
        }
        work
    }

    /// The offset of least cost at which `buffer` ends within `ceiling`, with ties drawn at random.
    pub fn cheapest(&self, buffer: &Buffer, ceiling: u64, random: &mut Random) -> u64 {
        let (size, alignment) = (buffer.size(), buffer.alignment());
        let resting = self.ends.iter().map(|edge| align(edge.at, alignment));
        let hanging = (self.starts.iter().map(|edge| edge.at))
            .take_while(|&at| at < ceiling)
            .chain([ceiling])
            .filter_map(|top| top.checked_sub(size))
            .map(|offset| align(offset + 1, alignment) - alignment);
        let (mut best, mut least, mut ties) = (0, f64::INFINITY, 0);
        let mut consider = |offset: u64, cost: f64| {
            ties = if cost < least {
                1
            } else {
                ties + usize::from(cost == least)
            };
            if cost < least || (cost == least && random.below(ties) == 0) {
                (best, least) = (offset, cost);
            }
        };
        let resting = resting.take_while(|offset| offset + size <= ceiling);
        self.costs([0].into_iter().chain(resting), size, &mut consider);
        self.costs(hanging, size, &mut consider);
        best
    }

    /// Tells the cost of each distinct one of the ascending `offsets`.
    #[inline(always)]
    fn costs(
        &self,
        offsets: impl Iterator<Item = u64>,
        size: u64,
        tell: &mut impl FnMut(u64, f64),
    ) {
        let [mut reached, mut covered, mut entered, mut left] = [Passed::default(); 4];
        let mut previous = None;
        for offset in offsets.filter(|&offset| previous.replace(offset) != Some(offset)) {
            let top = offset + size;
            reached.advance(&self.starts, top, size as f32);
            covered.advance(&self.ends, top, 0.0);
            entered.advance(&self.starts, offset + 1, 0.0);
            left.advance(&self.ends, offset + 1, size as f32);
            let bytes = (reached.below(top) - covered.below(top))
                - (entered.below(offset) - left.below(offset));
            let cost = bytes + TOLL * (reached.toll - left.toll);
            // Counting, unlike the sums, is exact: a free offset always wins.
            let is_free = reached.count == left.count;
            tell(offset, if is_free { 0.0 } else { cost.max(1.0) });
        }
    }
}

/// Sorts edges of which few have moved since the last time, and returns the work done.
fn resort(edges: &mut [Edge]) -> u64 {
    let mut shifts = 0;
    for next in 1..edges.len() {
        let (edge, mut at) = (edges[next], next);
        while at > 0 && edges[at - 1].at > edge.at {
            edges[at] = edges[at - 1];
            at -= 1;
        }
        edges[at] = edge;
        shifts += next - at;
        if shifts > 16 * edges.len() {
            edges.sort_by_key(|edge| edge.at);
            return 40 * edges.len() as u64;
        }
    }
    shifts as u64
}
