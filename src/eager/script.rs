//! A recording with an offset for each request, and a step's progress through it.

use super::recording::Recording;
use crate::planners::{self, Auto, Buffer, Effort, Options, Problem, VerifiedPlan};

/// A quick plan is kept if it wastes at most this part of the lower bound.
const TOLERATED_WASTE: u64 = 100;
/// How far ahead a step that has lost its place looks for it.
const LOOK_AHEAD: usize = 1024;

/// What the script expects at one position.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    bytes: usize,
    /// None if the request outlived the step.
    pub offset: Option<usize>,
}

pub(super) struct Script {
    slots: Vec<Slot>,
    pub block_bytes: usize,
    pub lower_bound: u64,
}

/// Where a step is in a script.
#[derive(Default)]
pub(super) struct Cursor {
    next: usize,
    /// The size of the last request, if it was not expected.
    stray: Option<usize>,
}

impl Script {
    /// Plans `recording`, unless it passes the planners' limits.
    pub fn new(recording: &Recording, alignment: usize) -> Option<Self> {
        let mut buffers = Vec::new();
        for (made, request) in recording.requests.iter().enumerate() {
            if let Some(freed) = request.freed {
                let bytes = request.bytes.checked_next_multiple_of(alignment)?;
                let buffer = Buffer::new(made as i64, freed as i64, bytes as u64);
                buffers.push(buffer.with_alignment(alignment as u64));
            }
        }
        let plan = place(&Problem::new(buffers).ok()?)?;
        let mut offsets = plan.offsets().iter().map(|&offset| offset as usize);
        let slots = recording.requests.iter().map(|request| Slot {
            bytes: request.bytes,
            offset: request.freed.and_then(|_| offsets.next()),
        });
        Some(Self {
            slots: slots.collect(),
            block_bytes: usize::try_from(plan.arena_bytes()).ok()?,
            lower_bound: plan.lower_bound(),
        })
    }

    /// The slot for a request of `bytes`, if the script expects one.
    ///
    /// One stray request is taken for an extra one. Two in a row that the script has further on
    /// are taken to mean that the requests between were left out or replaced.
    pub fn follow(&self, cursor: &mut Cursor, bytes: usize) -> Option<Slot> {
        let ahead = &self.slots[cursor.next..];
        let stray = cursor.stray.replace(bytes);
        let skipped = if ahead.first()?.bytes == bytes {
            0
        } else {
            let last_two = [stray?, bytes];
            let mut pairs = ahead.windows(2).take(LOOK_AHEAD);
            pairs.position(|pair| [pair[0].bytes, pair[1].bytes] == last_two)? + 1
        };
        cursor.next += skipped + 1;
        cursor.stray = None;
        Some(ahead[skipped])
    }

    /// Whether `recording` has the script's sizes, and none that it could serve but leaves out.
    pub fn describes(&self, recording: &Recording) -> bool {
        let mut pairs = self.slots.iter().zip(&recording.requests);
        self.slots.len() == recording.requests.len()
            && pairs.all(|(slot, request)| {
                slot.bytes == request.bytes && slot.offset.is_some() == request.freed.is_some()
            })
    }
}

fn place(problem: &Problem) -> Option<VerifiedPlan> {
    let quick = Options::default().with_effort(Effort::Fast);
    let quick = planners::plan(problem, &Auto, &quick).ok()?;
    let enough = quick.lower_bound() + quick.lower_bound() / TOLERATED_WASTE;
    if quick.arena_bytes() <= enough {
        return Some(quick);
    }
    // With a capacity the search stops as soon as it is met. Without, it gives its best.
    let searches = [Options::default().with_capacity(enough), Options::default()];
    searches
        .iter()
        .find_map(|options| planners::plan(problem, &Auto, options).ok())
}
