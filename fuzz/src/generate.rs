//! Well-formed problems under every mix of constraints.

use arbitrary::{Arbitrary, Result, Unstructured};
use tenpool::planners::{Buffer, Gap, Memory, Problem, StepGraph};

const STEPS: u32 = 8;

/// A problem small enough for the search to finish.
#[derive(Debug)]
pub struct AnyProblem(pub Problem);

impl<'a> Arbitrary<'a> for AnyProblem {
    fn arbitrary(u: &mut Unstructured<'a>) -> Result<Self> {
        // Large units bring sums close to overflowing.
        let unit = *u.choose(&[1, 3, 512, 1 << 50])?;
        let mut memories = Vec::new();
        for _ in 0..u.int_in_range(1..=3)? {
            let capacity = u.arbitrary::<Option<u8>>()?;
            memories.push(capacity.map_or(Memory::UNLIMITED, |units| {
                Memory::new(unit * u64::from(units))
            }));
        }
        let mut buffers = Vec::new();
        while buffers.len() < 10 && !u.is_empty() {
            buffers.push(buffer(u, unit, memories.len())?);
        }
        let mut builder = Problem::builder(buffers).memories(memories);
        if u.arbitrary()? {
            let pairs = (0..STEPS).flat_map(|to| (0..to).map(move |from| (from, to)));
            let edges = pairs.filter(|_| u.arbitrary().unwrap_or(false));
            builder = builder.steps(StepGraph::new(STEPS, edges));
        }
        Ok(Self(builder.build().expect("the parts are well formed")))
    }
}

fn buffer(u: &mut Unstructured<'_>, unit: u64, memories: usize) -> Result<Buffer> {
    let size = unit * u.int_in_range(0..=40)?;
    let features: u8 = u.arbitrary()?;
    let has = |bit: u8| features >> bit & 1 == 1;
    let (first, last) = ordered(u, 0, STEPS - 1)?;
    let mut buffer = if has(0) {
        Buffer::used_by([first, last], size)
    } else {
        Buffer::new(first.into(), i64::from(last) + u.int_in_range(0..=1)?, size)
    };
    if has(1) {
        buffer = buffer.with_alignment(u.int_in_range(1..=16)?);
    }
    if has(2) && has(3) {
        let offset = unit * u.int_in_range(0..=60)?;
        let aligned = offset.next_multiple_of(buffer.alignment());
        buffer = buffer.with_offset(aligned);
    }
    if has(4) {
        buffer = buffer.with_hint(u.arbitrary::<u64>()? >> u.int_in_range(0..=63)?);
    }
    if has(5) {
        let (lower, upper) = ordered(u, buffer.lower(), buffer.upper())?;
        let (from, to) = ordered(u, 0, size)?;
        let gap = Gap::new(lower, upper);
        buffer = buffer.with_gap(if u.arbitrary()? {
            gap.with_window(from..to)
        } else {
            gap
        });
    }
    if has(6) {
        buffer = buffer.with_memory(u.choose_index(memories)?);
    }
    if has(7) {
        buffer = buffer.with_benefit(u.arbitrary()?);
    }
    Ok(buffer)
}

/// Two numbers from `least..=most`, the lower first.
fn ordered<T: arbitrary::unstructured::Int>(
    u: &mut Unstructured<'_>,
    least: T,
    most: T,
) -> Result<(T, T)> {
    let low = u.int_in_range(least..=most)?;
    Ok((low, u.int_in_range(low..=most)?))
}
