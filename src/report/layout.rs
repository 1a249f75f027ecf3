//! The geometry that both pictures draw.
//!
//! Only the order of events matters to a plan, so the time axis has one column from each step at
//! which something starts or ends to the next. A few very long lifetimes then squeeze nothing.

use super::Report;
use crate::planners::Problem;
use std::ops::Range;

/// From the smallest buffers to the largest. Red and amber are kept for faults and searches.
pub(super) const PALETTE: [&str; 8] = [
    "#bfe6cf", "#9bd9c3", "#76c8bf", "#58b3c2", "#459ac3", "#4180bd", "#4a66b0", "#584e9e",
];

/// Each span of steps over which a buffer holds one range of its bytes.
pub(super) fn spans(
    problem: &Problem,
    index: usize,
) -> impl Iterator<Item = (Range<i64>, Range<u64>)> {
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
}

pub(super) struct Block {
    pub(super) buffer: usize,
    pub(super) columns: Range<usize>,
    pub(super) bytes: Range<u64>,
    /// An index into [`PALETTE`].
    pub(super) shade: usize,
}

/// One memory.
pub(super) struct Panel<'a> {
    pub(super) name: &'a str,
    pub(super) capacity: Option<u64>,
    pub(super) blocks: Vec<Block>,
}

impl Panel<'_> {
    /// The bytes live in each of the first `columns` columns.
    pub(super) fn live(&self, columns: usize) -> Vec<u64> {
        let mut live = vec![0_u64; columns + 1];
        for Block { columns, bytes, .. } in &self.blocks {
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
    /// The sizes that the first and last shades stand for.
    pub(super) sizes: (u64, u64),
    pub(super) panels: Vec<Panel<'a>>,
}

impl<'a> Layout<'a> {
    pub(super) fn of(report: &Report<'a>) -> Self {
        let problem = report.named.problem();
        let buffers = problem.buffers();
        let all_spans = (0..buffers.len()).flat_map(|index| spans(problem, index));
        let mut steps: Vec<i64> = all_spans
            .flat_map(|(steps, _)| [steps.start, steps.end])
            .collect();
        steps.sort_unstable();
        steps.dedup();
        let column = |step: i64| {
            steps
                .partition_point(|&other| other <= step)
                .saturating_sub(1)
        };

        let sizes = buffers
            .iter()
            .filter(|buffer| !buffer.is_empty())
            .map(|buffer| buffer.size());
        let (least, most) = (sizes.clone().min().unwrap_or(1), sizes.max().unwrap_or(1));
        // Sizes far below the largest are too thin to tell apart by colour.
        let least = least.max(most >> 10);
        let shade = |size: u64| {
            let share = (size as f64 / least as f64).ln() / (most as f64 / least as f64).ln();
            if least == most {
                PALETTE.len() / 2
            } else {
                (share * (PALETTE.len() - 1) as f64).round() as usize
            }
        };

        let memories = report.named.memory_names().iter().zip(problem.memories());
        let mut panels: Vec<Panel<'a>> = memories
            .map(|(name, memory)| Panel {
                name,
                capacity: memory.capacity.into_iter().chain(report.capacity).min(),
                blocks: Vec::new(),
            })
            .collect();
        if let Some(plan) = report.plan {
            for (index, (buffer, &offset)) in buffers.iter().zip(plan.offsets()).enumerate() {
                // An invalid plan may name a memory that does not exist.
                let Some(panel) = panels.get_mut(plan.memory(index)) else {
                    continue;
                };
                panel
                    .blocks
                    .extend(spans(problem, index).map(|(steps, bytes)| Block {
                        buffer: index,
                        columns: column(steps.start)..column(steps.end),
                        bytes: offset.saturating_add(bytes.start)..offset.saturating_add(bytes.end),
                        shade: shade(buffer.size()),
                    }));
            }
        }
        Self {
            focus: report.step.map_or(0, column),
            steps,
            sizes: (least, most),
            panels,
        }
    }

    pub(super) fn columns(&self) -> usize {
        self.steps.len().saturating_sub(1)
    }
}
