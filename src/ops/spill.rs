//! Optimiser state that stays in a temporary file and passes through scratch when it is updated.

use std::fs::File;
use std::io;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use smallvec::SmallVec;

use super::optimizer::Update;
use super::{Fault, Io, Op, Result};
use crate::arena::Store;
use crate::graph::Model;

/// Bytes of one moment that a thread holds at once.
const WINDOW: usize = 256 << 10;

/// Room for every weight's moments. The file is made on first use, and reads as zeros.
#[derive(Debug)]
pub(crate) struct MomentFile {
    file: OnceLock<File>,
    /// Where each weight's bytes would start if all were laid end to end, then their total.
    starts: Vec<u64>,
}

impl MomentFile {
    pub(crate) fn new(model: &Model) -> Self {
        let mut starts = vec![0];
        for (_, weight) in model.weights() {
            starts.push(starts[starts.len() - 1] + weight.tensor_type().bytes() as u64);
        }
        let file = OnceLock::new();
        Self { file, starts }
    }

    /// The file, and the position in it of byte `at` of a weight's moment.
    fn locate(&self, (weight, moment): (usize, usize), at: usize) -> io::Result<(&File, u64)> {
        let total = self.starts[self.starts.len() - 1];
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                let file = tempfile::tempfile()?;
                file.set_len(2 * total)?;
                self.file.get_or_init(|| file)
            }
        };
        Ok((
            file,
            moment as u64 * total + self.starts[weight] + at as u64,
        ))
    }

    pub(crate) fn read(
        &self,
        which: (usize, usize),
        at: usize,
        bytes: &mut [u8],
    ) -> io::Result<()> {
        let (file, position) = self.locate(which, at)?;
        Store::read(file, position, bytes)
    }

    pub(crate) fn write(&self, which: (usize, usize), at: usize, bytes: &[u8]) -> io::Result<()> {
        let (file, position) = self.locate(which, at)?;
        Store::write(file, position, bytes)
    }
}

/// An [`Update`] whose moments are in a [`MomentFile`]. Each thread takes its own stretch of the
/// weight, so one computes while another waits for the file.
#[derive(Debug)]
pub(crate) struct SpilledUpdate {
    pub(crate) update: Update,
    pub(crate) file: Arc<MomentFile>,
    pub(crate) weight: usize,
    pub(crate) bytes: usize,
    pub(crate) threads: usize,
}

impl SpilledUpdate {
    fn window(&self) -> usize {
        self.bytes.clamp(4, WINDOW)
    }

    fn lanes(&self) -> usize {
        self.bytes.div_ceil(WINDOW).clamp(1, self.threads)
    }
}

impl Op for SpilledUpdate {
    fn name(&self) -> &str {
        "Update"
    }

    fn scratch_bytes(&self) -> usize {
        self.lanes() * self.update.0.moments() * self.window()
    }

    fn file_bytes(&self) -> usize {
        2 * self.update.0.moments() * self.bytes
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (window, round, inputs) = (self.window(), io.round, io.inputs);
        let stretch = self
            .bytes
            .div_ceil(self.lanes())
            .max(1)
            .next_multiple_of(window);
        let stretches = io.output::<u8>(0)?.par_chunks_mut(stretch).enumerate();
        let scratch = io
            .scratch::<u8>()?
            .par_chunks_mut(self.scratch_bytes() / self.lanes());
        stretches
            .zip(scratch)
            .try_for_each(|((lane, weights), scratch)| {
                for (at, weights) in (lane * stretch..)
                    .step_by(window)
                    .zip(weights.chunks_mut(window))
                {
                    let length = weights.len();
                    let mut inputs: SmallVec<[&[u8]; 2]> = inputs.into();
                    inputs[0] = &inputs[0][at..][..length];
                    let mut outputs: SmallVec<[&mut [u8]; 3]> = smallvec::smallvec![weights];
                    for (moment, room) in scratch.chunks_mut(window).enumerate() {
                        self.file
                            .read((self.weight, moment), at, &mut room[..length])
                            .map_err(Fault::TemporaryFile)?;
                        outputs.push(&mut room[..length]);
                    }
                    self.update.run(&mut Io {
                        inputs: &inputs,
                        outputs: &mut outputs,
                        scratch: &mut [],
                        round,
                    })?;
                    drop(outputs);
                    for (moment, room) in scratch.chunks(window).enumerate() {
                        self.file
                            .write((self.weight, moment), at, &room[..length])
                            .map_err(Fault::TemporaryFile)?;
                    }
                }
                Ok(())
            })
    }
}
