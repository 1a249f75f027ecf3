use crate::{planned, read, written};
use tenpool::formats::Format::{Csv, Json};
use tenpool::formats::{FormatErrorKind, ReadOptions};
use tenpool::planners::{Buffer, Gap, Memory, Problem, StepGraph, verify};

const PROBLEM: &str = include_str!("samples/problem.v1.json");
const PLAN: &str = include_str!("samples/plan.v1.json");

#[test]
fn the_version_1_problem_opens_and_is_written_the_same() {
    let named = read(Json, PROBLEM).unwrap();
    let expected = Problem::builder([
        Buffer::used_by([0, 1, 2], 64)
            .with_alignment(16)
            .with_offset(0)
            .with_memory(1),
        Buffer::new(1, 2, 32).with_hint(0).with_benefit(500),
        Buffer::new(2, 3, 32).with_weight_gradient(true),
        Buffer::new(0, 4, 16).with_gap(Gap::new(1, 3).with_window(0..8)),
    ])
    .memories([Memory::new(96), Memory::UNLIMITED])
    .steps(StepGraph::new(4, [(0, 1), (0, 2), (1, 3), (2, 3)]));
    assert_eq!(named.problem(), &expected.build().unwrap());
    assert_eq!(written(Json, &named), PROBLEM);
    assert!(Csv.write_problem(&mut Vec::new(), &named).is_err());
}

#[test]
fn the_version_1_plan_opens_and_is_written_the_same() {
    let (named, plan) = Json
        .read_plan(PLAN.as_bytes(), &ReadOptions::default())
        .unwrap();
    assert!(!plan.claims_optimal());
    let mut out = Vec::new();
    Json.write_plan(&mut out, &named, &verify(named.problem(), plan).unwrap())
        .unwrap();
    assert_eq!(str::from_utf8(&out).unwrap(), PLAN);
}

#[test]
fn a_plan_read_as_a_problem_is_fixed_unless_unpinned() {
    let spread = PLAN.replace(r#""offset":32"#, r#""offset":100"#);
    assert_eq!(planned(&read(Json, &spread).unwrap()).offsets(), [0, 100]);
    let mut options = ReadOptions::default();
    options.unpin = true;
    let freed = Json.read_problem(spread.as_bytes(), &options).unwrap();
    assert_eq!(
        freed.problem().buffers(),
        [Buffer::new(0, 2, 32), Buffer::new(1, 3, 16)]
    );
}

#[test]
fn memories_given_by_the_caller_replace_capacities() {
    let mut options = ReadOptions::default();
    options.memories = vec![("dram".into(), Memory::new(64))];
    let named = Json.read_problem(PROBLEM.as_bytes(), &options).unwrap();
    assert_eq!(
        named.problem().memories(),
        [Memory::new(96), Memory::new(64)]
    );
    options.memories[0].0 = "flash".into();
    assert!(Json.read_problem(PROBLEM.as_bytes(), &options).is_err());
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    for (from, to, cause) in [
        (
            r#""version": 1"#,
            r#""version": 2, "new": 0"#,
            "version is 2",
        ),
        ("tenpool-problem", "other", "\"format\" must be"),
        (
            r#""hint""#,
            r#""hnit""#,
            "line 11, column 53: unknown field `hnit`",
        ),
        (r#""size":16"#, r#""size":1.6e1"#, "line 13"),
        ("[0,1,2]", "[0,1]", "first of the uses"),
        ("[2,3]]", "[3,2]]", "edge 3 -> 2"),
        (r#""right""#, r#""left""#, "`left`"),
        (r#""dram""#, r#""sram""#, "`sram`"),
        (r#""stem","#, "", "one cell per buffer"),
        (r#""source""#, r#""Offset""#, "title"),
    ] {
        let error = read(Json, PROBLEM.replace(from, to))
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = Json
        .read_plan(PROBLEM.as_bytes(), &ReadOptions::default())
        .unwrap_err();
    assert!(
        error.to_string().contains("`input` is not placed"),
        "{error}"
    );
}

#[test]
fn deep_and_long_files_are_refused() {
    let deep = format!(
        r#""buffers": [{}{},"#,
        "[".repeat(1 << 20),
        "]".repeat(1 << 20)
    );
    assert!(read(Json, PROBLEM.replace(r#""buffers": ["#, &deep)).is_err());
    let long = format!(r#""memories": [{}"#, "0,".repeat(1 << 16));
    let error = read(Json, PROBLEM.replace(r#""memories": ["#, &long)).unwrap_err();
    assert_eq!(error.kind(), FormatErrorKind::TooLarge);
}
