//! Summing over the parts of a split batch.

use super::{Flow, Io, Op, Result, Source, Value};

impl Flow {
    /// In a gradient rule: `partial`, a sum over the samples, for the whole batch.
    ///
    /// The compiler does this to every gradient of a value without a batch axis. A rule may do
    /// it sooner, so that its remaining steps, which must read no value with a batch axis, run
    /// once and not once per part.
    pub(crate) fn batch_total(&mut self, partial: Value) -> Value {
        if !self.split || self.totals.contains(&partial) {
            return partial;
        }
        let total = self.new_value(self.ty(partial).clone(), Source::Accumulator);
        self.add_update(Accumulate, &[partial], &[total]);
        self.totals.insert(total);
        total
    }
}

#[derive(Debug)]
pub(crate) struct Accumulate;

impl Op for Accumulate {
    fn name(&self) -> &str {
        "Accumulate"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        use rayon::prelude::*;
        const CHUNK: usize = 1 << 15;
        let (partial, total) = (io.input::<f32>(0)?, io.output::<f32>(0)?);
        let first = io.round.part == 0;
        let chunks = total.par_chunks_mut(CHUNK).zip(partial.par_chunks(CHUNK));
        chunks.for_each(|(total, partial)| {
            if first {
                total.copy_from_slice(partial);
            } else {
                total.iter_mut().zip(partial).for_each(|(sum, x)| *sum += x);
            }
        });
        Ok(())
    }
}
