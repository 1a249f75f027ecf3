//! Writes a table with only the columns that say something, in the order MiniMalloc uses.

use super::escape::escape;
use crate::formats::NamedProblem;
use crate::planners::{Buffer, Constraint, Gap, VerifiedPlan};
use std::fmt::Display;
use std::io::{self, Write};

pub(crate) fn write(
    out: &mut dyn Write,
    named: &NamedProblem,
    plan: Option<&VerifiedPlan>,
) -> io::Result<()> {
    let problem = named.problem();
    let alignment = problem.has(Constraint::Alignment);
    let hint = problem.has(Constraint::Hints);
    let gaps = problem.has(Constraint::Gaps);
    let memory = named.has_memories();
    let benefit = problem
        .buffers()
        .iter()
        .any(|buffer: &Buffer| buffer.benefit() != buffer.size());
    let offset = plan.is_some() || problem.has(Constraint::FixedOffsets);

    out.write_all(b"id,lower,upper,size")?;
    let optional = [
        (alignment, "alignment"),
        (hint, "hint"),
        (gaps, "gaps"),
        (memory, "memory"),
        (benefit, "benefit"),
    ];
    for (_, title) in optional.iter().filter(|(used, _)| *used) {
        write!(out, ",{title}")?;
    }
    for note in &named.notes {
        write!(out, ",{}", escape(&note.title))?;
    }
    out.write_all(if offset { b",offset\n" } else { b"\n" })?;

    for (index, buffer) in problem.buffers().iter().enumerate() {
        let id = escape(named.name(index));
        write!(
            out,
            "{id},{},{},{}",
            buffer.lower(),
            buffer.upper(),
            buffer.size()
        )?;
        if alignment {
            write!(out, ",{}", buffer.alignment())?;
        }
        if hint {
            write!(out, ",{}", buffer.hint().map_or(-1, i128::from))?;
        }
        if gaps {
            write_gaps(out, buffer.gaps())?;
        }
        if memory {
            let memory = plan.map(|plan| plan.memory(index)).or(buffer.memory());
            write_cell(
                out,
                memory.map(|memory| escape(&named.memory_names[memory])),
            )?;
        }
        if benefit {
            write!(out, ",{}", buffer.benefit())?;
        }
        for note in &named.notes {
            write!(out, ",{}", escape(note.cells.get(index)))?;
        }
        if offset {
            write_cell(
                out,
                plan.map(|plan| plan.offsets()[index]).or(buffer.offset()),
            )?;
        }
        out.write_all(b"\n")?;
    }
    Ok(())
}

fn write_cell(out: &mut dyn Write, cell: Option<impl Display>) -> io::Result<()> {
    out.write_all(b",")?;
    cell.map_or(Ok(()), |cell| write!(out, "{cell}"))
}

fn write_gaps(out: &mut dyn Write, gaps: &[Gap]) -> io::Result<()> {
    out.write_all(b",")?;
    for (index, gap) in gaps.iter().enumerate() {
        let space = if index == 0 { "" } else { " " };
        write!(out, "{space}{}-{}", gap.lower, gap.upper)?;
        if let Some(window) = &gap.window {
            write!(out, "@{}:{}", window.start, window.end)?;
        }
    }
    Ok(())
}
