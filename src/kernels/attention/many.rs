//! Attention with a query in each lane.
//!
//! Scores are computed transposed, so keys and values are left operands, which are read where they
//! lie, and the softmax needs no sum across lanes.

use std::ops::Range;

use super::{Attention, Operands};
use crate::kernels::dense::block::{Block, Cut, Grid, Matrix};
use crate::kernels::dense::panels::{Panels, transpose_strip};
use crate::kernels::dense::tile::{Addend, Finish, multiply};
use crate::kernels::threads::{Crew, steps, whole_lines};
use crate::kernels::vector::{MAX_LANES, Simd, dispatch, math};

/// The most keys in a block, and the vectors of queries: those of a product's tile.
const KEYS: usize = 96;
const STRIPS: usize = 3;

struct Layout {
    grid: Grid,
    crew: Crew,
    /// Floats in a row of scores or totals, which has one for each query of a block.
    pitch: usize,
    /// Floats for the queries, the scores, their shares, the bias and the totals.
    lengths: [usize; 5],
}

impl Layout {
    fn new(attention: &Attention) -> Self {
        let (target, isa) = (attention.busy_threads(), attention.target.isa);
        let &Attention {
            matrices,
            abreast,
            queries,
            width,
            ..
        } = attention;
        let grid = Grid {
            matrices: Cut::each(matrices / abreast),
            rows: Cut::up_to(queries, isa.lanes(), STRIPS * isa.lanes()),
            columns: Cut::new(abreast * width, width, abreast),
        };
        let (pitch, keys) = (
            queries
                .next_multiple_of(isa.lanes())
                .min(STRIPS * isa.lanes()),
            attention.keys.min(KEYS),
        );
        let panels = |depth| Panels::len(isa, depth, pitch);
        let lengths = [
            panels(attention.depth),
            whole_lines(keys * pitch),
            panels(keys),
            panels(keys),
            whole_lines(width * pitch),
        ];
        let crew = Crew::new(target, grid.cells(), lengths.iter().sum());
        Self {
            grid,
            crew,
            pitch,
            lengths,
        }
    }
}

pub(super) fn scratch_len(attention: &Attention) -> usize {
    Layout::new(attention).crew.scratch_len()
}

/// The softmax so far of one vector of queries.
#[derive(Clone, Copy)]
struct Running {
    largest: [f32; MAX_LANES],
    sum: [f32; MAX_LANES],
    /// The keys that each query sees, where they may differ.
    visible: Option<[[f32; MAX_LANES]; 2]>,
}

