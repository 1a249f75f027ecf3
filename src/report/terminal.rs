//! The summary for a terminal.

use super::layout::spans;
use super::{Bytes, Count, Report, printable};
use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

const LARGEST_LISTED: usize = 5;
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
            self.list_buffers(f, step)?;
        }
        self.remarks()
            .iter()
            .try_for_each(|remark| writeln!(f, "note: {remark}"))
    }
}

impl Report<'_> {
    fn list_buffers(&self, f: &mut Formatter<'_>, step: i64) -> fmt::Result {
        let problem = self.named.problem();
        let (mut listed, most) = if self.crowd.is_empty() {
            let is_live =
                |&index: &usize| spans(problem, index).any(|(steps, _)| steps.contains(&step));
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
        listed.sort_by_key(|&index| Reverse(problem.buffers()[index].size()));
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
                Bytes(buffer.size()),
                buffer.lower(),
                buffer.upper()
            )?;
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
