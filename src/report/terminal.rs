//! The summary for a terminal.

use super::layout::spans;
use super::{Bytes, Count, Report, printable};
use crate::formats::origins::title;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

const LARGEST_LISTED: usize = 5;
const TOTALS_LISTED: usize = 7;
const CROWD_LISTED: usize = 20;

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}: {}, {}",
            printable(self.title, 200),
            self.buffer_count(),
            self.verdict
        )?;
        for fault in self.faults() {
            writeln!(f, "  {fault}")?;
        }
        let width = self
            .facts
            .iter()
            .map(|fact| fact.label.chars().count())
            .max()
            .unwrap_or(0);
        for fact in &self.facts {
            writeln!(
                f,
                "  {:width$} {:>11}  {}",
                fact.label, fact.value, fact.detail
            )?;
        }
        if let Some(step) = self.step.filter(|_| self.faults.is_empty()) {
            if let Some(operation) = self.named.operation_at(step) {
                writeln!(f, "step {step} is {}", printable(&operation.name, 200))?;
            }
            self.list_buffers(f, step)?;
            self.list_totals(f, step, title::KIND, "kind")?;
            self.list_totals(f, step, title::SOURCE, "line")?;
        }
        self.remarks()
            .iter()
            .try_for_each(|remark| writeln!(f, "note: {remark}"))
    }
}

impl Report<'_> {
    /// The bytes that a buffer holds at a step, which in a gap are only its window's.
    fn held(&self, index: usize, step: i64) -> Option<u64> {
        let span = spans(self.named.problem(), index).find(|span| span.steps.contains(&step))?;
        Some(span.bytes.end - span.bytes.start)
    }

    /// Totals what is live by the cells of a column, if there is one with this title.
    fn list_totals(
        &self,
        f: &mut Formatter<'_>,
        step: i64,
        title: &str,
        unit: &str,
    ) -> fmt::Result {
        let Some(cells) = self.named.column(title) else {
            return Ok(());
        };
        let mut totals = BTreeMap::<&str, u64>::new();
        for (index, cell) in cells.iter().enumerate() {
            if let Some(bytes) = self.held(index, step) {
                *totals.entry(cell).or_default() += bytes;
            }
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|&(_, bytes)| Reverse(bytes));
        writeln!(f, "by {unit} at step {step}:")?;
        let (listed, rest) = totals.split_at(totals.len().min(TOTALS_LISTED));
        for &(cell, bytes) in listed {
            match cell {
                "" => writeln!(f, "  {:>10}  no {unit}", Bytes(bytes))?,
                _ => writeln!(f, "  {:>10}  {}", Bytes(bytes), printable(cell, 160))?,
            }
        }
        if rest.is_empty() {
            return Ok(());
        }
        let bytes = Bytes(rest.iter().map(|&(_, bytes)| bytes).sum());
        writeln!(f, "  {bytes:>10}  {} more", Count(rest.len() as u64))
    }

    fn list_buffers(&self, f: &mut Formatter<'_>, step: i64) -> fmt::Result {
        let problem = self.named.problem();
        let bytes_of = |index| (self.held(index, step)).unwrap_or(problem.buffers()[index].size());
        let (mut listed, most) = if self.crowd.is_empty() {
            let is_live = |&index: &usize| self.held(index, step).is_some();
            let live: Vec<usize> = (0..problem.buffers().len()).filter(is_live).collect();
            writeln!(
                f,
                "largest of the {} live at step {step}:",
                Count(live.len() as u64)
            )?;
            (live, LARGEST_LISTED)
        } else if self.crowd.len() == 1 {
            writeln!(f, "the buffer that did not fit:")?;
            (self.crowd.to_vec(), CROWD_LISTED)
        } else {
            writeln!(
                f,
                "the {} that did not fit together:",
                Count(self.crowd.len() as u64)
            )?;
            (self.crowd.to_vec(), CROWD_LISTED)
        };
        listed.sort_by_cached_key(|&index| Reverse(bytes_of(index)));
        let names: Vec<String> = listed
            .iter()
            .take(most)
            .map(|&index| printable(self.named.name(index), 60))
            .collect();
        let width = names
            .iter()
            .map(|name| name.chars().count())
            .max()
            .unwrap_or(0);
        for (&index, name) in listed.iter().zip(&names) {
            let buffer = &problem.buffers()[index];
            write!(
                f,
                "  {:>10}  {name:width$}  steps {}..{}",
                Bytes(bytes_of(index)),
                buffer.lower(),
                buffer.upper()
            )?;
            if bytes_of(index) < buffer.size() {
                write!(f, "  a window of {}", Bytes(buffer.size()))?;
            }
            if let Some(note) = self.named.notes.first() {
                write!(f, "  {}", printable(note.cells.get(index), 60))?;
            }
            writeln!(f)?;
        }
        if self.crowd.len() > most {
            writeln!(
                f,
                "  and {} smaller",
                Count((self.crowd.len() - most) as u64)
            )?;
        }
        Ok(())
    }
}
