//! The verifier's findings, with buffers by name and the whole of what is at fault.

use super::layout::{Region, spans};
use super::{Count, exact_bytes};
use crate::formats::NamedProblem;
use crate::formats::text::quoted;
use crate::planners::{Plan, Problem, Violation};
use std::ops::Range;

/// Buffers with gaps may clash many times. A fault keeps this many regions, and counts the rest.
const MOST_REGIONS: usize = 8;

#[derive(Debug)]
pub(super) struct Fault {
    pub(super) text: String,
    /// How much of the text a page needs, which shows the buffers beside it.
    pub(super) brief: usize,
    pub(super) buffers: Vec<usize>,
    /// The bytes that are shared, or past the capacity.
    pub(super) regions: Vec<Region>,
}

impl Fault {
    fn new(text: String, buffers: &[usize], regions: Vec<Region>) -> Self {
        Self {
            brief: text.len(),
            text,
            buffers: buffers.into(),
            regions,
        }
    }

    pub(super) fn of(violation: &Violation, named: &NamedProblem, plan: &Plan) -> Self {
        let name = |buffer| quoted(named.name(buffer));
        let (buffer, text) = match *violation {
            Violation::Overlap {
                first,
                second,
                step,
                offset,
            } => {
                return Self::of_overlap([first, second], named, plan).unwrap_or_else(|| {
                    let (one, other) = (name(first), name(second));
                    let text = format!("{one} overlaps {other} at step {step}, from byte {offset}");
                    Self::new(text, &[first, second], Vec::new())
                });
            }
            Violation::OutOfBounds {
                buffer,
                offset,
                memory,
                capacity,
            } => {
                return Self::of_excess(buffer, offset, memory, capacity, named);
            }
            Violation::Misaligned {
                buffer,
                offset,
                alignment,
            } => (
                buffer,
                format!("is misaligned: {offset} is not a multiple of {alignment}"),
            ),
            Violation::Moved {
                buffer,
                offset,
                fixed,
            } => (buffer, format!("is at {offset}, but is fixed at {fixed}")),
            Violation::WrongMemory { buffer, memory } => (
                buffer,
                format!("may not be in memory {}", memory_name(named, memory)),
            ),
            _ => return Self::new(violation.to_string(), &[], Vec::new()),
        };
        Self::new(format!("{} {text}", name(buffer)), &[buffer], Vec::new())
    }

    /// `None` if the two do not overlap in `plan`, which is then not the one that was verified.
    fn of_overlap(pair: [usize; 2], named: &NamedProblem, plan: &Plan) -> Option<Self> {
        let problem = named.problem();
        let [first, second] = pair.map(|buffer| held(problem, plan, buffer));
        let mut regions = shared(&first, &second);
        let mut place = Vec::from_iter(regions.iter().take(MOST_REGIONS).map(|region| {
            let Region { steps, bytes } = region;
            format!(
                "steps {steps:?}, bytes {bytes:?} ({})",
                exact_bytes(bytes.end - bytes.start)
            )
        }));
        if regions.is_empty() && problem.steps().is_some() {
            let (one, other) = (first.first()?, second.first()?);
            let bytes = common(&one.bytes, &other.bytes)?;
            place.push(format!(
                "steps that may run at once, bytes {bytes:?} ({})",
                exact_bytes(bytes.end - bytes.start)
            ));
            let steps = one.steps.start.min(other.steps.start)..one.steps.end.max(other.steps.end);
            regions.push(Region { steps, bytes });
        }
        regions.first()?;
        if regions.len() > MOST_REGIONS {
            place.push(format!(
                "{} more such ranges",
                Count((regions.len() - MOST_REGIONS) as u64)
            ));
            regions = regions[..MOST_REGIONS].into();
        }
        let [one, other] = pair.map(|buffer| quoted(named.name(buffer)));
        let text = format!("{one} overlaps {other} at {}", place.join(", and at "));
        let mut fault = Self::new(text, &pair, regions);
        for (index, name) in pair.into_iter().zip([one, other]) {
            let (buffer, offset) = (&problem.buffers()[index], plan.offsets()[index]);
            fault.text += &format!(
                "; {name} has steps {:?}, bytes {:?}",
                buffer.lower()..buffer.upper(),
                offset..offset.saturating_add(buffer.size())
            );
        }
        Some(fault)
    }

    fn of_excess(
        index: usize,
        offset: u64,
        memory: usize,
        capacity: u64,
        named: &NamedProblem,
    ) -> Self {
        let (problem, name) = (named.problem(), quoted(named.name(index)));
        let (buffer, memories) = (&problem.buffers()[index], problem.memories());
        let excess = exact_bytes(match capacity.checked_sub(offset) {
            Some(room) => buffer.size().saturating_sub(room),
            None => buffer.size().saturating_add(offset - capacity),
        });
        // A capacity that is not the memory's own is its share of one for all memories.
        let is_share = memories.len() > 1
            && (memories.get(memory))
                .is_some_and(|own| own.capacity.unwrap_or(u64::MAX) != capacity);
        let memory = memory_name(named, memory);
        let text = if is_share {
            format!(
                "the memories pass the capacity together: it leaves {} for {memory}, and {name} at {offset} ends {excess} past that",
                exact_bytes(capacity)
            )
        } else {
            let within = if named.has_memories() {
                format!(" in {memory}")
            } else {
                String::new()
            };
            format!(
                "{name} at {offset} does not fit the capacity of {capacity} bytes{within}: it ends {excess} past it"
            )
        };
        let beyond = Region {
            steps: buffer.lower()..buffer.upper(),
            bytes: offset.max(capacity)..offset.saturating_add(buffer.size()),
        };
        Self::new(
            text,
            &[index],
            Vec::from_iter((!beyond.bytes.is_empty()).then_some(beyond)),
        )
    }
}

fn memory_name(named: &NamedProblem, memory: usize) -> String {
    let name = named.memory_names().get(memory);
    name.map_or(memory.to_string(), |name| quoted(name))
}

/// What a buffer holds in `plan`, in order of time.
fn held(problem: &Problem, plan: &Plan, buffer: usize) -> Vec<Region> {
    let Some(&offset) = plan.offsets().get(buffer) else {
        return Vec::new();
    };
    let mut regions = Vec::from_iter(spans(problem, buffer).map(|span| span.at(offset)));
    regions.sort_by_key(|region| region.steps.start);
    regions
}

fn common<T: Ord + Copy>(one: &Range<T>, other: &Range<T>) -> Option<Range<T>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|range| !range.is_empty())
}

/// Where two buffers hold the same bytes at the same steps.
fn shared(mut first: &[Region], mut second: &[Region]) -> Vec<Region> {
    let mut regions = Vec::<Region>::new();
    while let ([one, ones @ ..], [other, others @ ..]) = (first, second) {
        let both = common(&one.steps, &other.steps).zip(common(&one.bytes, &other.bytes));
        match (both, regions.last_mut()) {
            (Some((steps, bytes)), Some(last))
                if last.bytes == bytes && last.steps.end == steps.start =>
            {
                last.steps.end = steps.end;
            }
            (Some((steps, bytes)), _) => regions.push(Region { steps, bytes }),
            (None, _) => {}
        }
        if one.steps.end <= other.steps.end {
            first = ones;
        } else {
            second = others;
        }
    }
    regions
}
