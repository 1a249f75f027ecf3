//! The planes that a pooling step covers, shared evenly between threads.

use rayon::prelude::*;

use crate::graph::Dims;
use crate::ops::dense::attributes::{Attributes, float_dims, with_plane};
use crate::ops::dense::simd::Isa;
use crate::ops::dense::stencil::{MAX_STENCIL_FLOATS, Stencil};
use crate::ops::dense::tasks::Machine;
use crate::ops::dense::window::Window;
use crate::ops::{Flow, Result, Site, unsupported};

#[derive(Clone, Copy, Debug)]
pub(super) struct Planes {
    pub isa: Isa,
    pub stencil: Stencil,
    /// The padding after each axis.
    pub pad_after: [usize; 2],
    count: usize,
    /// Planes for each thread.
    pub share: usize,
}

impl Planes {
    pub(super) fn new(
        machine: Machine,
        window: Window,
        pad_after: [usize; 2],
        count: usize,
    ) -> Self {
        let machine = machine.for_work(&[count, window.output_len(), window.taps()]);
        let share = count.div_ceil(machine.threads).max(1);
        Self {
            isa: machine.isa,
            stencil: Stencil::new(machine, window),
            pad_after,
            count,
            share,
        }
    }

    /// Those of a node, and the dimensions of its output.
    pub(super) fn of(flow: &Flow, site: &Site<'_>) -> Result<(Self, Dims)> {
        let dims = float_dims(flow, site.input(0)?)?;
        let (window, pad_after) = Attributes::read(site, &dims, None)?.sliding()?;
        let planes = Self::new(
            Machine::new(flow.threads),
            window,
            pad_after,
            dims[0] * dims[1],
        );
        if planes.stencil.scratch_len() > MAX_STENCIL_FLOATS {
            return Err(unsupported!(
                "the rows under its window hold over {MAX_STENCIL_FLOATS} elements"
            ));
        }
        Ok((planes, with_plane(&dims, dims[1], window.output)))
    }

    pub(super) fn window(&self) -> &Window {
        self.stencil.window()
    }

    pub(super) fn scratch_len(&self) -> usize {
        self.count.div_ceil(self.share) * self.stencil.scratch_len()
    }

    pub(super) fn flops(&self) -> f64 {
        self.count as f64 * self.window().output_len() as f64 * self.window().taps() as f64
    }

    /// Each thread's input, output and scratch.
    pub(super) fn shares<'a>(
        &self,
        x: &'a [f32],
        y: &'a mut [f32],
        scratch: &'a mut [f32],
    ) -> impl IndexedParallelIterator<Item = (&'a [f32], &'a mut [f32], &'a mut [f32])> {
        let x = x.par_chunks(self.share * self.window().input_len());
        let y = y.par_chunks_mut(self.share * self.window().output_len());
        (
            x,
            y,
            scratch[..self.scratch_len()].par_chunks_mut(self.stencil.scratch_len()),
        )
            .into_par_iter()
    }

    /// Zeroes each plane of `dx`, and has `spread` add to it, given the plane's number.
    pub(super) fn backward(&self, dx: &mut [f32], spread: impl Fn(usize, &mut [f32]) + Sync) {
        let planes = dx
            .par_chunks_mut(self.window().input_len())
            .with_min_len(self.share / 2);
        planes.enumerate().for_each(|(plane, dx)| {
            dx.fill(0.0);
            spread(plane, dx);
        });
    }
}