/// What is added to a block's scores for one vector of queries.
#[derive(Clone, Copy)]
enum Bias<'a> {
    None,
    /// One number for each key, in a matrix's first row.
    ByKey(Matrix<'a>),
    /// A vector for each key.
    Packed(&'a [f32]),
}

pub(super) fn run(
    attention: &Attention,
    operands: &Operands<'_>,
    result: &mut [f32],
    scratch: &mut [f32],
) {
    let (layout, isa) = (Layout::new(attention), attention.target.isa);
    let (lanes, pitch) = (isa.lanes(), layout.pitch);
    layout.grid.for_each(layout.crew, result, scratch, |place, mut cell, mut scratch| {
        let [queries, scores, shares, packed, totals] = layout.lengths.map(|len| scratch.split_off_mut(..len).unwrap_or_default());
        let matrix = place.matrices.start * attention.abreast + place.columns.start / attention.width;
        let (rows, count) = (place.rows.clone(), place.rows.len());
        let mut queries = Panels::new(isa, queries, attention.depth, count);
        queries.fill(0, attention.depth, operands.queries.matrix(matrix).from(rows.start, 0).transposed());
        let (keys, values) = (operands.keys.matrix(matrix), operands.values.matrix(matrix));
        let bias = operands.bias.map(|bias| bias.matrix(matrix).from(rows.start, 0));
        let visible = |query: usize| attention.visible(operands.band, matrix, (rows.start + query).min(rows.end - 1));
        let mut running: [Running; STRIPS] = std::array::from_fn(|strip| Running {
            largest: [f32::NEG_INFINITY; MAX_LANES],
            sum: [0.0; MAX_LANES],
            visible: operands.band.map(|_| {
                let of = |lane| visible(strip * lanes + lane);
                [std::array::from_fn(|lane| of(lane).start as f32), std::array::from_fn(|lane| of(lane).end as f32)]
            }),
        });
        totals.fill(0.0);
        let (seen, by_all) = (visible(0).start..visible(count).end, visible(count).start..visible(0).end);
        // Blocks start at fixed places, so a query's result is the same whichever others come with it.
        for block in steps(seen.start / KEYS * KEYS..seen.end, KEYS) {
            let len = block.len();
            multiply(keys.from(block.start, 0), &queries, &mut Block::new(scores, len, count, pitch), &Finish::default());
            let bias = bias.map(|bias| bias.from(0, block.start));
            let (mut shares, mut packed) = (Panels::new(isa, shares, len, count), Panels::new(isa, packed, len, count));
            if let Some(bias) = bias.filter(|bias| bias.row_stride != 0) {
                packed.fill(0, len, bias.transposed());
            }
            let crosses_band = block.start < by_all.start || block.end > by_all.end;
            for (strip, ((running, shares), packed)) in running.iter_mut().zip(shares.strips()).zip(packed.strips()).enumerate() {
                let bias = match bias {
                    None => Bias::None,
                    Some(bias) if bias.row_stride == 0 => Bias::ByKey(bias),
                    Some(_) => Bias::Packed(packed),
                };
                let (scores, shares) = (&scores[strip * lanes..], &mut shares[..len * lanes]);
                let totals = &mut totals[strip * lanes..attention.width * pitch];
                dispatch!(isa, s => {
                    let largest = running.score(s, attention, (scores, pitch), bias, crosses_band.then(|| block.clone()), shares);
                    running.absorb(s, largest, shares, (totals, pitch));
                });
            }
            let finish = Finish { addend: Addend::Output, ..Finish::default() };
            let mut totals = Block::new(totals, attention.width, count, pitch);
            multiply(values.from(block.start, 0).transposed(), &shares, &mut totals, &finish);
        }
        let mut block = cell.block(place.matrices.start);
        for (rows, running) in steps(0..count, lanes).zip(&running) {
            let totals = Matrix::row_major(&totals[rows.start..], pitch);
            dispatch!(isa, s => running.finish(s, attention, totals, &mut block.some_rows(rows)));
        }
    });
}

impl Running {
    /// Turns products into scores, and gives each query's largest. `keys` are given if some may be
    /// hidden.
    #[inline(always)]
    fn score<S: Simd>(
        &self,
        s: S,
        attention: &Attention,
        (products, pitch): (&[f32], usize),
        bias: Bias<'_>,
        keys: Option<Range<usize>>,
        scores: &mut [f32],
    ) -> S::Vector {
        let (mut largest, hidden) = (s.load(&self.largest), s.splat(f32::NEG_INFINITY));
        for (key, to) in scores.chunks_exact_mut(S::LANES).enumerate() {
            let mut score = attention.score(s, s.load(&products[key * pitch..][..S::LANES]));
            score = match bias {
                Bias::None => score,
                Bias::ByKey(row) => s.add(score, s.splat(row.data[key * row.column_stride])),
                Bias::Packed(vectors) => {
                    s.add(score, s.load(&vectors[key * S::LANES..][..S::LANES]))
                }
            };
            if let (Some(keys), Some([starts, ends])) = (&keys, &self.visible) {
                let key = s.splat((keys.start + key) as f32);
                score = s.select(s.above(s.load(starts), key), hidden, score);
                score = s.select(s.above(s.load(ends), key), score, hidden);
            }
            largest = s.max(score, largest);
            s.store(to, score);
        }
        largest
    }

    /// Turns scores into shares of the new `largest`, and rescales what came before.
    #[inline(always)]
    fn absorb<S: Simd>(
        &mut self,
        s: S,
        largest: S::Vector,
        scores: &mut [f32],
        (totals, pitch): (&mut [f32], usize),
    ) {
        // While every key is hidden, any finite shift makes every share zero.
        let shift = s.max(largest, s.splat(f32::MIN));
        let rescale = math::exp(s, s.sub(s.load(&self.largest), shift));
        let mut sum = s.mul(s.load(&self.sum), rescale);
        for vector in scores.chunks_exact_mut(S::LANES) {
            let share = math::exp(s, s.sub(s.load(vector), shift));
            sum = s.add(sum, share);
            s.store(vector, share);
        }
        for row in totals.chunks_mut(pitch) {
            s.store(row, s.mul(s.load(row), rescale));
        }
        s.store(&mut self.largest, largest);
        s.store(&mut self.sum, sum);
    }

    /// Writes a row for each query, from `totals` with a column for each.
    #[inline(always)]
    fn finish<S: Simd>(
        &self,
        s: S,
        attention: &Attention,
        totals: Matrix<'_>,
        block: &mut Block<'_>,
    ) {
        let mut square = [0.0; MAX_LANES * MAX_LANES];
        for columns in steps(0..block.columns(), S::LANES) {
            transpose_strip(
                s,
                totals.from(columns.start, 0),
                columns.len(),
                &mut square[..S::LANES * S::LANES],
                S::LANES,
            );
            for (row, total) in square.chunks_exact(S::LANES).take(block.rows()).enumerate() {
                let mean = s.mul(s.load(total), s.splat(1.0 / self.sum[row]));
                let is_kept = !attention.is_blank(self.sum[row]);
                s.store(
                    &mut block.row(row)[columns.clone()],
                    if is_kept { mean } else { s.zero() },
                );
            }
        }
    }
}
