//! One sequence of the buffers from the bottom up, and the pass that places it.

use crate::Problem;
use alloc::{collections::BTreeMap, vec::Vec};

#[derive(Clone, Debug, PartialEq, Eq)]
struct Layer {
    buffer: u32,
    /// How many entries of [`Pile::supports`] are its own.
    supports: u32,
    alignment: u64,
    /// Its fixed offset, or zero.
    least: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pile {
    layers: Vec<Layer>,
    /// For each layer in turn, the buffers that it rests on.
    supports: Vec<u32>,
    /// The buffers with a fixed offset, and that offset.
    fixed: Vec<(usize, u64)>,
}

/// The highest buffer so far, from one step until the next entry of the outline.
#[derive(Clone, Copy)]
struct Top {
    buffer: u32,
    /// The step at which the buffer took its bytes.
    since: i64,
}

impl Pile {
    /// `sequence` has each buffer of `solid` that is not empty, once.
    ///
    /// A buffer rests on those directly below it at a step where either of the two takes its
    /// bytes. Two that become neighbours later are already ordered through the buffer that left
    /// from between them. So there are at most two supports for each time that a buffer arrives.
    pub fn new(solid: &Problem, sequence: &[u32]) -> Self {
        let mut outline = BTreeMap::<i64, Option<Top>>::new();
        let (mut layers, mut supports, mut fixed) = (Vec::new(), Vec::new(), Vec::new());
        for &index in sequence {
            let (buffer, known) = (&solid.buffers()[index as usize], supports.len());
            for piece in buffer.pieces() {
                let at = |step| {
                    outline
                        .range(..=step)
                        .next_back()
                        .and_then(|entry| *entry.1)
                };
                let (first, after) = (at(piece.lower), at(piece.upper));
                supports.extend(first.map(|top| top.buffer));
                while let Some((&step, &top)) = outline.range(piece.lower + 1..piece.upper).next() {
                    supports.extend(top.filter(|top| top.since == step).map(|top| top.buffer));
                    outline.remove(&step);
                }
                let top = Top {
                    buffer: index,
                    since: piece.lower,
                };
                outline.insert(piece.lower, Some(top));
                outline.insert(piece.upper, after);
            }
            fixed.extend(buffer.offset().map(|offset| (index as usize, offset)));
            layers.push(Layer {
                buffer: index,
                supports: (supports.len() - known) as u32,
                alignment: buffer.alignment(),
                least: buffer.offset().unwrap_or(0),
            });
        }
        Self {
            layers,
            supports,
            fixed,
        }
    }

    pub fn sequence(&self) -> impl Iterator<Item = u32> {
        self.layers.iter().map(|layer| layer.buffer)
    }

    /// Each buffer, with one that it rests on.
    pub fn rests(&self) -> impl Iterator<Item = (u32, u32)> {
        let repeated = |layer: &Layer| core::iter::repeat_n(layer.buffer, layer.supports as usize);
        let above = self.layers.iter().flat_map(repeated);
        above.zip(self.supports.iter().copied())
    }

    /// Writes where each buffer ends, and returns the height. Gives up if that would pass `limit`,
    /// or if a fixed buffer would have to move. No size is above its maximum, so no sum overflows.
    pub fn settle(&self, sizes: &[u64], ends: &mut [u64], limit: u64) -> Option<u64> {
        let (mut height, mut supports) = (0, &self.supports[..]);
        for layer in &self.layers {
            let own;
            (own, supports) = supports.split_at(layer.supports as usize);
            let mut floor = layer.least;
            for &below in own {
                floor = floor.max(ends[below as usize]);
            }
            let spare = layer.alignment - 1;
            let offset = match layer.alignment & spare {
                0 => (floor + spare) & !spare,
                _ => floor.next_multiple_of(layer.alignment),
            };
            let size = sizes[layer.buffer as usize];
            ends[layer.buffer as usize] = offset + size;
            if size > 0 {
                height = height.max(offset + size);
            }
            if height > limit {
                return None;
            }
        }
        let stays = |&(buffer, offset): &(usize, u64)| ends[buffer] - sizes[buffer] == offset;
        self.fixed.iter().all(stays).then_some(height)
    }
}
