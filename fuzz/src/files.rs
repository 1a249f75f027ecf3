//! What must hold of any bytes given to a reader of problems and plans.

use std::io::sink;
use tenpool::formats::{Format, FormatErrorKind, NamedProblem, ReadOptions};
use tenpool::planners::{verify, violations};
use tenpool::report::Report;

/// The bytes are refused, or they can be written again, audited and drawn.
pub fn check(format: Format, bytes: &[u8]) {
    let options = ReadOptions::default();
    if let Ok(named) = format.read_problem(bytes, &options) {
        check_round_trip(&named, Format::Json);
        if format != Format::Json {
            check_round_trip(&named, Format::Csv);
        }
    }
    if let Ok((named, plan)) = format.read_plan(bytes, &options) {
        let verified = verify(named.problem(), plan.clone());
        let faults = violations(named.problem(), &plan, 20);
        let report = match &verified {
            Ok(verified) => Report::of_plan("fuzz", &named, verified),
            Err(_) => Report::of_violations("fuzz", &named, &plan, &faults),
        };
        assert!(
            !report
                .to_string()
                .contains(|c: char| c.is_control() && c != '\n')
        );
        report.write_html(&mut sink()).unwrap();
        report.write_svg(&mut sink()).unwrap();
    }
}

/// Writing and reading again loses no buffer, constraint or name.
pub fn check_round_trip(named: &NamedProblem, format: Format) {
    let mut written = Vec::new();
    format.write_problem(&mut written, named).unwrap();
    let mut options = ReadOptions::default();
    if format == Format::Csv {
        let memories = named.problem().memories().iter().copied();
        options.memories = named.memory_names().iter().cloned().zip(memories).collect();
    }
    let again = match format.read_problem(&written, &options) {
        // CSV refuses a name of several lines that look like rows.
        Err(error) if error.kind() == FormatErrorKind::Ambiguous && has_long_cell(&written) => {
            return;
        }
        again => again.unwrap(),
    };
    assert_eq!(again.memory_names(), named.memory_names());
    assert_eq!(
        again.problem().buffers().len(),
        named.problem().buffers().len()
    );
    for (index, (after, before)) in again
        .problem()
        .buffers()
        .iter()
        .zip(named.problem().buffers())
        .enumerate()
    {
        // CSV has no column for a pin to the only memory.
        let pin = before
            .memory()
            .filter(|_| named.memory_names() == ["0"])
            .or(after.memory());
        assert_eq!(&after.clone().with_memory(pin), before);
        assert_eq!(again.name(index), named.name(index));
    }
}

/// Whether a quoted cell holds a line break.
fn has_long_cell(csv: &[u8]) -> bool {
    let mut quoted = csv.split(|&byte| byte == b'"').skip(1).step_by(2);
    quoted.any(|cell| cell.contains(&b'\n') || cell.contains(&b'\r'))
}
