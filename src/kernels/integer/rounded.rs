//! A row of floats rounded to bytes a block at a time, in the order that 4-bit weights unpack to.

use crate::kernels::quantize::ROUNDER;
use crate::kernels::vector::{MAX_LANES, Simd};

/// Elements that share one pass of integer arithmetic: 16 bytes of weights, or four lanes.
pub(super) const GROUP: usize = 32;

/// The four parts of a row's record, each `part` lanes long or its `groups × copies`.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub groups: usize,
    /// Groups that share a scale.
    pub together: usize,
    /// How often each group's scale and sum are repeated.
    pub copies: usize,
}

impl Record {
    /// Lanes for the even elements, the odd ones, the scales and the negated sums.
    pub(super) fn parts(self) -> [usize; 4] {
        [4, 4, self.copies, self.copies]
            .map(|each| (each * self.groups).next_multiple_of(MAX_LANES))
    }

    pub(super) fn len(self) -> usize {
        self.parts().iter().sum()
    }

    /// Elements past the end of `row` count as zero. Each copy of a sum has its share of it.
    #[inline(always)]
    pub(super) fn write<S: Simd>(self, s: S, row: &[f32], record: &mut [f32]) {
        record.fill(0.0);
        let [evens, odds, scales, _] = self.parts();
        let (evens, rest) = record.split_at_mut(evens);
        let (odds, rest) = rest.split_at_mut(odds);
        let (scales, sums) = rest.split_at_mut(scales);
        for (index, block) in row.chunks(self.together * GROUP).enumerate() {
            let mut largest = s.zero();
            for values in block.chunks(S::LANES) {
                let values = s.load(values);
                largest = s.max(largest, s.max(values, s.sub(s.zero(), values)));
            }
            let largest = s.largest(largest);
            let factor = s.splat(if largest > 0.0 { 127.0 / largest } else { 0.0 });
            for (group, values) in (index * self.together..).zip(block.chunks(GROUP)) {
                let (mut rounded, mut sum) = ([0.0; GROUP], s.zero());
                for at in (0..GROUP).step_by(S::LANES) {
                    let shifted = s.add(
                        s.mul(s.load(&values[at.min(values.len())..]), factor),
                        s.splat(ROUNDER),
                    );
                    sum = s.add(sum, s.sub(s.splat(ROUNDER), shifted));
                    s.store(&mut rounded[at..], shifted);
                }
                let pairs: [u64; GROUP / 2] = bytemuck::cast(rounded);
                let (mut even, mut odd) = ([0u8; GROUP / 2], [0u8; GROUP / 2]);
                for at in 0..GROUP / 2 {
                    (even[at], odd[at]) = (pairs[at] as u8, (pairs[at] >> 32) as u8);
                }
                evens[4 * group..][..4].copy_from_slice(&bytemuck::cast::<_, [f32; 4]>(even));
                odds[4 * group..][..4].copy_from_slice(&bytemuck::cast::<_, [f32; 4]>(odd));
                scales[self.copies * group..][..self.copies].fill(largest / 127.0);
                sums[self.copies * group..][..self.copies].fill(s.sum(sum) / self.copies as f32);
            }
        }
    }
}
