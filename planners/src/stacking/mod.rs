//! Placing buffers whose sizes change, in one pass.
//!
//! A plan says which buffer lies below which. A `pile` keeps only that, and for any sizes gives
//! each buffer the highest end among those below it. Two things follow:
//!
//! - It is safe at all sizes if every two buffers that meet in time are ordered, which `check`
//!   proves once.
//! - No offset falls when a size grows, so the arena at the maxima holds all smaller sizes.
//!
//! No one pile is tight at every size, so `choose` keeps a few and each call takes the lowest. The
//! least of several heights that never fall does not fall either.

mod check;
mod choose;
mod pile;
mod probes;

use crate::conflicts::Conflicts;
use crate::{Buffer, Constraint, Options, Plan, PlanError, Planner, Problem, plan, verify};
use alloc::{vec, vec::Vec};
use pile::Pile;

/// Why a [`Stacking`] cannot be made, or cannot place some sizes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StackingError {
    /// A list of sizes or offsets does not have one entry for each buffer.
    #[error("a list has {found} entries, but there are {expected} buffers")]
    WrongLength {
        /// Buffers in the problem.
        expected: usize,
        /// Entries in the list.
        found: usize,
    },
    /// A size is above its buffer's maximum.
    #[error("buffer {buffer}: {size} bytes are above its maximum of {maximum}")]
    AboveMaximum {
        /// The buffer.
        buffer: usize,
        /// The size that it was given.
        size: u64,
        /// Its size in the problem.
        maximum: u64,
    },
    /// Sequences are not a safe stacking of the problem, for the reason given.
    #[error("the stacking is invalid: {0}")]
    Invalid(&'static str),
    /// The maxima could not be planned.
    #[error(transparent)]
    Plan(#[from] PlanError),
}

/// Which buffer lies below which: a verified plan for every size up to a problem's own.
///
/// ```
/// use tenpool_planners::{Auto, Buffer, Options, Problem, Stacking};
///
/// let maxima = Problem::new([Buffer::new(0, 2, 64), Buffer::new(1, 3, 32), Buffer::new(2, 4, 64)])?;
/// let typical = [vec![16, 8, 16]];
/// let stacking = Stacking::new(&maxima, &typical, &Auto, &Options::default())?;
/// assert_eq!(stacking.arena_bytes(), 96);
///
/// let mut offsets = [0; 3];
/// assert_eq!(stacking.place(&[24, 12, 0], &mut offsets)?, 36);
/// assert!(stacking.place(&[65, 0, 0], &mut offsets).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stacking {
    maxima: Vec<u64>,
    /// The buffers that occupy nothing even at their maxima, with their offsets.
    empty: Vec<(usize, u64)>,
    piles: Vec<Pile>,
    arena_bytes: u64,
}

impl Stacking {
    /// Plans `maxima` with `planner`, and finds stackings that are also tight at the `typical`
    /// sizes and between them. Each of those lists has a size for every buffer.
    ///
    /// The arena is at most that of an ordinary plan of `maxima`, with two exceptions. A gap that
    /// keeps a window frees nothing, and under a step graph a buffer keeps its bytes until all
    /// later steps follow its uses.
    ///
    /// # Errors
    /// Typical sizes that [`place`](Self::place) would refuse; a problem with several memories,
    /// each of which needs a stacking of its own; or the errors of [`plan`].
    pub fn new(
        maxima: &Problem,
        typical: &[Vec<u64>],
        planner: &dyn Planner,
        options: &Options,
    ) -> Result<Self, StackingError> {
        let (solid, sizes) = (solid(maxima)?, sizes_of(maxima));
        for typical in typical {
            check_sizes(&sizes, typical)?;
        }
        let ceiling = plan(&solid, planner, options)?;
        Self::verified(maxima, &solid, choose::piles(&ceiling, typical, options))
    }

    /// Restores a stacking from its [`sequences`](Self::sequences) without planning, and verifies
    /// it against `maxima`.
    ///
    /// # Errors
    /// Sequences that are for other buffers, or that do not fit the memory or the fixed offsets.
    pub fn from_sequences(maxima: &Problem, sequences: &[Vec<u32>]) -> Result<Self, StackingError> {
        let solid = solid(maxima)?;
        if sequences.len() > choose::MOST_PILES {
            return Err(StackingError::Invalid("it has too many sequences"));
        }
        let piles = sequences.iter().map(|sequence| {
            check::lists_each_once(&solid, sequence.iter().copied())?;
            Ok(Pile::new(&solid, sequence))
        });
        let piles = piles.collect::<Result<_, StackingError>>()?;
        Self::verified(maxima, &solid, piles)
    }

