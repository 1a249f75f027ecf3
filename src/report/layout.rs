//! The geometry that both pictures draw.
//!
//! Only the order of events matters to a plan, so the time axis has one column from each step at
//! which something starts or ends to the next. A few very long lifetimes then squeeze nothing.

use super::Report;
use super::colours::Colours;
use crate::planners::Problem;
use std::cmp::Reverse;
use std::ops::Range;

/// Some bytes over some steps.
#[derive(Clone, Debug)]
pub(super) struct Region {
    pub(super) steps: Range<i64>,
    pub(super) bytes: Range<u64>,
}

impl Region {
    /// Moved up by `offset`.
    pub(super) fn at(self, offset: u64) -> Self {
        let bytes = offset.saturating_add(self.bytes.start)..offset.saturating_add(self.bytes.end);
        Self { bytes, ..self }
    }
}

/// Each span of steps over which a buffer holds one range of its bytes.
pub(super) fn spans(problem: &Problem, index: usize) -> impl Iterator<Item = Region> {
    let buffer = &problem.buffers()[index];
    // Where steps run concurrently, gaps free nothing.
    let gaps = if problem.steps().is_some() {
        &[]
    } else {
        buffer.gaps()
    };
    let starts = [buffer.lower()]
        .into_iter()
        .chain(gaps.iter().map(|gap| gap.upper));
    let ends = gaps.iter().map(|gap| gap.lower).chain([buffer.upper()]);
    let whole = starts
        .zip(ends)
        .map(|(lower, upper)| (lower..upper, 0..buffer.size()));
    let windows = gaps
        .iter()
        .filter_map(|gap| Some((gap.lower..gap.upper, gap.window.clone()?)));
    whole
        .chain(windows)
        .filter(|(steps, bytes)| !steps.is_empty() && !bytes.is_empty())
        .map(|(steps, bytes)| Region { steps, bytes })
}

pub(super) struct Block {
    pub(super) buffer: usize,
    pub(super) columns: Range<usize>,
    pub(super) bytes: Range<u64>,
    /// An index into the palette.
    pub(super) shade: usize,
}

/// One memory.
pub(super) struct Panel<'a> {
    pub(super) name: &'a str,
    pub(super) capacity: Option<u64>,
    pub(super) blocks: Vec<Block>,
}

impl Panel<'_> {
    /// The bytes live in each of the first `columns` columns, in the shades up to `last_shade`.
    pub(super) fn live(&self, columns: usize, last_shade: usize) -> Vec<u64> {
        let mut live = vec![0_u64; columns + 1];
        for Block { columns, bytes, .. } in
            self.blocks.iter().filter(|block| block.shade <= last_shade)
        {
            live[columns.start] = live[columns.start].wrapping_add(bytes.end - bytes.start);
            live[columns.end] = live[columns.end].wrapping_sub(bytes.end - bytes.start);
        }
        for column in 1..columns {
            live[column] = live[column].wrapping_add(live[column - 1]);
        }
        live.truncate(columns);
        live
    }
}

pub(super) struct Layout<'a> {
    /// Column `i` covers `steps[i]..steps[i + 1]`.
    pub(super) steps: Vec<i64>,
    /// The column of the report's step.
    pub(super) focus: usize,
    pub(super) colours: Colours,
    pub(super) panels: Vec<Panel<'a>>,
}

impl<'a> Layout<'a> {
    pub(super) fn of(report: &Report<'a>) -> Self {
        let problem = report.named.problem();
        let buffers = problem.buffers();
        let all_spans = (0..buffers.len()).flat_map(|index| spans(problem, index));
        let operations = report.named.origins.operations.iter();
        let mut steps: Vec<i64> = (all_spans.map(|span| span.steps))
            .chain(operations.map(|operation| operation.step..operation.step + 1))
            .flat_map(|steps| [steps.start, steps.end])
            .collect();
        steps.sort_unstable();
        steps.dedup();
        let (column, colours) = (|step| column_of(&steps, step), Colours::of(report.named));

        let memories = report.named.memory_names().iter().zip(problem.memories());
        let mut panels: Vec<Panel<'a>> = memories
            .map(|(name, memory)| Panel {
                name,
                capacity: memory.capacity.into_iter().chain(report.capacity).min(),
                blocks: Vec::new(),
            })
            .collect();
        if let Some(plan) = report.plan {
            for (index, &offset) in (0..buffers.len()).zip(plan.offsets()) {
                // An invalid plan may name a memory that does not exist.
                let Some(panel) = panels.get_mut(plan.memory(index)) else {
                    continue;
                };
                let placed = spans(problem, index).map(|span| span.at(offset));
                panel
                    .blocks
                    .extend(placed.map(|Region { steps, bytes }| Block {
                        buffer: index,
                        columns: column(steps.start)..column(steps.end),
                        bytes,
                        shade: colours.shades[index].into(),
                    }));
            }
        }
        // Where blocks may overlap, the smaller is drawn last, on top.
        for panel in panels.iter_mut().filter(|_| !report.faults.is_empty()) {
            (panel.blocks).sort_by_key(|block| Reverse(block.bytes.end - block.bytes.start));
        }
        Self {
            focus: report.step.map_or(0, column),
            steps,
            colours,
            panels,
        }
    }

    pub(super) fn column(&self, step: i64) -> usize {
        column_of(&self.steps, step)
    }

    pub(super) fn columns(&self) -> usize {
        self.steps.len().saturating_sub(1)
    }
}

fn column_of(steps: &[i64], step: i64) -> usize {
    steps
        .partition_point(|&other| other <= step)
        .saturating_sub(1)
}
