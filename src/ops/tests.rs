use super::definitions;

#[test]
fn the_manual_lists_exactly_the_defined_operators() {
    let manual = std::fs::read_to_string("docs/operators.md").unwrap();
    let rows = manual.lines().filter(|line| line.starts_with("| `"));
    let cells = rows.filter_map(|row| row.split('|').nth(1));
    let mut listed: Vec<_> = cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect();
    let mut defined: Vec<_> = definitions().map(|definition| definition.name).collect();
    // The compiler expands this one itself.
    defined.push("If");
    listed.sort_unstable();
    defined.sort_unstable();
    assert_eq!(listed, defined);
}