    fn verified(
        maxima: &Problem,
        solid: &Problem,
        piles: Vec<Pile>,
    ) -> Result<Self, StackingError> {
        check::spans_suffice(maxima, solid)?;
        for pile in &piles {
            check::orders_all_that_meet(solid, pile)?;
        }
        let buffers = maxima.buffers().iter().enumerate();
        let mut stacking = Self {
            maxima: sizes_of(maxima),
            empty: buffers
                .filter(|(_, buffer)| buffer.is_empty())
                .map(|(index, buffer)| (index, buffer.offset().unwrap_or(0)))
                .collect(),
            piles,
            arena_bytes: u64::MAX - 1,
        };
        let mut offsets = vec![0; stacking.maxima.len()];
        stacking.place(&stacking.maxima, &mut offsets)?;
        let at_maxima = verify(maxima, Plan::new(offsets)).map_err(PlanError::Invalid)?;
        stacking.arena_bytes = at_maxima.arena_bytes();
        Ok(stacking)
    }

    /// The ceiling: no sizes within the maxima need a larger arena.
    pub fn arena_bytes(&self) -> u64 {
        self.arena_bytes
    }

    /// What to store: a few lists of the buffers that are not empty, each from the bottom up.
    pub fn sequences(&self) -> Vec<Vec<u32>> {
        let lists = self.piles.iter().map(|pile| pile.sequence().collect());
        lists.collect()
    }

    /// Writes each buffer's offset at these `sizes`, which may be zero, and returns the arena that
    /// they need. It takes linear time and allocates nothing.
    ///
    /// # Errors
    /// A list of the wrong length, or a size above its maximum. `offsets` is then untouched.
    pub fn place(&self, sizes: &[u64], offsets: &mut [u64]) -> Result<u64, StackingError> {
        check_sizes(&self.maxima, sizes)?;
        check_length(&self.maxima, offsets)?;
        let (mut lowest, mut limit, mut overwritten) = (None, self.arena_bytes, false);
        for pile in &self.piles {
            let height = pile.settle(sizes, offsets, limit);
            overwritten = height.is_none();
            if let Some(height) = height {
                (lowest, limit) = (Some((pile, height)), height.saturating_sub(1));
            }
        }
        let unfit = StackingError::Invalid("no sequence keeps the fixed offsets");
        let (pile, height) = lowest.ok_or(unfit)?;
        if overwritten {
            pile.settle(sizes, offsets, height);
        }
        for (offset, size) in offsets.iter_mut().zip(sizes) {
            *offset = offset.wrapping_sub(*size);
        }
        for &(buffer, offset) in &self.empty {
            offsets[buffer] = offset;
        }
        Ok(height)
    }
}

fn sizes_of(problem: &Problem) -> Vec<u64> {
    problem.buffers().iter().map(Buffer::size).collect()
}

fn check_length(maxima: &[u64], list: &[u64]) -> Result<(), StackingError> {
    let (expected, found) = (maxima.len(), list.len());
    if expected != found {
        return Err(StackingError::WrongLength { expected, found });
    }
    Ok(())
}

fn check_sizes(maxima: &[u64], sizes: &[u64]) -> Result<(), StackingError> {
    check_length(maxima, sizes)?;
    match sizes
        .iter()
        .zip(maxima)
        .position(|(size, most)| size > most)
    {
        None => Ok(()),
        Some(buffer) => Err(StackingError::AboveMaximum {
            buffer,
            size: sizes[buffer],
            maximum: maxima[buffer],
        }),
    }
}

/// `buffer` with another end and size, and with only the gaps that `keeps_gaps` and that free all
/// of it: a window has no meaning at another size.
fn restated(buffer: &Buffer, upper: i64, size: u64, keeps_gaps: bool) -> Buffer {
    let mut plain = Buffer::new(buffer.lower(), upper, size).with_alignment(buffer.alignment());
    if buffer.offset().is_some() {
        plain = plain.with_offset(buffer.offset());
    }
    let gaps = buffer.gaps().iter();
    gaps.filter(|gap| keeps_gaps && gap.window.is_none())
        .fold(plain, |plain, gap| plain.with_gap(gap.clone()))
}

/// The problem in one order of steps, where a buffer holds all its bytes or none.
fn solid(problem: &Problem) -> Result<Problem, StackingError> {
    if problem.has(Constraint::Memories) {
        return Err(StackingError::Invalid("each memory needs one of its own"));
    }
    let sequential = problem.steps().is_none();
    if sequential && !problem.has(Constraint::Gaps) {
        return Ok(problem.clone());
    }
    let conflicts = Conflicts::new(problem);
    let buffers = problem.ids().zip(problem.buffers()).map(|(id, buffer)| {
        let upper = match buffer.is_empty() {
            true => buffer.upper(),
            false => conflicts.span(id).1,
        };
        restated(buffer, upper, buffer.size(), sequential)
            .with_hint(buffer.hint())
            .with_weight_gradient(buffer.is_weight_gradient())
    });
    let solid = Problem::builder(buffers).memories(problem.memories().to_vec());
    Ok(solid.build().expect("longer lives keep a problem valid"))
}
