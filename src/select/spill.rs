//! Optimiser state that stays in a temporary file and passes through scratch when it is updated.

use std::fs::File;
use std::io;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::operands::{Io, Setting};
use crate::arena::Store;
use crate::formula::Optimizer;
use crate::ir::{Fault, Result, invalid};
use crate::kernels::optimizer::Update;
use crate::kernels::threads::{Crew, Target};

/// Floats of one moment that a thread holds at once: 256 KiB.
const WINDOW: usize = 64 << 10;

/// Room for every weight's moments. The file is made on first use, and reads as zeros.
#[derive(Debug)]
pub(crate) struct MomentFile {
    file: OnceLock<File>,
    /// Where each weight's bytes would start if all were laid end to end, then their total.
    starts: Vec<u64>,
}

impl MomentFile {
    /// For weights of these sizes.
    pub(crate) fn new(sizes: impl Iterator<Item = usize>) -> Self {
        let mut starts = vec![0];
        sizes.for_each(|bytes| starts.push(starts[starts.len() - 1] + bytes as u64));
        Self {
            file: OnceLock::new(),
            starts,
        }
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

pub(super) fn crew(optimizer: &Optimizer, at: &Setting<'_>) -> Crew {
    let len = at.output_type(0).elements();
    Crew::new(
        at.target,
        len.div_ceil(WINDOW),
        optimizer.moments() * len.min(WINDOW),
    )
}

/// Each thread takes a window at a time, so one computes while another waits for the file.
pub(super) fn update(
    update: Update,
    weight: usize,
    at: &Setting<'_>,
    io: &mut Io<'_, '_>,
) -> Result<()> {
    let file = io
        .moments
        .ok_or_else(|| invalid!("the optimiser's state has no file"))?;
    let (alone, failure) = (
        Target {
            threads: 1,
            ..at.target
        },
        OnceLock::new(),
    );
    let windows = io
        .output::<f32>(0)?
        .chunks_mut(WINDOW)
        .zip(io.input::<f32>(0)?.chunks(WINDOW))
        .enumerate();
    crew(&update.optimizer, at).run(
        windows,
        io.scratch()?,
        |(index, (weights, gradients)), scratch| {
            let mut moments: SmallVec<[_; 2]> = scratch
                .chunks_mut(weights.len())
                .take(update.optimizer.moments())
                .collect();
            let mut pass = || {
                for (moment, room) in moments.iter_mut().enumerate() {
                    file.read(
                        (weight, moment),
                        4 * index * WINDOW,
                        bytemuck::cast_slice_mut(room),
                    )?;
                }
                update.apply(alone, gradients, weights, &mut moments);
                let mut moments = moments.iter().enumerate();
                moments.try_for_each(|(moment, room)| {
                    file.write(
                        (weight, moment),
                        4 * index * WINDOW,
                        bytemuck::cast_slice(room),
                    )
                })
            };
            if let Err(error) = pass() {
                failure.get_or_init(|| error);
            }
        },
    );
    failure
        .into_inner()
        .map_or(Ok(()), |error| Err(Fault::TemporaryFile(error)))
}
