//! Convolutions where each channel has one filter of its own.

use std::ops::Range;

use super::plan::{Pass, Plan};
use super::shape::{Epilogue, Shape};
use super::three;
use crate::kernels::dense::block::{Cut, Grid};
use crate::kernels::dense::stencil::{MAX_STENCIL_FLOATS, Stencil};
use crate::kernels::dense::tile::Finish;
use crate::kernels::threads::{Crew, Target};
use crate::kernels::vector::{Isa, Simd, dispatch};

impl Depthwise {
    pub(super) fn new(target: Target, shape: Shape, pass: Pass) -> Option<Self> {
        if !shape.is_depthwise() {
            return None;
        }
        let stencil = match pass {
            Pass::Input => Stencil::spread(target, shape.window.reversed()?, shape.window.stride),
            _ => Stencil::new(target, shape.window),
        };
        if stencil.scratch_len() > MAX_STENCIL_FLOATS {
            return None;
        }
        let (rows, columns) = match pass {
            Pass::Weights => (shape.groups, shape.window.taps()),
            _ => (shape.batch * shape.groups, stencil.window().output_len()),
        };
        let rows = Cut::new(rows, 1, 4 * target.threads);
        let grid = Grid {
            matrices: Cut::whole(1),
            rows,
            columns: Cut::whole(columns),
        };
        let crew = Crew::new(target, grid.cells(), stencil.scratch_len());
        Some(Self {
            isa: target.isa,
            shape,
            pass,
            stencil,
            grid,
            crew,
        })
    }
}

#[derive(Debug)]
pub(super) struct Depthwise {
    isa: Isa,
    shape: Shape,
    pass: Pass,
    stencil: Stencil,
    grid: Grid,
    crew: Crew,
}

impl Plan for Depthwise {
    fn scratch_len(&self) -> usize {
        self.crew.scratch_len()
    }

    fn run(
        &self,
        operands: [&[f32]; 2],
        epilogue: Epilogue<'_>,
        result: &mut [f32],
        scratch: &mut [f32],
    ) {
        let finish = epilogue.finish(0, 0, 0);
        self.grid
.for_each(self.crew, result, scratch, |place, mut cell, scratch| {
            let (rows, result) = (place.rows, cell.block(0).into_slice());
            match (self.pass, self.shape.window.stride[0]) {
                (Pass::Forward | Pass::Input, 1) if three::suits(&self.shape.window) => {
                    dispatch!(self.isa, simd => self.filter_three::<_, 1>(simd, operands, &finish, rows, result))
                }
                (Pass::Forward, 2) if three::suits(&self.shape.window) => {
                    dispatch!(self.isa, simd => self.filter_three::<_, 2>(simd, operands, &finish, rows, result))
                }
                (Pass::Weights, _) => dispatch!(self.isa, simd => self.correlate(simd, operands, &finish, rows, result, scratch)),
                _ => dispatch!(self.isa, simd => self.filter(simd, operands, &finish, rows, result, scratch)),
            }
        });
    }
}

impl Depthwise {
    #[inline(always)]
    fn filter_three<S: Simd, const STRIDE: usize>(
        &self,
        simd: S,
        [source, weights]: [&[f32]; 2],
        finish: &Finish<'_>,
        planes: Range<usize>,
        result: &mut [f32],
    ) {
        let window = *self.stencil.window();
        for (index, plane) in planes.enumerate() {
            let channel = plane % self.shape.groups;
            let filter = &weights[channel * 9..][..9];
            let finish = finish.row(simd, channel);
            let mut taps = [simd.zero(); 9];
            for (tap, vector) in taps.iter_mut().enumerate() {
                *vector = simd.splat(
                    filter[if self.pass == Pass::Input {
                        8 - tap
                    } else {
                        tap
                    }],
                );
            }
            three::filter::<S, STRIDE>(
                simd,
                &window,
                &source[plane * window.input_len()..],
                &taps,
                &mut result[index * window.output_len()..],
                #[inline(always)]
                |sum| finish.apply(sum, None),
            );
        }
    }

    #[inline(always)]
    fn filter<S: Simd>(
        &self,
        simd: S,
        [source, weights]: [&[f32]; 2],
        finish: &Finish<'_>,
        planes: Range<usize>,
        result: &mut [f32],
        scratch: &mut [f32],
    ) {
        let window = self.stencil.window();
        let (taps, reversed) = (window.taps(), self.pass == Pass::Input);
        let mut stage = self.stencil.stage(scratch, 0.0);
        if reversed {
            stage.reverse_taps();
        }
        for (index, plane) in planes.enumerate() {
            let channel = plane % self.shape.groups;
            let filter = &weights[channel * taps..][..taps];
            let finish = finish.row(simd, channel);
            let result = &mut result[index * window.output_len()..];
            for rows in self.stencil.bands() {
                stage.load(simd, &source[plane * window.input_len()..], rows);
                stage.sweep(
                    simd,
                    simd.zero(),
                    #[inline(always)]
                    |sum, tap, value| simd.mul_add(value, simd.splat(filter[tap]), sum),
                    #[inline(always)]
                    |y, x, sum| {
                        simd.store(
                            &mut result[y * window.output[1] + x..],
                            finish.apply(sum, None),
                        )
                    },
                );
            }
        }
    }

    #[inline(always)]
    fn correlate<S: Simd>(
        &self,
        simd: S,
        [x, dy]: [&[f32]; 2],
        finish: &Finish<'_>,
        channels: Range<usize>,
        dw: &mut [f32],
        scratch: &mut [f32],
    ) {
        let Shape {
            batch,
            groups,
            window,
            ..
        } = self.shape;
        let mut stage = self.stencil.stage(scratch, 0.0);
        for (channel, filter) in channels.zip(dw.chunks_exact_mut(window.taps())) {
            filter.fill(0.0);
            for plane in (0..batch).map(|image| image * groups + channel) {
                for rows in self.stencil.bands() {
                    stage.load(simd, &x[plane * window.input_len()..], rows);
                    stage.correlate(simd, &dy[plane * window.output_len()..], filter);
                }
            }
            if let Some(scale) = finish.row_scale {
                filter
                    .iter_mut()
                    .for_each(|weight| *weight *= scale[channel]);
            }
        }
    }
}
