//! The planes that a pooling step covers, shared evenly between threads.

use std::slice::{Chunks, ChunksMut};

use crate::kernels::dense::stencil::Stencil;
use crate::kernels::dense::window::Window;
use crate::kernels::threads::{Crew, Target};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Planes {
    pub(super) target: Target,
    pub(super) stencil: Stencil,
    pub(super) crew: Crew,
    /// Planes for each thread.
    pub(super) share: usize,
}

impl Planes {
    pub(crate) fn new(target: Target, window: Window, count: usize) -> Self {
        let target = target.for_work(&[count, window.output_len(), window.taps()]);
        let (share, stencil) = (
            count.div_ceil(target.threads).max(1),
            Stencil::new(target, window),
        );
        let crew = Crew::new(target, count.div_ceil(share), stencil.scratch_len());
        Self {
            target,
            stencil,
            crew,
            share,
        }
    }

    pub(super) fn window(&self) -> &Window {
        self.stencil.window()
    }

    pub(crate) fn scratch_len(&self) -> usize {
        self.crew.scratch_len()
    }

    /// Each thread's input and output.
    pub(super) fn shares<'a>(
        &self,
        x: &'a [f32],
        y: &'a mut [f32],
    ) -> std::iter::Zip<Chunks<'a, f32>, ChunksMut<'a, f32>> {
        let x = x.chunks(self.share * self.window().input_len());
        x.zip(y.chunks_mut(self.share * self.window().output_len()))
    }

    /// Zeroes each plane of `dx`, and has `spread` add to it, given the plane's number.
    pub(super) fn backward(&self, dx: &mut [f32], spread: impl Fn(usize, &mut [f32]) + Sync) {
        self.target
            .each_row(dx, self.window().input_len(), 4, &|plane, dx| {
                dx.fill(0.0);
                spread(plane, dx);
            });
    }
}
