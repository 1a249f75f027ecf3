//! Convolutions where each channel has one filter of its own.

use std::ops::Range;

use super::plan::{Pass, Plan};
use super::shape::{Epilogue, Shape};
use crate::ops::dense::block::{Cut, Grid};
use crate::ops::dense::simd::{Isa, Simd, dispatch};
use crate::ops::dense::stencil::{MAX_STENCIL_FLOATS, Stencil};
use crate::ops::dense::tasks::{Crew, Machine};

pub(super) fn plan(machine: Machine, shape: Shape, pass: Pass) -> Option<Box<dyn Plan>> {
    if !shape.is_depthwise() {
        return None;
    }
    let stencil = match pass {
        Pass::Input => Stencil::spread(machine, shape.window.reversed()?, shape.window.stride),
        _ => Stencil::new(machine, shape.window),
    };
    if stencil.scratch_len() > MAX_STENCIL_FLOATS {
        return None;
    }
    let (rows, columns) = match pass {
        Pass::Weights => (shape.groups, shape.window.taps()),
        _ => (shape.batch * shape.groups, stencil.window().output_len()),
    };
    let rows = Cut::new(rows, 1, 4 * machine.threads);
    let grid = Grid {
        matrices: Cut::whole(1),
        rows,
        columns: Cut::whole(columns),
    };
    let crew = Crew::new(machine, grid.cells(), stencil.scratch_len());
    Some(Box::new(Depthwise {
        isa: machine.isa,
        shape,
        pass,
        stencil,
        grid,
        crew,
    }))
}

#[derive(Debug)]
struct Depthwise {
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

    fn takes_residual(&self) -> bool {
        false
    }

    fn run(
        &self,
        operands: [&[f32]; 2],
        epilogue: Epilogue<'_>,
        result: &mut [f32],
        scratch: &mut [f32],
    ) {
        self.grid.for_each(self.crew, result, scratch, |place, mut cell, scratch| {
            let (rows, result) = (place.rows, cell.block(0).into_slice());
            match self.pass {
                Pass::Weights => dispatch!(self.isa, simd => self.correlate(simd, operands, &epilogue, rows, result, scratch)),
                _ => dispatch!(self.isa, simd => self.filter(simd, operands, &epilogue, rows, result, scratch)),
            }
        });
    }
}

impl Depthwise {
    #[inline(always)]
    fn filter<S: Simd>(
        &self,
        simd: S,
        [source, weights]: [&[f32]; 2],
        epilogue: &Epilogue<'_>,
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
        let [low, high] = epilogue.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        let (low, high) = (simd.splat(low), simd.splat(high));
        for (index, plane) in planes.enumerate() {
            let channel = plane % self.shape.groups;
            let filter = &weights[channel * taps..][..taps];
            let scale = simd.splat(epilogue.scale.map_or(1.0, |scale| scale[channel]));
            let bias = simd.splat(epilogue.bias.map_or(0.0, |bias| bias[channel]));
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
                            simd.clamp(simd.mul_add(sum, scale, bias), low, high),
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
        epilogue: &Epilogue<'_>,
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
            if let Some(scale) = epilogue.scale {
                filter
                    .iter_mut()
                    .for_each(|weight| *weight *= scale[channel]);
            }
        }
    }
}
