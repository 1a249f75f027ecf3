//! What a model's memory is spent on, and what was done to lower it.

use std::fmt::{self, Display, Formatter};

use serde_json::json;
use tenpool::exec::{MemoryReport, Options};
use tenpool::report::{Bytes, Count, Percent, Seconds, printable};

use crate::Failure;
use crate::output::{Console, Facts};

const NAMES_LISTED: usize = 3;

/// The memory outside the planned arena, and the measures taken for the budget.
pub fn describe(facts: &mut Facts, memory: &MemoryReport, options: &Options) {
    let parts = [
        ("weights", memory.weight_bytes, "held in memory"),
        (
            "optimiser",
            memory.optimizer_bytes,
            "its state between steps",
        ),
        (
            "constants",
            memory.constant_bytes,
            "computed when compiling",
        ),
        (
            "cache",
            memory.cache_bytes,
            "keys and values for the whole context",
        ),
        (
            "bindings",
            memory.binding_bytes,
            "inputs, labels and outputs",
        ),
    ];
    for (label, bytes, detail) in parts.into_iter().filter(|part| part.1 > 0) {
        facts.row(label, Bytes(bytes), detail);
    }
    let total = memory.arena_bytes;
    let budget = options.budget.map_or(String::new(), |bytes| {
        format!(", of a budget of {}", Bytes(bytes))
    });
    facts.row(
        "all tensors",
        Bytes(total),
        format_args!("{} bytes{budget}", Count(total)),
    );
    for (name, range) in &options.ranges {
        facts.row(
            "range",
            format_args!("{}..{}", range.start(), range.end()),
            format_args!("of {name}; the figures are ceilings for all of it"),
        );
    }
    if !memory.unknown_scratch.is_empty() {
        facts.notes.push(format!(
            "tenpool cannot run {}, and sized their outputs as the file states them; their scratch is not known, so these figures are too low by that much",
            memory.unknown_scratch.join(", ")
        ));
    }
    if memory.batch_parts > 1 {
        facts.row(
            "split",
            format_args!("{} parts", memory.batch_parts),
            "of the batch, run in turn",
        );
    }
    let measures = [
        ("recomputed", "step", &memory.recomputed),
        ("swapped", "tensor", &memory.swapped),
        ("streamed", "weight", &memory.streamed),
    ];
    for (label, unit, names) in measures.into_iter().filter(|measure| !measure.2.is_empty()) {
        let listed: Vec<_> = names
            .iter()
            .take(NAMES_LISTED)
            .map(|name| printable(name, 30))
            .collect();
        let more = if names.len() > NAMES_LISTED {
            ", …"
        } else {
            ""
        };
        facts.row(label, counted(names.len(), unit), listed.join(", ") + more);
    }
    if memory.optimizer_swapped {
        facts.row("swapped", "optimiser", "its state is in a temporary file");
    }
    if let Some((node, reason)) = memory.refused_in_place.first() {
        let example = format_args!("such as {node}: {reason}");
        facts.row(
            "not in place",
            counted(memory.refused_in_place.len(), "step"),
            example,
        );
    }
    facts.fields["budget"] = json!(options.budget);
    facts.fields["memory"] = json!(memory);
}

pub fn counted(count: usize, unit: &str) -> String {
    format!(
        "{} {unit}{}",
        Count(count as u64),
        if count == 1 { "" } else { "s" }
    )
}

/// The result of `run` or `train`.
pub struct Summary {
    title: String,
    pub facts: Facts,
}

impl Summary {
    pub fn new(title: String, memory: &MemoryReport, options: &Options) -> Self {
        let mut facts = Facts::default();
        let excess = memory.arena_bytes.saturating_sub(memory.lower_bound);
        let standing = match Percent(excess, memory.planned_bytes.saturating_sub(excess)) {
            _ if !options.reuse => "no reuse".into(),
            _ if memory.optimal => "optimal".into(),
            gap => format!("{gap} above the bound"),
        };
        facts.row(
            "arena",
            Bytes(memory.planned_bytes),
            format_args!("activations and scratch; {standing}"),
        );
        describe(&mut facts, memory, options);
        let peak = peak_resident_bytes();
        if let Some(peak) = peak {
            facts.row(
                "process",
                Bytes(peak),
                "its peak resident size, code and stacks included",
            );
        }
        facts.fields["arena_bytes"] = memory.arena_bytes.into();
        facts.fields["lower_bound"] = memory.lower_bound.into();
        facts.fields["optimal"] = memory.optimal.into();
        facts.fields["peak_rss_bytes"] = peak.into();
        Self { title, facts }
    }

    /// Reports the median of the seconds that each `unit` took.
    pub fn times(&mut self, unit: &str, mut seconds: Vec<f64>) {
        seconds.sort_by(f64::total_cmp);
        let median = match seconds.len() {
            0 => 0.0,
            count => (seconds[(count - 1) / 2] + seconds[count / 2]) / 2.0,
        };
        self.facts.fields["seconds"] = median.into();
        let detail = match seconds.len() {
            0 => return,
            1 => format!("one cold {unit}"),
            count => format!("the median of {}", counted(count, unit)),
        };
        self.facts.row("time", Seconds(median), detail);
    }

    pub fn print(&mut self, console: &Console) -> Result<(), Failure> {
        self.facts.fields["notes"] = json!(self.facts.notes);
        console.print(&*self, &self.facts.fields)
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", printable(&self.title, 200))?;
        self.facts
            .rows
            .iter()
            .try_for_each(|[label, value, detail]| {
                let line = format!("  {label:12} {value:>11}  {}", printable(detail, 200));
                writeln!(f, "{}", line.trim_end())
            })?;
        let mut notes = self.facts.notes.iter();
        notes.try_for_each(|note| writeln!(f, "note: {}", printable(note, 400)))
    }
}

/// Known on Linux only.
fn peak_resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}
